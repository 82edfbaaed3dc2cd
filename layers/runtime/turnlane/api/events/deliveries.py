"""The admin's view of deliveries, dead letters and the trigger queue. No route returns an event's content."""

from functools import partial
from typing import Literal

from pydantic import Field

from turnlane.api.http.dependencies import Admin, Body, Id, Limit, PathId, Wired
from turnlane.api.http.routing import Router
from turnlane.domain.errors import Forbidden
from turnlane.domain.identity import Principal
from turnlane.events import admin as operations
from turnlane.events import dead_letters, delays, intake, retries
from turnlane.schemas.events import (
    AdminDeliveryView,
    DeadLetterPage,
    DeliveryPage,
    ProducerPage,
    ProducerView,
    RedriveReport,
)

router = Router(prefix="/api/admin", tags=["mailboxes"])


@router.get("/deliveries")
def list_deliveries(
    runtime: Wired,
    admin: Admin,
    status: Literal["pending", "dead"] | None = None,
    limit: Limit = 25,
    cursor: str | None = None,
) -> DeliveryPage:
    """Newest first."""
    rows, cursor = operations.list_deliveries(runtime, admin.principal, status, limit, cursor)
    return {"deliveries": [row.inspect() for row in rows], "nextCursor": cursor}


@router.get("/deliveries/{delivery_id}")
def get_delivery(runtime: Wired, admin: Admin, delivery_id: PathId) -> AdminDeliveryView:
    return operations.get_delivery(runtime, admin.principal, delivery_id).inspect()


@router.delete("/deliveries/{delivery_id}")
def cancel_delivery(runtime: Wired, admin: Admin, delivery_id: PathId) -> AdminDeliveryView:
    """Cancel an event that has not been admitted, whichever source sent it."""
    return delays.cancel(runtime, partial(operations.get_delivery, runtime, admin.principal, delivery_id)).inspect()


class FailedRun(Body):
    run_id: Id | None = Field(None, description="The run that failed. With it, a repeat never starts another.")


@router.post("/deliveries/{delivery_id}/retry")
def retry_delivery(
    runtime: Wired, admin: Admin, delivery_id: PathId, body: FailedRun | None = None
) -> AdminDeliveryView:
    """Run a `fire` again, in a new conversation, after its run failed or was stopped."""
    return retries.retry(runtime, admin.principal, delivery_id, body.run_id if body else None).inspect()


@router.get("/dead-letters")
def list_dead_letters(runtime: Wired, admin: Admin, limit: Limit = 25, cursor: str | None = None) -> DeadLetterPage:
    """Deliveries that were given up on, and queue messages that were refused. Newest first."""
    letters, cursor = dead_letters.list_dead_letters(runtime, admin.principal, limit, cursor)
    return {"deadLetters": [letter.inspect() for letter in letters], "nextCursor": cursor}


@router.post("/dead-letters/{letter_id}/requeue")
def requeue_dead_letter(runtime: Wired, admin: Admin, letter_id: PathId) -> AdminDeliveryView:
    """Put it at the tail of its lane. The reply is the delivery, which for a refused message has a new id."""
    return dead_letters.requeue(runtime, admin.principal, letter_id).inspect()


@router.delete("/dead-letters/{letter_id}", status_code=204)
def delete_dead_letter(runtime: Wired, admin: Admin, letter_id: PathId) -> None:
    dead_letters.discard(runtime, admin.principal, letter_id)


@router.post("/trigger-queue/redrive")
def redrive_trigger_queue(runtime: Wired, admin: Admin) -> RedriveReport:
    """Take in the messages that SQS gave up on, each as its own producer's. Repeat while `more` is true."""
    return dead_letters.redrive(runtime, admin.principal)


class NewProducer(Body):
    sender_id: str = Field(pattern=r"^[A-Z0-9]{12,128}(:.*)?$", description="The RoleId that `aws iam get-role` shows.")
    key_id: Id
    user_id: Id
    tenant_id: str = Field("", max_length=256)


@router.get("/producers")
def list_producers(runtime: Wired, admin: Admin, limit: Limit = 25, cursor: str | None = None) -> ProducerPage:
    producers, cursor = intake.list_producers(runtime, admin.principal, limit, cursor)
    return {"producers": [producer.describe() for producer in producers], "nextCursor": cursor}


@router.post("/producers", status_code=201)
def add_producer(runtime: Wired, admin: Admin, body: NewProducer) -> ProducerView:
    """Count what an IAM role or user sends to the trigger queue as sent with one of a user's API keys."""
    if not admin.principal.administers_all:
        raise Forbidden("FORBIDDEN", "IAM roles belong to the deployment, so only an admin with no tenant can map one.")
    principal = Principal(user_id=body.user_id, tenant_id=body.tenant_id)
    added = intake.register_producer(runtime, sender_id=body.sender_id, principal=principal, key_id=body.key_id)
    return added.describe()


@router.delete("/producers/{sender_id}", status_code=204)
def remove_producer(runtime: Wired, admin: Admin, sender_id: PathId) -> None:
    intake.remove_producer(runtime, admin.principal, sender_id)
