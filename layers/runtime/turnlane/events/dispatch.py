"""A delivery at the head of its lane is admitted, put off, or given up on.

The mailbox commits these changes together with the lane's, so the lane's revision is the claim, and there is no lease.
"""

import json
import random
import uuid
from collections.abc import Sequence

from turnlane.access.account_fence import require_open
from turnlane.access.agents import select_agent
from turnlane.access.tenants import Suspended
from turnlane.billing.limits import check_capacity
from turnlane.conversations.tree import find_conversation, new_conversation, writable
from turnlane.domain.base import MINUTE, SECOND, random_id
from turnlane.domain.errors import CapabilityMissing, Conflict, NotFound, TurnlaneError
from turnlane.domain.events import Trigger, batch_document
from turnlane.domain.run.envelope import Envelope, Origin, TurnInput
from turnlane.domain.run.records import SteerQueued
from turnlane.domain.run.trace_context import caused_by
from turnlane.events import actors
from turnlane.events.deliveries import cancelled, closed, dead_lettered, delivery_error, triggers_of
from turnlane.events.notices import announce
from turnlane.lanes.order import Later
from turnlane.lanes.suspension import until_resumed
from turnlane.runs import admission, steers
from turnlane.runs.admission import Placement, RunRequest
from turnlane.store.kinds.actors import Actor, Hold
from turnlane.store.kinds.conversations import Conversation
from turnlane.store.kinds.deliveries import Batch, Delivery, Handling
from turnlane.store.kinds.lanes import Lane
from turnlane.store.kinds.runs import Run
from turnlane.store.kinds.schedules import SOURCE_TYPE, Schedule
from turnlane.store.kinds.timers import TIMER_SOURCE, Timer
from turnlane.store.rows import Change, Check, Delete
from turnlane.subagents.wake_ups import last_hops
from turnlane.telemetry import log_failure
from turnlane.wiring import Runtime

MAX_ATTEMPTS = 8
MAX_BACKOFF = 5 * MINUTE
FIRST_DEFERRAL = 5 * SECOND
DEFERRED = ("ACCOUNT_DELETION_IN_PROGRESS", "USER_RUN_LIMIT", "TENANT_RUN_LIMIT")


def prepare(runtime: Runtime, lane: Lane, delivery_id: str) -> list[Change]:
    """The changes that take the delivery off its lane. Raises `Later` if it must keep its place.

    An ordering lane exists only while something waits in it.
    """
    batch = _pending(Delivery.with_batch(runtime.table, delivery_id))
    changes = _attempt(runtime, lane, batch) if batch else []
    return changes if lane.backlog or isinstance(lane, Conversation) else [*changes, Delete(lane)]


def _pending(batch: list[Delivery]) -> list[Delivery]:
    """Without those that were cancelled. If the leader was, the next takes its part."""
    left = [each for each in batch if each.status == "pending"]
    if not left or left[0] is batch[0]:
        return left
    return [left[0].but(batch=Batch.of(left)), *left[1:]]


def _attempt(runtime: Runtime, lane: Lane, batch: list[Delivery]) -> list[Change]:
    leader = batch[0]
    if leader.available_at > runtime.clock.now():
        raise Later(leader.available_at, [])
    tried = [each.but(attempts=each.attempts + 1, deferred_by=None) for each in batch]
    try:
        require_open(runtime, leader.principal, for_work=True)
        return _deliver(runtime, lane, tried)
    except CapabilityMissing:
        raise
    except Suspended as suspended:
        waiting = (each.but(deferred_by=suspended.code) for each in batch)
        raise until_resumed(runtime, lane, suspended.tenant, *waiting) from None
    except TurnlaneError as error:
        if error.code in DEFERRED:
            raise _deferral(runtime, batch, error.code) from None
        return _failure(runtime, lane, tried, error, retryable=error.retryable or error.code == "RUN_PAUSED")
    except Exception as error:
        log_failure("dispatch", error, deliveryId=leader.id)
        unexpected = TurnlaneError("DISPATCH_FAILED", f"The event could not be admitted ({type(error).__name__}).")
        return _failure(runtime, lane, tried, unexpected, retryable=True)


