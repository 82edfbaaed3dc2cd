"""What an admin can see of deliveries, lanes and actors, and the ways to set a blocked actor going again.

To an admin of one tenant, what belongs to another does not exist. Nothing here returns an event's content.
"""

from turnlane.domain.base import iso
from turnlane.domain.errors import Conflict, NotFound
from turnlane.domain.identity import Principal
from turnlane.events.actors import actor_in, holding, thread_of
from turnlane.events.deliveries import closed_unless_dead, find_delivery, requeued
from turnlane.lanes.order import woken
from turnlane.schemas import compact
from turnlane.schemas.events import ActorDetail, HoldReason, LaneDetail, LaneView, PlaceView, Resolution
from turnlane.store.kinds.actors import Actor
from turnlane.store.kinds.conversations import Conversation
from turnlane.store.kinds.deliveries import Batch, Delivery, lane_id, lane_pk_of
from turnlane.store.kinds.lanes import Lane, Place
from turnlane.store.rows import Change
from turnlane.store.table import contended
from turnlane.wiring import Runtime


def list_deliveries(
    runtime: Runtime, admin: Principal, status: str | None, limit: int, cursor: str | None
) -> tuple[list[Delivery], str | None]:
    now = runtime.clock.now()
    return Delivery.page(
        runtime.table, status, limit, cursor, lambda row: admin.administers(row.principal) and not row.expired(now)
    )


def get_delivery(runtime: Runtime, admin: Principal, delivery_id: str) -> Delivery:
    if (delivery := find_delivery(runtime, delivery_id)) and admin.administers(delivery.principal):
        return delivery
    raise NotFound("DELIVERY_NOT_FOUND", "There is no such delivery.")


def list_lanes(
    runtime: Runtime, admin: Principal, blocked: bool | None, limit: int, cursor: str | None
) -> tuple[list[LaneView], str | None]:
    lanes, cursor = Lane.backed_up(runtime.table, blocked, limit, cursor, lambda lane: _oversees(runtime, admin, lane))
    return [_describe_lane(lane) for lane in lanes], cursor


def inspect_lane(runtime: Runtime, admin: Principal, name: str, limit: int) -> LaneDetail:
    lane = _lane(runtime, admin, name)
    places = Place.first(runtime.table, lane, limit)
    deliveries = Delivery.find_many(runtime.table, (place.id for place in places if place.kind == "delivery"))
    details = {delivery.id: delivery.inspect() for delivery in deliveries}
    actor = actor_in(runtime, lane) if isinstance(lane, Conversation) else None
    detail: LaneDetail = {
        **_describe_lane(lane),
        "hold": actor.hold.describe() if actor and actor.hold else None,
        "waiting": [details.get(place.id) or PlaceView(kind=place.kind, id=place.id) for place in places],
    }
    return compact(detail)


def list_actors(
    runtime: Runtime, admin: Principal, blocked: bool | None, limit: int, cursor: str | None
) -> tuple[list[ActorDetail], str | None]:
    actors, cursor = Actor.page(runtime.table, blocked, limit, cursor, lambda actor: admin.administers(actor.principal))
    return [_describe_actor(*each) for each in Actor.with_threads(runtime.table, actors)], cursor


def inspect_actor(runtime: Runtime, admin: Principal, binding_id: str) -> ActorDetail:
    return _describe_actor(*_actor(runtime, admin, binding_id))


@contended
def release(runtime: Runtime, admin: Principal, name: str, *, retry: bool) -> LaneView:
    """End a lane's `on_failure` hold. With `retry` the failed event goes first. A repeat finds nothing blocked."""
    lane = _lane(runtime, admin, name)
    if not (isinstance(lane, Conversation) and lane.binding):
        raise Conflict("NOT_BLOCKED", "Only an actor's lane can be blocked.")
    actor, thread = _actor(runtime, admin, lane.binding.id)
    runtime.commit(*_released(runtime, actor, thread, _held_for(runtime, actor, "on_failure"), retry=retry))
    return _describe_lane(_lane(runtime, admin, name))


