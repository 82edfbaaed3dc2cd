"""Deliveries with their envelopes and unsent notices, refused messages, and the producers on the trigger queue."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, Self, cast

from pydantic import Field

from turnlane.domain.base import Json, Model, digest, iso
from turnlane.domain.events import Source, Trigger
from turnlane.domain.identity import Principal
from turnlane.domain.run.evidence import ActionTaken
from turnlane.schemas import compact
from turnlane.schemas import events as wire
from turnlane.store.kinds.conversations import PARTITIONS
from turnlane.store.objects import Objects, partition_prefix
from turnlane.store.pages import listed, sifted_page
from turnlane.store.removal import Remover
from turnlane.store.rows import Key, Position, Row, ordinal
from turnlane.store.table import Index, Page, Table

PRODUCERS = "producers"
REFUSALS = "messages#dead"


def delivery_pk(delivery_id: str) -> str:
    return f"delivery#{delivery_id}"


def ordering_lane(owner: str, *name: str) -> str:
    return f"lane#{owner}#{digest(*name)[:32]}"


def lane_id(lane_pk: str) -> str:
    """A lane's name in a form that can stand in a path."""
    return lane_pk.replace("#", "-")


def lane_pk_of(lane_id: str) -> str:
    return lane_id.replace("-", "#")


def describe_action(action: ActionTaken | None) -> wire.ActionView | None:
    return wire.ActionView(toolName=action.tool_name, toolCallId=action.tool_call_id) if action else None


class DeliveryError(Model):
    """Why the latest attempt failed."""

    code: str
    message: str
    status: int
    retryable: bool
    at: int

    def describe(self) -> wire.DeliveryErrorView:
        return wire.DeliveryErrorView(
            code=self.code,
            message=self.message,
            status=self.status,
            retryable=self.retryable,
            certainty="definite",
            attemptedAt=iso(self.at),
        )


class Handling(Model):
    """The run that a delivery started and, once that has settled, the receipt for it. It holds no content."""

    status: Literal["started"] | wire.Outcome = "started"
    run_id: str
    conversation_id: str
    generation_created_at: int
    started_at: int
    settled_at: int | None = None
    error: str | None = None
    action: ActionTaken | None = None
    resolution: wire.Resolution | None = None

    def run(self) -> wire.DeliveryRun:
        return wire.DeliveryRun(
            conversationId=self.conversation_id,
            streamId=self.conversation_id,
            generationCreatedAt=self.generation_created_at,
            runId=self.run_id,
        )

    def describe(self) -> wire.HandlingView:
        view: wire.HandlingView = {
            **self.run(),
            "status": self.status,
            "startedAt": iso(self.started_at),
            "settledAt": iso(self.settled_at) if self.settled_at else None,
            "error": self.error,
            "action": describe_action(self.action),
            "resolution": self.resolution,
        }
        return compact(view)


class Batch(Model):
    """On the delivery that holds a batch's place: the events that have joined it, and the size of them all."""

    members: list[str] = []
    size: int

    @classmethod
    def of(cls, deliveries: "Sequence[Delivery]") -> Self:
        """For the first of them to hold."""
        return cls(members=[each.id for each in deliveries[1:]], size=sum(each.size for each in deliveries))


