"""Setting, firing, listing and cancelling timers. A timer that is due becomes an event for its own thread."""

from contextlib import suppress

from turnlane.access.agents import definition_of, select_agent
from turnlane.conversations.tree import find_conversation, get_conversation
from turnlane.domain.base import canonical, iso, random_id
from turnlane.domain.errors import Conflict, Forbidden, Invalid, NotFound
from turnlane.domain.events import Event, RunOptions, Source, Trigger
from turnlane.domain.identity import Principal
from turnlane.domain.run.state import RunState
from turnlane.domain.times import LONGEST_DELAY
from turnlane.events.enqueue import line_up, new_delivery, with_envelope
from turnlane.executions import wake_if_soon
from turnlane.store.format import TIMED
from turnlane.store.kinds.conversations import Conversation
from turnlane.store.kinds.timers import TIMER_SOURCE, Timer
from turnlane.store.rows import Change, Delete
from turnlane.store.table import contended
from turnlane.wiring import Runtime

NOTICE = "A timer that you set is due. This notice is from the system, not the user. Its name and your note follow."


def setting(runtime: Runtime, state: RunState, call_id: str, name: str, note: str, due_at: int) -> list[Change]:
    """The changes that set or move a timer. Only the run that holds a thread sets its timers, so the count is exact."""
    now, limits, plan, principal = runtime.clock.now(), runtime.config.limits, state.plan, state.envelope.principal
    if plan.hops >= limits.wake_up_hops:
        message = f"Timers and tasks have woken this conversation {plan.hops} times in a row. Finish without a timer."
        raise Conflict("HOP_LIMIT", message)
    if due_at > now + LONGEST_DELAY:
        raise Invalid("INVALID_REQUEST", f"A timer can be set up to a year ahead. It is now {iso(now)}.")
    pk = Conversation.partition(principal.owner, plan.conversation_id)
    standing = {timer.name: timer for timer in Timer.all_in(runtime.table, pk)}
    if name not in standing and len(standing) >= limits.timers:
        raise Conflict("TIMER_LIMIT", f"A conversation can have {limits.timers} timers. Cancel or move one.")
    timer = Timer(
        pk=pk,
        name=name,
        note=note,
        setting=call_id,
        principal=principal,
        agent_id=state.accepted.selection.agent_id,
        conversation_id=plan.conversation_id,
        actor_id=plan.binding.actor_id if plan.binding else None,
        timezone=state.envelope.payload.timezone,
        variables=state.envelope.payload.variables,
        due_at=due_at,
        created_at=now,
    )
    return [timer.replacing(standing.get(name)), *wake_if_soon(runtime, timer.key(), due_at)]


def cancelling(runtime: Runtime, state: RunState, name: str) -> list[Change]:
    """The change that cancels one of a run's thread's timers, if it has one of that name."""
    pk = Conversation.partition(state.envelope.principal.owner, state.plan.conversation_id)
    timer = Timer.named(runtime.table, pk, name)
    return [Delete(timer)] if timer else []


def firing(runtime: Runtime, timer: Timer) -> list[Change]:
    """The changes that put a due timer's event in its lane. If its agent has gone, admission makes a dead letter."""
    with suppress(NotFound):
        if thread := find_conversation(runtime, timer.principal, timer.conversation_id):
            trigger, agent = _trigger(runtime, timer, thread), None
            with suppress(NotFound, Forbidden):
                agent = definition_of(runtime, select_agent(runtime, timer.principal, timer.agent_id))
            delivery = new_delivery(trigger, agent).but(requires=[TIMED])
            queued = with_envelope(line_up(runtime, delivery, trigger, limited=False), trigger)
            return [timer.but(delivery_id=delivery.id), *queued.changes]
    return [Delete(timer)]


def list_timers(
    runtime: Runtime, principal: Principal, conversation_id: str | None, limit: int, cursor: str | None
) -> tuple[list[Timer], str | None]:
    """A conversation's come all at once, and are never behind."""
    if conversation_id is None:
        page = Timer.page_of(runtime.table, principal.owner, limit, cursor)
        return page.rows, page.cursor
    return Timer.all_in(runtime.table, get_conversation(runtime, principal, conversation_id).pk), None


def list_all(runtime: Runtime, admin: Principal, limit: int, cursor: str | None) -> tuple[list[Timer], str | None]:
    return Timer.page(runtime.table, limit, cursor, lambda timer: admin.administers(timer.principal))


@contended
def cancel(runtime: Runtime, caller: Principal, timer_id: str, *, as_admin: bool = False) -> None:
    """Admitting a timer's turn deletes the same row, so only one of the two can happen. A repeat finds no timer."""
    timer = Timer.find(runtime.table, timer_id)
    if not (timer and (caller.administers(timer.principal) if as_admin else timer.principal.owner == caller.owner)):
        raise NotFound("TIMER_NOT_FOUND", "There is no such timer. Its turn may have started.")
    runtime.commit(Delete(timer))


def _trigger(runtime: Runtime, timer: Timer, thread: Conversation) -> Trigger:
    said = {"name": timer.name, "note": timer.note}
    return Trigger(
        mode="continue",
        request_id=random_id(),
        idempotency_key=timer.setting,
        received_at=runtime.clock.now(),
        principal=timer.principal,
        source=Source(type=TIMER_SOURCE, id=timer.id),
        event=Event(id=timer.setting, type="timer.due", occurred_at=timer.due_at, payload=said),
        input=f"{NOTICE}\n\n{canonical(said)}",
        variables=timer.variables,
        run=RunOptions(timezone=timer.timezone),
        agent_id=timer.agent_id,
        conversation_id=thread.id,
        binding_id=thread.binding.id if thread.binding else None,
        actor_id=timer.actor_id,
    )