@contended
def resolve(runtime: Runtime, admin: Principal, binding_id: str, resolution: Resolution, *, retry: bool) -> ActorDetail:
    """Record what an admin found out about an action in doubt. That is not tool evidence, so no head advances.

    A repeat finds nothing blocked.
    """
    actor, thread = _actor(runtime, admin, binding_id)
    [delivery] = _held_for(runtime, actor, "reconciliation")
    assert delivery.handling
    handling = delivery.handling.but(resolution=resolution)
    if resolution == "checkpoint_verified" and handling.status != "applied":
        raise Conflict("NO_CHECKPOINT", "No call was seen to succeed. If the action happened, use history_repaired.")
    if resolution == "action_compensated":
        handling = handling.but(status="failed")
    if retry and (handling.status == "applied" or resolution == "history_repaired"):
        raise Conflict("ACTION_STANDS", "The event cannot be retried while its action stands.")
    if resolution in ("history_repaired", "action_compensated"):
        actor = actor.but(head=actor.head.cooled())
    runtime.commit(*_released(runtime, actor, thread, [delivery.but(handling=handling)], retry=retry))
    return inspect_actor(runtime, admin, binding_id)


def _held_for(runtime: Runtime, actor: Actor, reason: HoldReason) -> list[Delivery]:
    if actor.hold is None:
        raise Conflict("NOT_BLOCKED", "The actor is not blocked.")
    if actor.hold.reason != reason:
        way = "resolve the actor" if actor.hold.reason == "reconciliation" else "retry or skip its lane"
        raise Conflict("BLOCKED_OTHERWISE", f"The actor is blocked for {actor.hold.reason}: {way}.")
    return holding(runtime, actor)


def _released(
    runtime: Runtime, actor: Actor, thread: Conversation, deliveries: list[Delivery], *, retry: bool
) -> list[Change]:
    thread = thread.but(blocked=None)
    if retry and deliveries:
        leader, *members = (requeued(runtime, delivery) for delivery in deliveries)
        thread = thread.but(head=thread.head - 1)
        place = Place(lane_pk=thread.pk, position=thread.head, kind="delivery", id=leader.id)
        changes: list[Change] = [leader.but(batch=Batch.of(deliveries) if members else None), *members, place]
    else:
        changes = closed_unless_dead(runtime, deliveries)
    return [*changes, actor.but(hold=None), *woken(runtime, thread)]


def _actor(runtime: Runtime, admin: Principal, binding_id: str) -> tuple[Actor, Conversation]:
    actor = Actor.find(runtime.table, binding_id)
    if actor and admin.administers(actor.principal) and (thread := thread_of(runtime, actor)):
        return actor, thread
    raise NotFound("ACTOR_NOT_FOUND", "There is no such actor.")


def _lane(runtime: Runtime, admin: Principal, name: str) -> Lane:
    if (lane := Lane.named(runtime.table, lane_pk_of(name))) and _oversees(runtime, admin, lane):
        return lane
    raise NotFound("LANE_NOT_FOUND", "There is no such lane. An ordering lane exists only while events wait in it.")


def _oversees(runtime: Runtime, admin: Principal, lane: Lane) -> bool:
    """An ordering lane names no user, but all that waits in it is one user's."""
    if isinstance(lane, Conversation):
        return admin.administers(lane.principal)
    if admin.administers_all:
        return True
    place = Place.surviving(runtime.table, lane.pk, lane.head)
    delivery = Delivery.find(runtime.table, place.id) if place else None
    return delivery is not None and admin.administers(delivery.principal)


def _describe_actor(actor: Actor, thread: Conversation) -> ActorDetail:
    detail: ActorDetail = {
        **actor.inspect(),
        "backlog": thread.backlog,
        "activeRunId": thread.holder,
        "turns": thread.turns,
    }
    return compact(detail)


def _describe_lane(lane: Lane) -> LaneView:
    view = LaneView(
        id=lane_id(lane.pk),
        kind="ordering",
        backlog=lane.backlog,
        activeRunId=lane.holder,
        blocked=lane.blocked,
        checkAt=iso(lane.check_at) if lane.ready else None,
    )
    if isinstance(lane, Conversation):
        view |= {"kind": "conversation", "conversationId": lane.id, "agentId": lane.agent_id}
        view |= {"userId": lane.principal.user_id, "tenantId": lane.principal.tenant_id or None}
        if lane.binding:
            view |= {"kind": "binding", "bindingId": lane.binding.id, "actorId": lane.binding.actor_id}
    return compact(view)