class Delivery(Row, tag="Delivery"):
    """`succeeded` means admitted; `handling` says what came of that. It has no content, and so never an S3 body.

    While it has the key of a `delay`, it is in no lane. One that is `cancelled` in a lane is passed over at its head.

    `holds` says that its failure stops its binding. `expires_at` is set once nothing can need its envelope again, and
    `envelope_in_bucket` while a copy of that may still be in S3.
    """

    id: str
    fingerprint: str
    principal: Principal
    source: Source
    mode: wire.Mode
    idempotency_key: str
    event_id: str
    event_type: str
    agent_id: str
    binding_id: str | None = None
    actor_id: str | None = None
    holds: bool = False
    size: int
    coalesce: str | None = None
    batch: Batch | None = None
    lane_pk: str
    delay: Key | None = None
    status: wire.DeliveryStatus = "pending"
    attempts: int = 0
    requeues: int = Field(default=0, alias="revivals")
    deferrals: int = 0
    deferred_by: str | None = None
    created_at: int
    available_at: int
    settled_at: int | None = None
    error: DeliveryError | None = None
    steered: Json | None = None
    handling: Handling | None = None
    expires_at: int | None = None
    envelope_in_bucket: bool = Field(default=False, alias="littered")

    @staticmethod
    def at(delivery_id: str) -> Key:
        return Key(delivery_pk(delivery_id), "delivery")

    def key(self) -> Key:
        return self.at(self.id)

    @classmethod
    def find(cls, table: Table, delivery_id: str) -> Self | None:
        """It may have expired."""
        return table.get(cls, cls.at(delivery_id))

    @classmethod
    def find_many(cls, table: Table, delivery_ids: Iterable[str]) -> list[Self]:
        return table.get_many(cls, map(cls.at, delivery_ids))

    @classmethod
    def with_batch(cls, table: Table, delivery_id: str) -> list[Self]:
        """The delivery, then those that were coalesced with it. They change together, and each has its own receipt."""
        leader = cls.find(table, delivery_id)
        return [leader, *cls.find_many(table, leader.batch.members if leader.batch else [])] if leader else []

    @classmethod
    def page(
        cls, table: Table, status: str | None, limit: int, cursor: str | None, wanted: Callable[[Self], bool]
    ) -> tuple[list[Self], str | None]:
        """Newest first: those that are `pending`, those that are `dead`, or all."""
        index: Index = "attention" if status else "listing"
        name = f"deliveries#{status}" if status else "deliveries"
        return sifted_page(table, cls, index, [name], limit, cursor, wanted)

    @classmethod
    def erase(cls, table: Table, owner: str, delivery_id: str) -> None:
        """The delivery names its ordering lane, so it goes last. An actor's lane goes with its thread."""
        delivery = next(table.readable(cls, *cls.at(delivery_id)), None)
        if delivery and delivery.delay:
            Remover(table).delete([delivery.delay])
        if delivery and not delivery.in_thread:
            Remover(table).partition(delivery.lane_pk)
        DeliveryEnvelope.erase(table, owner, delivery_id)
        Remover(table).partition(delivery_pk(delivery_id))

    def due(self) -> int | None:
        return self.settled_at if self.envelope_in_bucket else None

    def listing(self) -> Position | None:
        return listed("deliveries", self.key(), self.created_at)

    def attention(self) -> Position | None:
        if self.status not in ("pending", "dead"):
            return None
        return listed(f"deliveries#{self.status}", self.key(), self.settled_at or self.created_at)

    def discard_at(self) -> int | None:
        return self.expires_at

    @property
    def in_thread(self) -> bool:
        """Whether its lane is a conversation's."""
        return self.lane_pk.startswith(PARTITIONS)

    def expired(self, now: int) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def describe(self) -> wire.DeliveryView:
        """For its sender."""
        view = wire.DeliveryView(
            id=self.id,
            status=self.status,
            attempts=self.attempts,
            availableAt=iso(self.available_at),
            createdAt=iso(self.created_at),
            settledAt=iso(self.settled_at) if self.settled_at else None,
            result=self._result(),
            error=self.error.describe() if self.error else None,
            handling=self.handling.describe() if self.handling else None,
        )
        return compact(view)

    def inspect(self) -> wire.AdminDeliveryView:
        """For an admin."""
        view: wire.AdminDeliveryView = {
            **self.describe(),
            "kind": "delivery",
            "mode": self.mode,
            "userId": self.principal.user_id,
            "tenantId": self.principal.tenant_id or None,
            "source": self.source.describe(),
            "idempotencyKey": self.idempotency_key,
            "eventId": self.event_id,
            "eventType": self.event_type,
            "agentId": self.agent_id,
            "bindingId": self.binding_id,
            "actorId": self.actor_id,
            "laneId": lane_id(self.lane_pk),
            "deferredBy": self.deferred_by,
        }
        return compact(view)

    def _result(self) -> wire.StartResult | wire.SteerResult | None:
        if self.handling:
            return wire.StartResult(mode=self.mode, status="started", **self.handling.run())
        return cast(wire.SteerResult, {"mode": self.mode} | self.steered) if self.steered else None


class DeliveryEnvelope(Row, tag="Parcel"):
    """A delivery's envelope. It goes once the delivery is done with, and its content then lives only in the run."""

    owner: str
    delivery_id: str
    trigger: Trigger

    @staticmethod
    def at(owner: str, delivery_id: str) -> Key:
        return Key(f"parcel#{owner}#{delivery_id}", "parcel")

    def key(self) -> Key:
        return self.at(self.owner, self.delivery_id)

    @classmethod
    def of(cls, table: Table, deliveries: Sequence[Delivery]) -> list[Self]:
        return table.get_many(cls, (cls.at(each.principal.owner, each.id) for each in deliveries))

    @classmethod
    def erase(cls, table: Table, owner: str, delivery_id: str) -> None:
        Remover(table).partition(cls.at(owner, delivery_id).pk)


