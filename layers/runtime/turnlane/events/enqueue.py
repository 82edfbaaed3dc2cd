"""The one way in for an event, whatever its source: it gets an identity, an envelope and a place in a lane."""

from dataclasses import dataclass

from turnlane.access.account_fence import require_open
from turnlane.access.agents import definition_of, select_agent
from turnlane.billing.limits import check_rate
from turnlane.conversations.tree import get_conversation
from turnlane.domain import variables
from turnlane.domain.base import digest, iso, random_id
from turnlane.domain.config import Agent
from turnlane.domain.errors import Conflict, Limited
from turnlane.domain.events import (
    BATCH_WINDOW,
    MAX_BATCH_BYTES,
    MAX_BATCH_EVENTS,
    MAX_ENVELOPE_BYTES,
    Address,
    EventRequest,
    RunOptions,
    Sender,
    Trigger,
    invalid_event,
)
from turnlane.domain.run.trace_context import valid_cause
from turnlane.domain.times import LONGEST_DELAY
from turnlane.events import actors
from turnlane.executions import wake_if_soon
from turnlane.lanes import order
from turnlane.store.format import TIMED
from turnlane.store.kinds.accounts import Owned
from turnlane.store.kinds.actors import Actor, FormerBinding
from turnlane.store.kinds.conversations import Conversation
from turnlane.store.kinds.delays import Delay
from turnlane.store.kinds.deliveries import Batch, Delivery, DeliveryEnvelope, ordering_lane
from turnlane.store.kinds.lanes import Lane, Place
from turnlane.store.rows import Change, Check, Overwrite
from turnlane.store.table import amended, contended
from turnlane.wiring import Runtime


@dataclass(frozen=True)
class Acceptance:
    """A delivery, and the changes that create it. A replay has none."""

    delivery: Delivery
    changes: list[Change]

    @property
    def replayed(self) -> bool:
        return not self.changes


@contended
def enqueue(
    runtime: Runtime, sender: Sender, idempotency_key: str, request: EventRequest, *, refusable: bool = False
) -> Acceptance:
    """Accept an event. However often it is sent, and by whichever route, it makes one delivery."""
    acceptance = accept(runtime, sender, idempotency_key, request, refusable=refusable)
    runtime.commit(*acceptance.changes)
    return acceptance


def enqueue_at_rate(runtime: Runtime, sender: Sender, idempotency_key: str, request: EventRequest) -> Acceptance:
    """`enqueue` for a source that has a rate limit, which does not refuse a replay."""
    try:
        check_rate(runtime, sender.source)
    except Limited:
        if earlier := received(runtime, sender, idempotency_key, request):
            return Acceptance(earlier, [])
        raise
    return enqueue(runtime, sender, idempotency_key, request, refusable=True)


def received(runtime: Runtime, sender: Sender, idempotency_key: str, request: EventRequest) -> Delivery | None:
    """The delivery that this event has already become."""
    trigger, _ = _envelope(runtime, sender, idempotency_key, request, None)
    former = _former(runtime, trigger.identities())
    return former if former and not former.expired(runtime.clock.now()) else None


def accept(
    runtime: Runtime,
    sender: Sender,
    idempotency_key: str,
    request: EventRequest,
    run: RunOptions | None = None,
    *,
    refusable: bool = False,
) -> Acceptance:
    """`enqueue` without the commit, for a producer that has changes of its own to make in the same transaction.

    A replay is recognised first, whatever has become of its agent, its binding or the limits since.
    A suspended tenant's event is accepted, and waits, unless it is `refusable`: its sender is there to be told.
    """
    trigger, bound = _envelope(runtime, sender, idempotency_key, request, run)
    now, principal, identities = trigger.received_at, sender.principal, trigger.identities()
    former = _former(runtime, identities)
    if former and not former.expired(now):
        return Acceptance(former, [])
    if isinstance(bound, FormerBinding):
        raise actors.no_such_binding()
    request.check_unread(idempotency_key)
    agent = definition_of(runtime, select_agent(runtime, principal, trigger.agent_id))
    if trigger.mode != "steer":
        trigger = trigger.but(variables=variables.checked(agent.variables, trigger.variables))
    size, limit = trigger.size(), MAX_BATCH_BYTES if request.coalesce else MAX_ENVELOPE_BYTES
    if size > limit:
        raise invalid_event(f"The event's envelope has {size:,} bytes; the limit is {limit:,}.")
    if trigger.due_at > now + LONGEST_DELAY:
        raise invalid_event(f"`availableAt` can be up to a year ahead. It is now {iso(now)}.")
    # The check is not committed, since a user's events would all conflict over it. Deletion sweeps a second time.
    require_open(runtime, principal, for_work=refusable)
    delivery = new_delivery(trigger, agent, request.ordering_key)
    delivery = delivery.replacing(former if former and former.id == delivery.id else None)
    delivery = delivery.but(coalesce=_batch_key(request.coalesce.key, trigger) if request.coalesce else None)
    place = _delay if trigger.due_at > now else line_up
    traceparent = valid_cause() if runtime.config.telemetry else None
    return with_envelope(place(runtime, delivery, trigger), trigger.but(traceparent=traceparent))


