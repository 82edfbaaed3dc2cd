"""A conversation's turns as a page knows them, whether they are saved or still going.

When a run hands calls to the page, their results start another turn, which the page shows as more of the same reply.
The turns of one such chain have reply ids `ID`, `ID~a`, `ID~b`, and a part of one has the id `REPLY_ID:INDEX`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from turnlane.api.front_ends.parts import Part, Steps, parts_of, results_in
from turnlane.conversations.tree import turns_back
from turnlane.domain.messages import Message
from turnlane.domain.run.state import RunState
from turnlane.runs.log import RunLog
from turnlane.schemas import replies
from turnlane.store.kinds.conversations import Conversation, Turn
from turnlane.wiring import Runtime

CONTINUED = "~"
# A page of history ends with the first whole reply that takes it past this many characters.
PAGE_CHARACTERS = 4 * 2**20


def chain_of(message_id: str) -> str:
    """The id that a reply has on the page, from that of any of its turns or parts."""
    return re.split("[~:]", message_id, maxsplit=1)[0]


def parts_so_far(state: RunState, steps: Steps) -> list[Part]:
    """A call that its model did not finish is never the page's to make."""
    payload, calls = state.envelope.payload, state.work.calls.values()
    offered, content = {spec.name for spec in payload.client_tools}, state.stream.reply.slots
    cut = {tool.call.id for call in calls if call.cut for tool in call.tools}
    asked = (part["tool_call"] for part in content if part["type"] == "tool_call")
    for_page = {call["id"] for call in asked if call["name"] in offered and "output" not in call} - cut
    said = (call.message for call in calls if call.message)
    return parts_of(reply_id_of(state), content, state.stream.attachments, said, for_page, steps)


def citations_of(state: RunState) -> list[replies.Citation]:
    """A page is given them only at the end."""
    return [*state.stream.citations.values()] if state.settled else []


def reply_id_of(state: RunState) -> str:
    """A turn that a page sent has one even while it is queued."""
    return state.envelope.payload.reply_id or state.plan.reply_id


@dataclass(frozen=True)
class Exchange:
    """One turn. `sent` is what its request brought: any results of the page's calls, and then any user's message."""

    number: int
    parent: int
    run_id: str
    request: replies.RequestMessage
    reply_id: str
    sent: list[Message]
    source: Turn | RunState

    @classmethod
    def saved(cls, turn: Turn) -> "Exchange":
        messages, continues = turn.messages, CONTINUED in turn.reply["messageId"]
        end = next((at for at, each in enumerate(messages) if each.role in ("user", "assistant")), len(messages))
        sent = messages[: end if continues else end + 1]
        return cls(turn.number, turn.parent, turn.run_id, turn.request, turn.reply["messageId"], sent, turn)

    @classmethod
    def going(cls, state: RunState) -> "Exchange":
        plan, sent = state.plan, state.envelope.payload.transcript()
        return cls(plan.turn, plan.parent, state.id, state.request_message(), plan.reply_id, sent, state)

    @property
    def continues(self) -> bool:
        return CONTINUED in self.reply_id

    @property
    def question(self) -> Message:
        asked = (message for message in self.sent if message.role == "user")
        return next(asked, Message(role="user"))

    @cached_property
    def parts(self) -> list[Part]:
        if isinstance(turn := self.source, RunState):
            return parts_so_far(turn, Steps().read(turn.frames))
        content = turn.reply["content"]
        calls = (part["tool_call"] for part in content if part["type"] == "tool_call")
        for_page = {call["id"] for call in calls if "output" not in call}
        return parts_of(self.reply_id, content, turn.reply.get("attachments") or [], turn.messages, for_page, Steps())

    @property
    def citations(self) -> list[replies.Citation]:
        if isinstance(turn := self.source, RunState):
            return citations_of(turn)
        return turn.reply.get("citations") or []

    @property
    def owed(self) -> list[str]:
        """The calls that the turn ended by handing to the page."""
        over = isinstance(self.source, Turn) or self.source.ended
        return [part.call_id for part in self.parts if part.for_page] if over else []


