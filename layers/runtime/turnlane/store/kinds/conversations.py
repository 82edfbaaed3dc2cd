"""A conversation's partition: its lane, its turns, and receipts for what was sent to it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Literal, Self

from turnlane.domain.base import Json, Model, digest, iso
from turnlane.domain.identity import Principal
from turnlane.domain.messages import Message
from turnlane.domain.run.envelope import NO_PARENT, Binding
from turnlane.domain.run.records import Ending, Failure, Subscribed, Verbatim
from turnlane.schemas import compact
from turnlane.schemas.conversations import ConversationDetail
from turnlane.schemas.replies import ConversationSummary, PendingSteer, ReplyMessage, RequestMessage
from turnlane.store.format import Stored
from turnlane.store.kinds.lanes import LANE, Lane
from turnlane.store.pages import sifted_listing
from turnlane.store.rows import Key, Position, Row, ordinal
from turnlane.store.table import Page, Table

# Carried by a turn that its caller has discarded. It keeps its place and its bill, but no later turn builds on it.
ROLLED_BACK = "rolledBack"
PARTITIONS = "convo#"


def ids_under(table: Table, pk: str, prefix: str) -> Iterator[str]:
    """What follows `prefix` in each key. No body is read, so a damaged row is named too."""
    return (key.sk.removeprefix(prefix) for key, _ in table.keys(pk, prefix))


class Branch(Model):
    """A place to attach a turn: below the reply of turn number `turn`, or at the root."""

    turn: int = 0
    message_id: str = NO_PARENT


class Lineage(Model):
    """Where a child thread came from."""

    root_id: str
    parent_id: str
    parent_message_id: str = NO_PARENT
    parent_tool_call_id: str = ""
    parent_agent_id: str | None = None
    subagent_type: str = ""
    depth: int = 1


class Conversation(Lane, tag="Conversation"):
    """A lane whose holder is its one active run. It is rewritten twice a turn, so it is kept small.

    A `read_only` one belongs to an actor or a subagent. `deleting` is its deletion fence.
    """

    id: str
    principal: Principal
    agent_id: str
    created_at: int
    updated_at: int
    title: str | None = None
    turns: int = 0
    newest: Branch = Branch.model_construct()
    last_run_id: str | None = None
    last_run_at: int | None = None
    last_created_at: int = 0
    listed: bool = True
    read_only: bool = False
    temporary: bool = False
    expires_at: int | None = None
    deleting: bool = False
    lineage: Lineage | None = None
    binding: Binding | None = None
    followers: list[Subscribed] = []
    parked_steers: int = 0

    @staticmethod
    def listed_for(owner: str) -> str:
        return f"convos#{owner}"

    @staticmethod
    def at(owner: str, conversation_id: str) -> Key:
        return Key(Conversation.partition(owner, conversation_id), LANE)

    @staticmethod
    def partition(owner: str, conversation_id: str) -> str:
        """The `pk` of the conversation and of every row that goes with it, hashed so that any id makes a valid key."""
        return Conversation.hashed_partition(owner, digest(conversation_id)[:32])

    @staticmethod
    def hashed_partition(owner: str, id_hash: str) -> str:
        """For the id of a file or a timer, which holds its conversation's hash."""
        return f"{PARTITIONS}{owner}#{id_hash}"

    @classmethod
    def find(cls, table: Table, owner: str, conversation_id: str) -> Self | None:
        """Raises `Erased` for one that has been deleted."""
        return table.get(cls, cls.at(owner, conversation_id))

    @classmethod
    def surviving(cls, table: Table, owner: str, conversation_id: str) -> Self | None:
        """Like `find`, for a caller to whom a deleted conversation is the same as none."""
        return table.surviving(cls, cls.at(owner, conversation_id))

    @classmethod
    def find_many(cls, table: Table, owner: str, conversation_ids: Iterable[str]) -> list[Self]:
        return table.get_many(cls, (cls.at(owner, each) for each in conversation_ids))

    @classmethod
    def page(
        cls, table: Table, owner: str, *, limit: int = 100, cursor: str | None = None, newest_first: bool = True
    ) -> Page[Self]:
        """The owner's listed conversations, in order of last use."""
        return table.page(cls, "listing", cls.listed_for(owner), limit=limit, cursor=cursor, reverse=newest_first)

    @classmethod
    def sifted_page(
        cls, table: Table, owner: str, wanted: Callable[[Self], bool], *, limit: int, cursor: str | None
    ) -> Page[Self]:
        return sifted_listing(table, cls, cls.listed_for(owner), limit, cursor, wanted)

    @classmethod
    def count(cls, table: Table, owner: str) -> int:
        """It reads only the index."""
        return table.tally("listing", cls.listed_for(owner), limit=2**31 - 1)

    @property
    def root_id(self) -> str:
        return self.lineage.root_id if self.lineage else self.id

    @property
    def ready(self) -> bool:
        return super().ready and not self.deleting

    def expired(self, now: int) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def due(self) -> int | None:
        times = [] if self.deleting else [time for time in (super().due(), self.expires_at) if time is not None]
        return min(times, default=None)

    def listing(self) -> Position | None:
        shown = self.listed and not self.temporary and not self.deleting
        return Position(self.listed_for(self.principal.owner), ordinal(self.updated_at)) if shown else None

    def describe(self) -> ConversationSummary:
        view = ConversationSummary(
            conversationId=self.id,
            title=self.title,
            endpoint="agents",
            agent_id=self.agent_id,
            createdAt=iso(self.created_at),
            updatedAt=iso(self.updated_at),
        )
        if self.temporary:
            view["isTemporary"] = True
        if self.expires_at is not None:
            view["expiredAt"] = iso(self.expires_at)
        return view

    def describe_in_full(self) -> ConversationDetail:
        detail: ConversationDetail = {**self.describe(), "activeRunId": self.holder, "readOnly": self.read_only or None}
        return compact(detail) | {"title": self.title}


