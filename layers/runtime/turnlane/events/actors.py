"""An actor and its binding, which is its address, from their making to their deletion."""

import uuid
from contextlib import suppress

from turnlane.access.agents import definition_of, select_agent
from turnlane.billing.limits import check_rate
from turnlane.conversations.tree import find_conversation, new_conversation, new_thread, turn_with
from turnlane.domain.base import DAY
from turnlane.domain.errors import Conflict, Forbidden, NotFound
from turnlane.domain.events import WEBHOOK, Sender, Source, Trigger, shared_binding_id
from turnlane.domain.run.envelope import Binding
from turnlane.events.deliveries import RETENTION, closed_unless_dead
from turnlane.lanes.order import woken
from turnlane.runs.admission import inventory
from turnlane.store.kinds.accounts import Owned
from turnlane.store.kinds.actors import Actor, ActorAlias, FormerBinding, FormerKey, Hold, Parent
from turnlane.store.kinds.conversations import Conversation, Lineage
from turnlane.store.kinds.credentials import ApiKey
from turnlane.store.kinds.delays import Delay
from turnlane.store.kinds.deliveries import Delivery
from turnlane.store.kinds.timers import Timer
from turnlane.store.rows import Change, Check, Delete, Overwrite, Then
from turnlane.store.table import contended
from turnlane.telemetry import count
from turnlane.wiring import Runtime

MAX_TITLE = 120


@contended
def bind(
    runtime: Runtime, sender: Sender, idempotency_key: str, actor_id: str, agent_id: str, parent: Parent
) -> tuple[Actor, bool]:
    """Make an actor under a conversation, and say whether it is new. A repeat returns the first one.

    The parent cannot go while the actor is being made.
    """
    binding_id = sender.binding_id(idempotency_key)
    former = Actor.find(runtime.table, binding_id)
    if former and (former.actor_id, former.agent_id, former.parent) != (actor_id, agent_id, parent):
        raise Conflict("idempotency_conflict", "This Idempotency-Key has been used for another binding.")
    if former and thread_of(runtime, former):
        return former, False
    check_rate(runtime, sender.source)
    select_agent(runtime, sender.principal, agent_id)
    conversation = _parent(runtime, sender, parent, agent_id)
    actor = _new_actor(runtime, sender, binding_id, actor_id, agent_id).but(parent=parent)
    lineage = Lineage(
        root_id=conversation.id,
        parent_id=conversation.id,
        parent_message_id=parent.message_id,
        parent_tool_call_id=f"event-binding:{binding_id}",
        parent_agent_id=conversation.agent_id,
        subagent_type=agent_id,
    )
    thread = _named(new_thread(runtime, conversation, actor.thread_id, agent_id, lineage), actor)
    runtime.commit(Check(conversation), *_creation(runtime, actor, thread, former))
    return actor, True


def mailbox_for(runtime: Runtime, trigger: Trigger) -> tuple[Conversation, list[Change]]:
    """The thread of an event's actor, and the changes that make both if this is the actor's first event."""
    assert trigger.binding_id and trigger.actor_id
    shared_id = shared_binding_id(trigger.principal, trigger.agent_id, trigger.actor_id)
    known = {actor.id: actor for actor in Actor.find_many(runtime.table, [trigger.binding_id, shared_id])}
    for actor in known.values():
        if (thread := thread_of(runtime, actor)) and trigger.conversation_id in (None, thread.id):
            return thread, []
    if trigger.conversation_id:
        raise no_such_binding()
    if inherited := _inherited(runtime, trigger, shared_id):
        return inherited
    actor = _new_actor(runtime, trigger.sender, shared_id, trigger.actor_id, trigger.agent_id)
    thread = new_conversation(runtime, actor.principal, actor.thread_id, actor.agent_id)
    thread = _named(thread.but(listed=False, read_only=True), actor)
    return thread, _creation(runtime, actor, thread, known.get(shared_id))