class Exchanges:
    """A conversation's turns on every branch, newest first. Each is read once, and only when it is needed.

    With `up_to`, there are only the saved turns of that number and below.
    """

    def __init__(self, runtime: Runtime, conversation: Conversation | None, up_to: int | None = None) -> None:
        holder = conversation.holder if conversation and up_to is None else None
        self.active = RunLog.open(runtime, holder) if holder else None
        self._read = [Exchange.going(self.active.state)] if self.active else []
        last = min(conversation.turns - len(self._read), up_to or conversation.turns) if conversation else 0
        self._unread = turns_back(runtime, conversation.pk if conversation else "", last)

    def __iter__(self) -> Iterator[Exchange]:
        position = 0
        while True:
            if position == len(self._read):
                if (turn := next(self._unread, None)) is None:
                    return
                self._read.append(Exchange.saved(turn))
            yield self._read[position]
            position += 1

    def branch(self, number: int | None = None) -> Iterator[Exchange]:
        """From that turn, or the newest, back to the root."""
        for exchange in self if number != 0 else ():
            if number in (None, exchange.number):
                yield exchange
                if not (number := exchange.parent):
                    return

    def chain(self, number: int | None = None) -> list[Exchange]:
        """The turns of one reply, oldest first, up to that one."""
        return next(self.replies(number), [])

    def replies(self, number: int | None = None) -> Iterator[list[Exchange]]:
        """The branch as chains, the newest chain first."""
        chain: list[Exchange] = []
        for exchange in self.branch(number):
            chain.insert(0, exchange)
            if not exchange.continues:
                yield chain
                chain = []

    def last_of(self, message_id: str) -> Exchange | None:
        """The newest turn of the reply that a message of the page's belongs to."""
        return next((each for each in self if chain_of(each.reply_id) == chain_of(message_id)), None)

    def asked(self, message_id: str) -> Exchange | None:
        """The newest turn that answers this message of the user's."""
        return next((each for each in self if each.request["messageId"] == message_id), None)

    def latest_among(self, message_ids: Sequence[str]) -> Exchange | None:
        """The turn that has the last of these messages to be stored. A page may also hold some that never were."""
        requests = {message_id: at for at, message_id in enumerate(message_ids)}
        replies = {chain_of(message_id): at for at, message_id in enumerate(message_ids)}
        found, furthest = None, -1
        for exchange in self if message_ids else ():
            at = max(requests.get(exchange.request["messageId"], -1), replies.get(chain_of(exchange.reply_id), -1))
            if at > furthest:
                found, furthest = exchange, at
            if furthest == len(message_ids) - 1:
                break
        return found

    def page(self, limit: int) -> list["Shown"]:
        """The last `limit` replies of the branch, oldest first, or fewer if they are very long."""
        chains: list[list[Exchange]] = []
        room = PAGE_CHARACTERS
        for chain in self.replies():
            chains.insert(0, chain)
            room -= sum(map(_size, chain))
            if len(chains) == limit or room < 0:
                break
        turns = [exchange for chain in chains for exchange in chain]
        parts = iter(answered(turns))
        return [Shown(chain, [part for _ in chain for part in next(parts)]) for chain in chains]


@dataclass(frozen=True)
class Shown:
    """A user's message, which is in the `first` turn, and the whole reply to it."""

    turns: list[Exchange]
    parts: list[Part]

    @property
    def first(self) -> Exchange:
        return self.turns[0]


def answered(turns: Sequence[Exchange]) -> list[list[Part]]:
    """The parts of each of a branch's turns, in which the page's calls have the results that the next turn brought."""
    results = [*(results_in(turn.sent) for turn in turns[1:]), {}]
    return [
        [replace(part, for_page=False, result=given[part.call_id]) if part.call_id in given else part for part in own]
        for own, given in zip((turn.parts for turn in turns), results, strict=False)
    ]


def _size(exchange: Exchange) -> int:
    replied = sum(len(part.text) + len(part.result.output if part.result else "") for part in exchange.parts)
    return len(str(exchange.question.content)) + replied
