"""The trigger queue: its consumer, and the producers that map its senders to API keys.

A message leaves the queue as a delivery or as a dead letter, or else it stays.
"""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from turnlane.access.callers import note_use_of
from turnlane.domain.base import Json
from turnlane.domain.documents import describe_problems, parse_document
from turnlane.domain.errors import Invalid, NotFound, TurnlaneError, Unauthenticated
from turnlane.domain.events import EventRequest, Sender, checked_key, invalid_event
from turnlane.domain.identity import Principal
from turnlane.events.deliveries import delivery_error
from turnlane.events.enqueue import enqueue
from turnlane.events.notices import announce_refusal
from turnlane.queues import consume_batch
from turnlane.store.kinds.accounts import Owned
from turnlane.store.kinds.credentials import ApiKey
from turnlane.store.kinds.deliveries import Delivery, Producer, Refusal, RefusedBody
from turnlane.store.rows import Delete, Overwrite, Raced
from turnlane.telemetry import count
from turnlane.wiring import Runtime

MAX_LABEL = 256
# With the queue's 1,000 receives, a message outlasts two days of failures.
LONGEST_RETRY_SECONDS = 180


def consume(runtime: Runtime, event: Json, context: Any) -> Any:
    return consume_batch(
        runtime,
        event,
        context,
        lambda record: take(runtime, record.message_id, record.attributes.sender_id, record.body),
        longest_delay=LONGEST_RETRY_SECONDS,
    )


def take(runtime: Runtime, message_id: str, sender_id: str, body: str) -> None:
    """Whatever may pass, such as a full lane or work for a newer release, is raised, and SQS offers it again."""
    sender = None
    try:
        sender = sender_for(runtime, sender_id)
        enqueue_message(runtime, sender, body)
    except TurnlaneError as error:
        if error.retryable:
            raise
        refuse(runtime, _refusal(runtime, message_id, sender_id, sender, body, error), body)


def enqueue_message(runtime: Runtime, sender: Sender, body: str) -> Delivery:
    document = _document(runtime, body)
    try:
        request = EventRequest.model_validate(document)
    except ValidationError as error:
        raise invalid_event(describe_problems(error.errors())) from None
    return enqueue(runtime, sender, checked_key([document.get("idempotencyKey")], "idempotencyKey"), request).delivery


def sender_for(runtime: Runtime, sender_id: str) -> Sender:
    """The key is read for each message, so that revoking it stops its producer."""
    producer = Producer.find(runtime.table, _identity(sender_id))
    if producer is None:
        message = f"The sender {_identity(sender_id)} is not registered. Add it with POST /api/admin/producers."
        raise Unauthenticated("unknown_producer", message)
    if not (key := _live_key(runtime, producer.principal, producer.key_id)):
        raise Unauthenticated("invalid_api_key", "The producer's API key has expired or has been revoked.")
    note_use_of(runtime, key)
    return Sender.with_key(key.principal, key.id)


def register_producer(runtime: Runtime, *, sender_id: str, principal: Principal, key_id: str) -> Producer:
    """Registering a sender again replaces its key."""
    if not (key := _live_key(runtime, principal, key_id)):
        raise NotFound("KEY_NOT_FOUND", "That user has no such API key, or it has expired.")
    producer = Producer(
        sender_id=_identity(sender_id), principal=key.principal, key_id=key.id, created_at=runtime.clock.now()
    )
    runtime.commit(Overwrite(producer), Overwrite(Owned(owner=principal.owner, kind="producer", id=producer.sender_id)))
    return producer


def list_producers(
    runtime: Runtime, admin: Principal, limit: int, cursor: str | None
) -> tuple[list[Producer], str | None]:
    page = Producer.page(runtime.table, limit, cursor)
    return [producer for producer in page.rows if admin.administers(producer.principal)], page.cursor


def remove_producer(runtime: Runtime, admin: Principal, sender_id: str) -> None:
    producer = Producer.find(runtime.table, _identity(sender_id))
    if not (producer and admin.administers(producer.principal)):
        raise NotFound("PRODUCER_NOT_FOUND", "There is no such producer.")
    runtime.commit(Delete(producer.key()), Delete(Owned.at(producer.principal.owner, "producer", producer.sender_id)))


def _refusal(
    runtime: Runtime, message_id: str, sender_id: str, sender: Sender | None, body: str, error: TurnlaneError
) -> Refusal:
    """It keeps whatever the message has by which its producer could know it."""
    document: Json = {}
    with suppress(Invalid):
        document = _document(runtime, body)
    event = document.get("event")
    return Refusal(
        id=Refusal.id_for(message_id),
        sender_id=sender_id,
        principal=sender.principal if sender else None,
        idempotency_key=_label(document.get("idempotencyKey")),
        event_id=_label(event.get("id")) if isinstance(event, dict) else None,
        actor_id=_label(document.get("actorId")),
        error=delivery_error(runtime, error),
    )


def _label(value: object) -> str | None:
    return value[:MAX_LABEL] if isinstance(value, str) else None


def refuse(runtime: Runtime, refusal: Refusal, body: str) -> None:
    """A message that SQS delivers twice finds its dead letter there already."""
    owned = [Owned(owner=refusal.principal.owner, kind="delivery", id=refusal.id)] if refusal.principal else []
    with suppress(Raced):
        runtime.commit(refusal, RefusedBody(id=refusal.id, text=body), *owned, *announce_refusal(runtime, refusal))
        count("DeadLetters", "message refused", deliveryId=refusal.id, code=refusal.error.code)


def _document(runtime: Runtime, body: str) -> Json:
    try:
        document = parse_document(body.encode(), runtime.config.limits.json_depth)
    except Invalid as error:
        raise invalid_event(error.message) from None
    if not isinstance(document, dict):
        raise invalid_event("The body must be a JSON object.")
    return document


def _identity(sender_id: str) -> str:
    """SQS reports a role as `ROLE_ID:session`. The caller chooses the session's name, so it proves nothing."""
    return sender_id.partition(":")[0]


def _live_key(runtime: Runtime, principal: Principal, key_id: str) -> ApiKey | None:
    key = ApiKey.find(runtime.table, principal.owner, key_id)
    return key if key and (key.expires_at is None or key.expires_at > runtime.clock.now()) else None
