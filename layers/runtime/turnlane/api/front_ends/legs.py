"""What a page's request asks for, and the stretch of a run that answers it.

A page resends its whole history. That is only its claim, so all that is taken from it is the place in the stored tree,
the user's newest message, replies to a pause, and results of calls that were handed to the page. Whatever was taken
before is a replay.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from fastapi import Request

from turnlane.access.agents import definition_of, select_agent
from turnlane.access.callers import Caller
from turnlane.access.once import Once
from turnlane.api.front_ends.asks import Given, answer_from, gives_up, replies_to
from turnlane.api.front_ends.exchanges import CONTINUED, Exchange, Exchanges, chain_of
from turnlane.api.http.streams import require_permit
from turnlane.conversations.tree import find_conversation
from turnlane.domain.base import digest, present
from turnlane.domain.config import MCP_INFIX, Config
from turnlane.domain.errors import Conflict, Invalid, NotFound
from turnlane.domain.fingerprints import MARK
from turnlane.domain.messages import Message, ToolSpec
from turnlane.domain.run.envelope import TurnInput
from turnlane.domain.run.state import Pause
from turnlane.runs import control, pauses, turns
from turnlane.runs.log import RunLog
from turnlane.wiring import Runtime

OnBusy = Literal["refuse", "queue", "replace"]


@dataclass(frozen=True)
class Leg:
    """A run from its start, or from the pause that it is `after`, to its next pause or its end."""

    log: RunLog
    replayed: bool = True
    after: Pause | None = None


@dataclass(frozen=True)
class Said:
    """A user's message, with the ids of the messages `before` it on the page.

    `results` are those that the page holds for the reply just before it.
    """

    id: str
    text: str
    message: Message
    before: Sequence[str] = ()
    results: Mapping[str, Message] = field(default_factory=dict)


@dataclass
class Chat:
    """One request to a chat of the caller's. `settings` gives what any turn that it starts has beside its messages."""

    runtime: Runtime
    caller: Caller
    request: Request
    protocol: Literal["ai-sdk", "ag-ui"]
    agent_id: str
    id: str
    on_busy: OnBusy = "refuse"
    settings: Callable[[], TurnInput] = TurnInput

    def __post_init__(self) -> None:
        self.agent = definition_of(self.runtime, select_agent(self.runtime, self.caller.principal, self.agent_id))
        self.conversation = find_conversation(self.runtime, self.caller.principal, self.id)
        self._exchanges: Exchanges | None = None

    @property
    def exchanges(self) -> Exchanges:
        """On Python 3.11, `cached_property` would make every request in the process wait for this one's reads."""
        if self._exchanges is None:
            self._exchanges = Exchanges(self.runtime, self.conversation)
        return self._exchanges

    def open(self, run_id: str) -> RunLog:
        if (active := self.exchanges.active) and active.state.id == run_id:
            return active
        log = RunLog.open(self.runtime, run_id, self.caller.principal)
        if log.run.conversation_id != self.id:
            raise NotFound("RUN_NOT_FOUND", "This chat has no such run.")
        return log

    def latest(self) -> RunLog | None:
        return self.open(self.conversation.last_run_id) if self.conversation and self.conversation.last_run_id else None

    def say(self, said: Said, *, replaces: str | None = None, request_id: str | None = None) -> Leg:
        """Start the message's turn. The same content again, with the same id or `request_id`, is a replay."""
        content = said.message.model_dump(mode="json", exclude_defaults=True)
        once = Once(self.runtime, self.caller.principal, f"{self.protocol}/{self.id}", request_id, content, "runId")
        if self.conversation and (made := once.made()):
            return Leg(self.open(made))

        def payload() -> tuple[TurnInput, str | None]:
            parent_id = self._parent_of(said)
            above = self.exchanges.last_of(parent_id) if parent_id and said.results else None
            results = [said.results[call] for call in above.owed if call in said.results] if above else []
            return self._payload(said.id, said.text, [*results, said.message]), parent_id

        return self._send((said.id, content, replaces), payload, once=once)

    def edit(self, said: Said) -> Leg:
        """Only the message's newest wording is replayed, so an edit back to an earlier one gets a turn of its own."""
        current = self.exchanges.asked(said.id)
        if current and current.question == said.message:
            return Leg(self.open(current.run_id))
        return self.say(said, replaces=current.run_id if current else None)

    def say_again(self, message_id: str, *, nonce: str | None = None) -> Leg | None:
        """Answer the message again, if it is stored. While its reply is going, this is taken for a retry."""
        if (first := self.exchanges.asked(message_id)) is None:
            return None
        active, last = self.exchanges.active, self.exchanges.last_of(first.reply_id)
        if active and last and last.run_id == active.state.id and not active.state.ended and self.on_busy != "replace":
            return Leg(active)
        payload = self._payload(message_id, first.request["text"], first.sent)
        key = (message_id, "again", nonce or first.run_id)
        return self._send(key, lambda: (payload, first.request["parentMessageId"]))

    def hand_back(self, message_id: str, results: Mapping[str, Message]) -> Leg | None:
        """Go on with a reply, if any of the results is for a call that it left to the page. The first results stand."""
        last = self.exchanges.last_of(message_id) if results else None
        chain = self.exchanges.chain(last.number) if last else []
        above = next((each for each in reversed(chain) if results.keys() & each.owed), None)
        return self._send((above.reply_id,), lambda: self._results(above, results), above.reply_id) if above else None

    def reply(self, log: RunLog, given: Mapping[str, Given]) -> Leg | None:
        """Answer the run's pause that these replies are for. If that is over, they change nothing."""
        pause = next((each for each in reversed(log.state.pauses) if replies_to(each.request, given)), None)
        if pause is None:
            return None
        if pause is not log.state.pause:
            return Leg(log, after=pause)
        replies = replies_to(pause.request, given)
        require_permit(self.request, self.caller)
        if pause.request.expires_at <= self.runtime.clock.now():
            pauses.expire(log)
        elif gives_up(replies):
            control.abort(log)
        elif answer := answer_from(replies):
            # Another tab, or an approver, may have been first.
            with suppress(Conflict):
                pauses.resume(log, self.caller.decider, pause.request.action_id, answer)
        return Leg(log, replayed=False, after=pause)

    def _parent_of(self, said: Said) -> str | None:
        """With no stored message before it, it is an edit if its id is stored, and else follows the newest reply."""
        if self.conversation is None:
            return None
        newest = self.conversation.newest.message_id
        if said.before and chain_of(said.before[-1]) == chain_of(newest) and not self.conversation.holder:
            return newest
        if above := self.exchanges.latest_among(said.before):
            return (self.exchanges.last_of(above.reply_id) or above).reply_id
        edited = self.exchanges.asked(said.id)
        return edited.request["parentMessageId"] if edited else None

    def _results(self, above: Exchange, results: Mapping[str, Message]) -> tuple[TurnInput, str]:
        if missing := [call for call in above.owed if call not in results]:
            raise Invalid("INVALID_REQUEST", f"The tool call {missing[0]!r} has no result. Send all of them together.")
        payload = self._payload(None, "", [results[call] for call in above.owed])
        variables = payload.variables or self.open(above.run_id).state.envelope.payload.variables
        return payload.but(variables=variables), above.reply_id

    def _payload(self, message_id: str | None, text: str, messages: list[Message]) -> TurnInput:
        settings, tools = self.settings(), self.runtime.config.tools
        declared = [
            ToolSpec(name=name, description=tool.description, **present(parameters=tool.parameters))
            for name in dict.fromkeys(self.agent.tools)
            if (tool := tools.get(name)) and tool.type == "client"
        ]
        names = {spec.name for spec in declared}
        for spec in settings.client_tools:
            _refuse_servers_name(self.runtime.config, spec.name)
        return settings.but(
            text=text,
            message_id=message_id,
            messages=messages,
            file_ids=[file_id for message in messages for file_id in message.file_ids],
            client_tools=[*declared, *(spec for spec in settings.client_tools if spec.name not in names)],
        )

    def _send(
        self,
        key: object,
        place: Callable[[], tuple[TurnInput, str | None]],
        continues: str = "",
        once: Once | None = None,
    ) -> Leg:
        """`key` is all that tells this turn from another, so a repeat never conflicts with the first."""
        name = digest(self.protocol, self.id, key)
        run_id = turns.run_id_for("run_", self.caller.principal, name)
        reply_id = f"{chain_of(continues)}{CONTINUED}{run_id[-12:]}" if continues else f"msg_{run_id[-24:]}"

        def turn() -> turns.UserTurn:
            payload, parent_id = place()
            require_permit(self.request, self.caller)
            # A run that has ended holds its conversation for a moment more, which is no reason to refuse.
            ending = self.conversation and (active := self.exchanges.active) and active.state.ended
            return turns.UserTurn(
                self.protocol,
                payload.but(reply_id=reply_id),
                self.id,
                create=self.conversation is None,
                agent_id=self.agent_id,
                parent_id=parent_id,
                on_busy="queue" if ending else self.on_busy,
                receipt={"text": payload.text},
                alongside=lambda conversation: [*once.record(run_id)] if once else [],
            )

        submitted = turns.send(self.runtime, self.caller, turns.Identity(run_id, name, MARK), turn)
        log = RunLog.open(self.runtime, run_id) if submitted.replayed else RunLog(self.runtime, run_id)
        return Leg(log, submitted.replayed)


def _refuse_servers_name(config: Config, name: str) -> None:
    """Even if this agent lacks the tool: one that has it may read the history, and would trust the page's result."""
    configured = name in config.tools and config.tools[name].type != "client"
    if configured or (config.mcp_servers and MCP_INFIX in name):
        raise Invalid("tool_name_conflict", f"The name {name!r} is for a tool on the server. Rename yours.")