def _inherited(runtime: Runtime, trigger: Trigger, shared_id: str) -> tuple[Conversation, list[Change]] | None:
    """Release 0.1 made an actor for each key and webhook. Sources that had none reach the oldest of those.

    The choice is stored, so that it outlasts the webhook by which that actor was found.
    """
    assert trigger.actor_id
    table, principal = runtime.table, trigger.principal
    alias = ActorAlias.find(table, principal.owner, shared_id)
    if alias and (chosen := Actor.find(table, alias.binding_id)) and (thread := thread_of(runtime, chosen)):
        return thread, []
    ever_held = ApiKey.held_by(table, principal.owner) + FormerKey.all_of(table, principal.owner)
    keys = [Sender.with_key(principal, key.id) for key in ever_held]
    hooks = [Sender(principal=principal, source=Source(type=WEBHOOK, id=name)) for name in runtime.config.webhooks]
    names = [sender.name_for(trigger.agent_id, trigger.actor_id) for sender in (*keys, *hooks)]
    for actor in sorted(Actor.find_many(table, names), key=lambda actor: (actor.created_at, actor.id)):
        if thread := thread_of(runtime, actor):
            return thread, [Overwrite(ActorAlias(owner=principal.owner, id=shared_id, binding_id=actor.id))]
    return None


def thread_of(runtime: Runtime, actor: Actor) -> Conversation | None:
    """The actor's thread, unless that or its parent has been deleted or has expired."""
    with suppress(NotFound):
        if actor.parent is None or find_conversation(runtime, actor.principal, actor.parent.conversation_id):
            return find_conversation(runtime, actor.principal, actor.thread_id)
    return None


def actor_in(runtime: Runtime, thread: Conversation) -> Actor | None:
    """The actor whose thread this is, if its binding still stands."""
    actor = Actor.find(runtime.table, thread.binding.id) if thread.binding else None
    return actor if actor and actor.thread_id == thread.id else None


def get_binding_or_former(runtime: Runtime, sender: Sender, binding_id: str) -> Actor | FormerBinding:
    try:
        return _get_binding(runtime, sender, binding_id)
    except NotFound:
        former = FormerBinding.find(runtime.table, sender.principal.owner, binding_id)
        if former and (former.source == sender.source or not former.address.conversation_id):
            return former
        raise


def bindings_of(runtime: Runtime, sender: Sender, limit: int, cursor: str | None) -> tuple[list[Actor], str | None]:
    return Actor.page_of(runtime.table, sender, limit, cursor)


def may_reach(sender: Sender, actor: Actor) -> bool:
    """A binding under a conversation is its source's. Any other actor is open to all of its user's sources."""
    return sender.made(actor.principal, actor.source if actor.parent else sender.source)


def held(actor: Actor, thread: Conversation, hold: Hold) -> list[Change]:
    counted = Then(lambda: count("BlockedActors", "actor held", bindingId=actor.id, reason=hold.reason))
    return [actor.but(hold=hold), thread.but(blocked=hold.reason), counted]


def holding(runtime: Runtime, actor: Actor) -> list[Delivery]:
    """The deliveries that have stopped the actor, but for dead letters that have since been requeued or deleted."""
    deliveries = Delivery.find_many(runtime.table, actor.hold.delivery_ids if actor.hold else [])
    return [delivery for delivery in deliveries if delivery.status not in ("pending", "cancelled")]


@contended
def unbind(runtime: Runtime, sender: Sender, binding_id: str) -> None:
    """Delete an actor. A repeat finds no binding."""
    actor = _get_binding(runtime, sender, binding_id)
    runtime.commit(*_retirement(runtime, actor, thread_of(runtime, actor)))


def retire_if_idle(runtime: Runtime, actor: Actor) -> None:
    """Delete an actor that has had nothing to do for `actors.idle_days`, or else say when to look again."""
    now, thread = runtime.clock.now(), thread_of(runtime, actor)
    if thread:
        busy = thread.holder or thread.backlog or thread.blocked or _awaits_a_time(runtime, actor, thread)
        idle_at = _idle_at(runtime, now if busy else thread.updated_at)
        if idle_at is None or idle_at > now:
            return runtime.commit(actor.but(check_at=idle_at))
    return runtime.commit(*_retirement(runtime, actor, thread))