def _deferral(runtime: Runtime, batch: list[Delivery], reason: str) -> Later:
    """It spends no attempt. The wait grows to a minute, from which on the sweeper does the waking, with no timer."""
    deferrals = batch[0].deferrals
    at = runtime.clock.now() + min(FIRST_DEFERRAL * 2 ** min(deferrals // 2, 4), MINUTE + SECOND)
    return Later(at, [each.but(available_at=at, deferrals=deferrals + 1, deferred_by=reason) for each in batch])


def _failure(
    runtime: Runtime, lane: Lane, batch: list[Delivery], error: TurnlaneError, *, retryable: bool
) -> list[Change]:
    """Keep the lane's head for another attempt, or else give up."""
    leader, failure = batch[0], delivery_error(runtime, error, retryable=retryable)
    if retryable and leader.attempts < MAX_ATTEMPTS:
        longest = min(SECOND * 2 ** (leader.attempts - 1), MAX_BACKOFF)
        at = failure.at + round(error.retry_after * SECOND if error.retry_after else random.uniform(0.5, 1) * longest)
        raise Later(at, [each.but(available_at=at, error=failure) for each in batch])
    changes = dead_lettered(runtime, batch, failure)
    if leader.holds and isinstance(lane, Conversation) and (actor := _bound_actor(runtime, lane)):
        hold = Hold(reason="on_failure", delivery_ids=[each.id for each in batch], since=failure.at)
        changes += actors.held(actor, lane, hold)
    return changes


def _deliver(runtime: Runtime, lane: Lane, batch: list[Delivery]) -> list[Change]:
    triggers = triggers_of(runtime, batch)
    trigger = triggers[0]
    if trigger.mode == "steer":
        return _steer(runtime, batch[0], trigger)
    if (origin := _still_wanted(runtime, lane, batch[0])) is None:
        return cancelled(runtime, batch[0])
    if trigger.mode == "fire":
        return [*origin, *_start(runtime, batch, triggers, _fresh_conversation(runtime, trigger), fork=None)]
    assert isinstance(lane, Conversation)
    actor = _bound_actor(runtime, lane)
    if trigger.binding_id and not actor:
        raise actors.binding_gone()
    fork = actor.head.fork if actor and trigger.expected_action else None
    return [*origin, *_start(runtime, batch, triggers, lane, fork)]


def _still_wanted(runtime: Runtime, lane: Lane, delivery: Delivery) -> list[Change] | None:
    """What is committed with the admission, or None for an event whose schedule or timer has gone.

    A timer ends with its admission, so an event of one that an admin tries again needs none.
    """
    if delivery.source.type == SOURCE_TYPE:
        schedule = Schedule.surviving(runtime.table, delivery.principal.owner, delivery.source.id)
        return [Check(schedule)] if schedule else None
    if delivery.source.type != TIMER_SOURCE:
        return []
    if isinstance(lane, Conversation) and lane.expired(runtime.clock.now()):
        return None
    timer = Timer.find(runtime.table, delivery.source.id)
    return [Delete(timer)] if timer and timer.delivery_id == delivery.id else [] if delivery.requeues else None


def _bound_actor(runtime: Runtime, thread: Conversation) -> Actor | None:
    actor = actors.actor_in(runtime, thread)
    return actor if actor and actors.thread_of(runtime, actor) else None


def _fresh_conversation(runtime: Runtime, trigger: Trigger) -> Conversation:
    named = trigger.run.conversation_id
    if named and find_conversation(runtime, trigger.principal, named):
        raise Conflict("CONVERSATION_EXISTS", "A fire starts a new conversation, and this one exists.")
    return new_conversation(runtime, trigger.principal, named or str(uuid.uuid4()), trigger.agent_id)


def _start(
    runtime: Runtime, batch: list[Delivery], triggers: Sequence[Trigger], conversation: Conversation, fork: int | None
) -> list[Change]:
    leader, trigger, now = batch[0], triggers[0], runtime.clock.now()
    envelope = Envelope(
        protocol="trigger",
        request_id=trigger.request_id,
        received_at=trigger.received_at,
        principal=trigger.principal,
        payload=_turn_input(leader, triggers),
        unwatched=True,
    )
    origin: Origin = "schedule" if trigger.source.type == SOURCE_TYPE else "event"
    selection = select_agent(runtime, trigger.principal, trigger.agent_id)
    request = RunRequest(random_id("run_"), envelope, selection, origin)
    hops = last_hops(runtime, conversation) + 1 if trigger.source.type == TIMER_SOURCE else 0
    placement = Placement(conversation.newest, fork, trigger.expected_action, cause_id=leader.id, hops=hops)
    room = check_capacity(runtime, trigger.principal, request.run_id)
    with caused_by(trigger.traceparent):
        changes = [*admission.start(runtime, request, conversation, placement), *room]
    run = next(change for change in changes if isinstance(change, Run))
    handling = Handling(
        run_id=run.id, conversation_id=conversation.id, generation_created_at=run.created_at, started_at=now
    )
    return [*changes, *(each.but(status="succeeded", settled_at=now, handling=handling) for each in batch)]


def _turn_input(leader: Delivery, triggers: Sequence[Trigger]) -> TurnInput:
    """A delivery that an admin retries has had a turn already, whose messages keep their ids."""
    trigger, name = triggers[0], f"{leader.id}.{leader.requeues}" if leader.requeues else leader.id
    document = batch_document(triggers) if leader.coalesce else None
    return TurnInput(
        text=json.dumps(document, ensure_ascii=False, separators=(",", ":")) if document else trigger.input,
        event=document or trigger.sourced_event(),
        message_id=f"{name}:user",
        reply_id=f"{name}:assistant",
        timezone=trigger.run.timezone,
        variables=trigger.variables,
        file_ids=trigger.run.file_ids,
    )


def _steer(runtime: Runtime, delivery: Delivery, trigger: Trigger) -> list[Change]:
    """The steer is a write to its run's log, which comes first. Its id makes a repeat find it there."""
    conversation = find_conversation(runtime, trigger.principal, trigger.conversation_id or "")
    if conversation is None or conversation.agent_id != trigger.agent_id:
        raise NotFound("NO_ACTIVE_RUN", "That agent has no such conversation.")
    actor = actors.actor_in(runtime, conversation)
    if not (actor and actors.may_reach(trigger.sender, actor)):
        writable(conversation)
    queued = SteerQueued(
        id=steers.steer_id_for(conversation.id, delivery.id),
        text=trigger.input,
        client_id=delivery.id,
        boundary="preempt" if trigger.preempt else "tools",
    )
    receipt = steers.steer(runtime, conversation, queued, trigger.generation_created_at)
    steered = delivery.but(status="succeeded", settled_at=runtime.clock.now(), steered=dict(receipt))
    return [*closed(runtime, steered), *announce(runtime, [steered], "succeeded")]