class Turn(Row, tag="Turn"):
    """A finished turn, written once: what people read (`request`, `reply`) and what models read (`messages`).

    `parent` and `basis` are as in the turn's plan. `carried` holds what the engine left for later turns.
    """

    pk: str
    number: int
    run_id: str
    created_at: int
    parent: int
    basis: int
    forked: bool = False
    status: Ending
    request: Verbatim[RequestMessage]
    reply: Verbatim[ReplyMessage]
    messages: list[Message] = []
    carried: dict[str, Any] = {}

    @staticmethod
    def at(pk: str, number: int) -> Key:
        return Key(pk, f"turn#{ordinal(number)}")

    @classmethod
    def find(cls, table: Table, pk: str, number: int) -> Self | None:
        return table.get(cls, cls.at(pk, number))

    @classmethod
    def surviving(cls, table: Table, pk: str, number: int) -> Self | None:
        return table.surviving(cls, cls.at(pk, number))

    @classmethod
    def between(cls, table: Table, pk: str, oldest: int, newest: int, *, reverse: bool = False) -> Iterator[Self]:
        """Those numbers and all between, on every branch."""
        return table.query(cls, pk, "turn#", first=ordinal(oldest), last=ordinal(newest), reverse=reverse)

    @classmethod
    def since(cls, table: Table, pk: str, oldest: int) -> Iterator[Self]:
        return table.query(cls, pk, "turn#", first=ordinal(oldest))

    @staticmethod
    def stored(table: Table, pk: str, *, page_size: int | None = None) -> Iterator[Stored]:
        """Every turn, oldest first, with its body unread."""
        return table.stored(pk, "turn#", page_size=page_size)

    @staticmethod
    def stored_between(table: Table, pk: str, oldest: int, newest: int) -> Iterator[Stored]:
        return table.stored(pk, "turn#", first=ordinal(oldest), last=ordinal(newest))

    @staticmethod
    def any_in(table: Table, pk: str) -> bool:
        return any(table.keys(pk, "turn#"))

    def key(self) -> Key:
        return self.at(self.pk, self.number)

    @property
    def below(self) -> Branch:
        return Branch(turn=self.number, message_id=self.reply["messageId"])

    @property
    def beside(self) -> Branch:
        return Branch(turn=self.parent, message_id=self.request["parentMessageId"])

    @property
    def rolled_back(self) -> bool:
        return ROLLED_BACK in self.carried

    @property
    def onward(self) -> Branch:
        """Where the turn that follows this one goes."""
        return self.beside if self.rolled_back else self.below