def removal(runtime: Runtime, actor: Actor) -> list[Change]:
    """What is left lasts a day longer than the receipts of the actor's last events."""
    owner, until = actor.principal.owner, runtime.clock.now() + RETENTION + DAY
    former = FormerBinding(owner=owner, id=actor.id, source=actor.source, address=actor.address, until=until)
    return [
        *closed_unless_dead(runtime, holding(runtime, actor)),
        Delete(actor),
        Delete(_owned(actor).key()),
        Overwrite(former),
    ]


def no_such_binding() -> NotFound:
    return NotFound("event_binding_not_found", "There is no such binding for this API key.")


def binding_gone() -> NotFound:
    return NotFound("EVENT_BINDING_INVALID", "The binding, its thread or its parent has been deleted.")


def _new_actor(runtime: Runtime, sender: Sender, binding_id: str, actor_id: str, agent_id: str) -> Actor:
    now = runtime.clock.now()
    return Actor(
        id=binding_id,
        actor_id=actor_id,
        agent_id=agent_id,
        principal=sender.principal,
        source=sender.source,
        thread_id=str(uuid.uuid4()),
        created_at=now,
        check_at=_idle_at(runtime, now),
    )


def _creation(runtime: Runtime, actor: Actor, thread: Conversation, former: Actor | None) -> list[Change]:
    """The actor replaces `former`, one of the same binding whose thread has gone."""
    if former is None:
        return [actor, _owned(actor), thread, *inventory(thread)]
    return [
        actor.replacing(former),
        *closed_unless_dead(runtime, holding(runtime, former)),
        thread,
        *inventory(thread),
    ]


def _get_binding(runtime: Runtime, sender: Sender, binding_id: str) -> Actor:
    actor = Actor.find(runtime.table, binding_id)
    if actor and may_reach(sender, actor):
        return actor
    raise no_such_binding()


def _retirement(runtime: Runtime, actor: Actor, thread: Conversation | None) -> list[Change]:
    """The thread expires, so retention deletes it. Events that wait in it become dead letters."""
    expired = woken(runtime, thread.but(expires_at=runtime.clock.now(), blocked=None)) if thread else []
    return [*removal(runtime, actor), *expired]


def _parent(runtime: Runtime, sender: Sender, parent: Parent, agent_id: str) -> Conversation:
    conversation = None
    with suppress(NotFound):
        conversation = find_conversation(runtime, sender.principal, parent.conversation_id)
    if not conversation or conversation.read_only or not turn_with(runtime, conversation, parent.message_id):
        message = "The parent must be one of your conversations, not a child thread, and have that message saved."
        raise NotFound("invalid_event_binding", message)
    allowed = definition_of(runtime, select_agent(runtime, sender.principal, conversation.agent_id)).subagents
    itself = agent_id == conversation.agent_id and allowed.allow_self
    if not allowed.enabled or not (itself or agent_id in allowed.agent_ids):
        raise Forbidden("event_binding_forbidden", f"{agent_id!r} is not a subagent of {conversation.agent_id!r}.")
    return conversation


def _named(thread: Conversation, actor: Actor) -> Conversation:
    binding = Binding(id=actor.id, actor_id=actor.actor_id)
    return thread.but(title=f"Agent actor: {actor.actor_id}"[:MAX_TITLE], binding=binding)


def _awaits_a_time(runtime: Runtime, actor: Actor, thread: Conversation) -> bool:
    """Whether a timer or a delayed event is still to come, which would need the actor's memory."""
    delays_pk = thread.pk if actor.parent else Delay.for_actor(actor.principal.owner, actor.agent_id, actor.actor_id)
    return bool(Timer.all_in(runtime.table, thread.pk) or Delay.first(runtime.table, delays_pk, 1))


def _idle_at(runtime: Runtime, active_at: int) -> int | None:
    days = runtime.config.actors.idle_days
    return active_at + days * DAY if days else None


def _owned(actor: Actor) -> Owned:
    return Owned(owner=actor.principal.owner, kind="binding", id=actor.id)