def new_delivery(trigger: Trigger, agent: Agent | None, ordering_key: str | None = None) -> Delivery:
    delivery_id, fingerprint = next(iter(trigger.identities().items()))
    return Delivery(
        id=delivery_id,
        fingerprint=fingerprint,
        principal=trigger.principal,
        source=trigger.source,
        mode=trigger.mode,
        idempotency_key=trigger.idempotency_key,
        event_id=trigger.event.id,
        event_type=trigger.event.type,
        agent_id=trigger.agent_id,
        actor_id=trigger.actor_id,
        holds=agent is not None and agent.on_failure == "hold",
        size=trigger.size(),
        lane_pk=_ordering_lane(trigger, delivery_id, ordering_key),
        created_at=trigger.received_at,
        available_at=trigger.due_at,
    )


def with_envelope(placed: Acceptance, trigger: Trigger) -> Acceptance:
    """Add the rows that hold a new delivery's content, and that lead deletion to it."""
    owner, delivery_id = trigger.principal.owner, placed.delivery.id
    envelope = DeliveryEnvelope(owner=owner, delivery_id=delivery_id, trigger=trigger)
    owned = Owned(owner=owner, kind="delivery", id=delivery_id)
    return Acceptance(placed.delivery, [*placed.changes, Overwrite(envelope), Overwrite(owned)])


def _batch_key(key: str, trigger: Trigger) -> str:
    """A run has one set of variables, so only events that agree on them are coalesced."""
    return (digest(key, trigger.variables) if trigger.variables else digest(key))[:16]


def line_up(runtime: Runtime, delivery: Delivery, trigger: Trigger, *, limited: bool = True) -> Acceptance:
    """Put a pending delivery at the tail of its lane: in the open batch that is there, or else in a new place."""
    lane, creation = _lane(runtime, delivery, trigger)
    binding = lane.binding if isinstance(lane, Conversation) else None
    delivery = delivery.but(lane_pk=lane.pk, binding_id=binding.id if binding else None)
    if delivery.coalesce:
        if (leader := _last_waiting(runtime, lane)) and (batch := _batch_with(leader, delivery)):
            member = delivery.but(available_at=leader.available_at)
            return Acceptance(member, [member, leader.but(batch=batch), *creation, Check(lane)])
        delivery = delivery.but(batch=Batch(size=delivery.size), available_at=delivery.available_at + BATCH_WINDOW)
    if limited and lane.backlog >= (limit := runtime.config.limits.lane_backlog):
        raise Limited("event_lane_full", f"This event's lane already has {limit:,} events waiting.", retry_after=5)
    return Acceptance(delivery, amended([*creation, delivery], order.join(runtime, lane, "delivery", delivery.id)))


def _delay(runtime: Runtime, delivery: Delivery, trigger: Trigger) -> Acceptance:
    """Keep a delivery out of its lane until it is due. Its actor is looked for, or made, only then.

    A binding under a conversation cannot be made again, so its events wait in its thread, where deletion finds them.
    """
    checks: list[Change] = []
    if trigger.binding_id and trigger.conversation_id:
        thread, _ = actors.mailbox_for(runtime, trigger)
        pk, checks = thread.pk, [Check(thread)]
        delivery = delivery.but(lane_pk=pk, binding_id=trigger.binding_id)
    elif trigger.actor_id:
        pk = Delay.for_actor(trigger.principal.owner, trigger.agent_id, trigger.actor_id)
    else:
        pk = Delay.partition(trigger.principal.owner, delivery.lane_pk)
    delay = Delay(pk=pk, delivery_id=delivery.id, due_at=delivery.available_at, created_at=delivery.created_at)
    delivery = delivery.but(delay=delay.key(), requires=[TIMED])
    return Acceptance(delivery, [delivery, delay, *checks, *wake_if_soon(runtime, delay.key(), delay.due_at)])