class QueuedTurn(Row, tag="QueuedTurn"):
    """The receipt for a turn that waits in the lane. Its envelope is in its run's log.

    One that `follows` attaches below the newest reply under `parent`, and with `needs_clean` only if that reply
    finished well. Otherwise it attaches exactly below `parent`.
    """

    pk: str
    run_id: str
    position: int
    parent: Branch
    follows: bool = True
    needs_clean: bool = True
    status: Literal["queued", "admitted", "cancelled", "dead"] = "queued"
    failure: Failure | None = None
    created_at: int
    updated_at: int
    request: Json = {}

    @staticmethod
    def at(pk: str, run_id: str) -> Key:
        return Key(pk, f"queued#{run_id}")

    @classmethod
    def find(cls, table: Table, pk: str, run_id: str) -> Self | None:
        return table.get(cls, cls.at(pk, run_id))

    @classmethod
    def find_many(cls, table: Table, pk: str, run_ids: Iterable[str]) -> list[Self]:
        return table.get_many(cls, (cls.at(pk, run_id) for run_id in run_ids))

    @classmethod
    def all_in(cls, table: Table, pk: str) -> Iterator[Self]:
        return table.query(cls, pk, "queued#")

    @staticmethod
    def stored(table: Table, pk: str) -> Iterator[tuple[str, Stored]]:
        """Each receipt's run id, and the receipt with its body unread."""
        return ((receipt.key.sk.removeprefix("queued#"), receipt) for receipt in table.stored(pk, "queued#"))

    @staticmethod
    def run_ids(table: Table, pk: str) -> Iterator[str]:
        return ids_under(table, pk, "queued#")

    def key(self) -> Key:
        return self.at(self.pk, self.run_id)


class DeadTurn(Row, tag="DeadTurn"):
    """Lists a queued turn that could not start, until it is dismissed."""

    pk: str
    position: int
    run_id: str

    @staticmethod
    def of(receipt: QueuedTurn) -> "DeadTurn":
        return DeadTurn(pk=receipt.pk, position=receipt.position, run_id=receipt.run_id)

    @classmethod
    def newest(cls, table: Table, pk: str, count: int) -> list[Self]:
        return list(islice(table.query(cls, pk, "dead#", reverse=True, page_size=count), count))

    def key(self) -> Key:
        return Key(self.pk, f"dead#{ordinal(self.position)}")


class SteerReceipt(Row, tag="SteerReceipt"):
    """Leads a repeated steer to the run that took it, however long ago that ended."""

    pk: str
    steer_id: str
    run_id: str
    fingerprint: str

    @staticmethod
    def at(pk: str, steer_id: str) -> Key:
        return Key(pk, f"steer#{steer_id}")

    @classmethod
    def find(cls, table: Table, pk: str, steer_id: str) -> Self | None:
        return table.get(cls, cls.at(pk, steer_id))

    def key(self) -> Key:
        return self.at(self.pk, self.steer_id)


class ParkedSteer(Row, tag="ParkedSteer"):
    """A steer that its run never applied, kept until the client sends it as a turn or cancels it."""

    pk: str
    steer: Verbatim[PendingSteer]

    @staticmethod
    def at(pk: str, steer_id: str) -> Key:
        return Key(pk, f"parked#{steer_id}")

    @classmethod
    def find(cls, table: Table, pk: str, steer_id: str) -> Self | None:
        return table.get(cls, cls.at(pk, steer_id))

    @classmethod
    def all_in(cls, table: Table, pk: str) -> Iterator[Self]:
        return table.query(cls, pk, "parked#")

    def key(self) -> Key:
        return self.at(self.pk, self.steer["steerId"])


class Child(Row, tag="Child"):
    """Names a child thread in its parent's partition."""

    pk: str
    id: str

    @staticmethod
    def ids(table: Table, pk: str) -> Iterator[str]:
        return ids_under(table, pk, "child#")

    @classmethod
    def first_ids(cls, table: Table, pk: str, count: int) -> list[str]:
        return [child.id for child in islice(table.query(cls, pk, "child#", page_size=count), count)]

    def key(self) -> Key:
        return Key(self.pk, f"child#{self.id}")