class DeadLetterLink(Row, tag="Casualty"):
    """Names, in a thread, a delivery that has died there, so that deleting the thread finds its envelope."""

    pk: str
    delivery_id: str

    def key(self) -> Key:
        return Key(self.pk, f"casualty#{self.delivery_id}")

    @classmethod
    def all_in(cls, table: Table, pk: str) -> Iterator[Self]:
        return table.query(cls, pk, "casualty#")


class Refusal(Row, tag="Refusal"):
    """The dead letter of a queue message that never became a delivery. `principal` is set if its sender is known.

    One from a user's own queue has the name of its `source`, and SQS's `message_id`.
    """

    id: str
    sender_id: str
    source: str | None = None
    message_id: str | None = None
    principal: Principal | None = None
    idempotency_key: str | None = None
    event_id: str | None = None
    actor_id: str | None = None
    error: DeliveryError

    @staticmethod
    def id_for(message_id: str) -> str:
        return f"message_{digest(message_id)}"

    def key(self) -> Key:
        return Delivery.at(self.id)

    def attention(self) -> Position | None:
        return listed(REFUSALS, self.key(), self.error.at)

    def inspect(self) -> wire.RefusalView:
        view = wire.RefusalView(
            id=self.id,
            kind="message",
            status="dead",
            senderId=self.sender_id,
            sourceName=self.source,
            userId=self.principal.user_id if self.principal else None,
            tenantId=(self.principal.tenant_id or None) if self.principal else None,
            idempotencyKey=self.idempotency_key,
            eventId=self.event_id,
            actorId=self.actor_id,
            createdAt=iso(self.error.at),
            settledAt=iso(self.error.at),
            error=self.error.describe(),
        )
        return compact(view)


class RefusedBody(Row, tag="RefusedBody"):
    """A refused message as it was sent, so that it can be tried again."""

    id: str
    text: str

    @staticmethod
    def at(refusal_id: str) -> Key:
        return Key(delivery_pk(refusal_id), "body")

    def key(self) -> Key:
        return self.at(self.id)

    @classmethod
    def find(cls, table: Table, refusal_id: str) -> Self | None:
        return table.get(cls, cls.at(refusal_id))


DeadLetter = Delivery | Refusal


def find_dead_letter(table: Table, letter_id: str) -> DeadLetter | None:
    row = table.get(Row, Delivery.at(letter_id))
    return row if isinstance(row, Refusal) or (isinstance(row, Delivery) and row.status == "dead") else None


def dead_letter_page(
    table: Table, limit: int, cursor: str | None, wanted: Callable[[DeadLetter], bool]
) -> tuple[list[DeadLetter], str | None]:
    names = ["deliveries#dead", REFUSALS]
    rows, cursor = sifted_page(
        table, Row, "attention", names, limit, cursor, lambda row: isinstance(row, DeadLetter) and wanted(row)
    )
    return cast(list[DeadLetter], rows), cursor


def content_key(row: Delivery | Refusal) -> Key:
    """Where the event itself is kept."""
    return DeliveryEnvelope.at(row.principal.owner, row.id) if isinstance(row, Delivery) else RefusedBody.at(row.id)


def delete_content_body(objects: Objects, row: Delivery | Refusal) -> None:
    """Delete what a large event has left in S3."""
    objects.delete_under(partition_prefix(content_key(row).pk))


class Notice(Row, tag="Notice"):
    """The outbox: events for EventBridge, stored with the change that they tell of, and deleted once they are sent."""

    delivery_id: str
    id: str
    details: list[Json]
    check_at: int

    def key(self) -> Key:
        return Key(delivery_pk(self.delivery_id), f"notice#{self.id}")

    def due(self) -> int | None:
        return self.check_at


class Producer(Row, tag="Producer"):
    """`sender_id` is the unique id of an IAM role or user. Its messages count as sent with the key."""

    sender_id: str
    principal: Principal
    key_id: str
    created_at: int

    @staticmethod
    def at(sender_id: str) -> Key:
        return Key(f"producer#{sender_id}", "producer")

    def key(self) -> Key:
        return self.at(self.sender_id)

    @classmethod
    def find(cls, table: Table, sender_id: str) -> Self | None:
        return table.get(cls, cls.at(sender_id))

    @classmethod
    def page(cls, table: Table, limit: int, cursor: str | None) -> Page[Self]:
        return table.page(cls, "listing", PRODUCERS, limit=limit, cursor=cursor)

    def listing(self) -> Position | None:
        return Position(PRODUCERS, ordinal(self.created_at))

    def describe(self) -> wire.ProducerView:
        view = wire.ProducerView(
            senderId=self.sender_id,
            keyId=self.key_id,
            userId=self.principal.user_id,
            tenantId=self.principal.tenant_id or None,
            createdAt=iso(self.created_at),
        )
        return compact(view)