def _envelope(
    runtime: Runtime, sender: Sender, idempotency_key: str, request: EventRequest, run: RunOptions | None
) -> tuple[Trigger, Actor | FormerBinding | None]:
    """The event's envelope, and the binding that it names, which may have been deleted."""
    request.check()
    bound = actors.get_binding_or_former(runtime, sender, request.binding_id) if request.binding_id else None
    address = bound.address if bound else _address(sender, request)
    steer = request.mode == "steer"
    trigger = Trigger(
        mode=request.mode,
        request_id=random_id(),
        idempotency_key=idempotency_key,
        received_at=runtime.clock.now(),
        principal=sender.principal,
        source=sender.source,
        event=request.event,
        input=request.text(),
        expected_action=request.expected_action.action() if request.expected_action else None,
        run=run or RunOptions(),
        variables=request.variables,
        agent_id=address.agent_id,
        conversation_id=address.conversation_id,
        binding_id=address.binding_id,
        actor_id=address.actor_id,
        generation_created_at=request.target.generation_created_at if steer else None,
        preempt=steer and request.target.preempt,
        delay_seconds=request.delay_seconds,
        available_at=request.available_at,
    )
    return trigger, bound


def _address(sender: Sender, request: EventRequest) -> Address:
    """Where an event that names no binding goes."""
    agent_id, actor_id = request.target.agent_id, request.actor_id
    assert agent_id
    return Address(
        binding_id=sender.name_for(agent_id, actor_id) if actor_id else None,
        actor_id=actor_id,
        agent_id=agent_id,
        conversation_id=request.target.conversation_id if request.mode == "steer" else None,
    )


def _former(runtime: Runtime, identities: dict[str, str]) -> Delivery | None:
    """What is stored under an event's id. Unless that has expired, it must be of the same event."""
    for delivery_id, fingerprint in identities.items():
        if former := Delivery.find(runtime.table, delivery_id):
            if former.fingerprint != fingerprint and not former.expired(runtime.clock.now()):
                raise Conflict("idempotency_conflict", "This event has been sent before, with other content.")
            return former
    return None


def _ordering_lane(trigger: Trigger, delivery_id: str, ordering_key: str | None) -> str:
    """The lane of an event that has no binding. Without a key, steers keep their order and fires are independent."""
    if ordering_key:
        name = [ordering_key]
    elif trigger.mode == "steer":
        name = [trigger.source.type, trigger.source.id, trigger.agent_id, trigger.conversation_id or ""]
    else:
        name = ["own", delivery_id]
    return ordering_lane(trigger.principal.owner, *name)


def _lane(runtime: Runtime, delivery: Delivery, trigger: Trigger) -> tuple[Lane, list[Change]]:
    """The delivery's ordering lane or its thread, and the changes that make an actor for its first event."""
    if trigger.binding_id:
        return actors.mailbox_for(runtime, trigger)
    if trigger.mode == "continue":
        return get_conversation(runtime, trigger.principal, trigger.conversation_id or ""), []
    return Lane.named(runtime.table, delivery.lane_pk) or Lane(pk=delivery.lane_pk), []


def _last_waiting(runtime: Runtime, lane: Lane) -> Delivery | None:
    place = Place.find(runtime.table, lane.pk, lane.tail - 1) if lane.backlog else None
    return Delivery.find(runtime.table, place.id) if place and place.kind == "delivery" else None


def _batch_with(leader: Delivery, delivery: Delivery) -> Batch | None:
    """The leader's batch with one more member, if it is still open to that one."""
    untried = leader.status == "pending" and not leader.attempts and not leader.deferrals
    if not (leader.batch and untried and leader.coalesce == delivery.coalesce):
        return None
    batch = Batch(members=[*leader.batch.members, delivery.id], size=leader.batch.size + delivery.size)
    fits = len(batch.members) < MAX_BATCH_EVENTS and batch.size <= MAX_BATCH_BYTES
    return batch if fits and delivery.available_at < leader.available_at else None
