"""The body that starts a run, and what it asks of a user's graph or of a built-in agent."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field

from turnlane.access.callers import Caller
from turnlane.api.langgraph import messages
from turnlane.api.langgraph.wire import Body, Name, is_graph, unsupported
from turnlane.api.openai.content import paired
from turnlane.domain.base import Json
from turnlane.domain.errors import Forbidden, Invalid
from turnlane.domain.messages import Message
from turnlane.domain.run.envelope import TurnInput
from turnlane.domain.run.graph_request import Breakpoints, GraphRequest
from turnlane.domain.run.thread_turn import ThreadTurn
from turnlane.domain.run.work import CANCELLED
from turnlane.schemas.langgraph import Strategy
from turnlane.store.kinds.assistants import Assistant
from turnlane.wiring import Runtime

STREAM_MODES = ("values", "updates", "messages-tuple", "messages", "custom", "tasks")
END = "__end__"
TRACING = "Set LangSmith's environment variables for the worker."


class RunConfig(Body):
    configurable: Json = {}
    metadata: Json = {}
    tags: list[str] = []
    recursion_limit: int | None = Field(None, ge=1)


class Send(Body):
    passed_over = frozenset({"lg_name"})

    node: Name
    input: Any = None


class Command(Body):
    passed_over = frozenset({"lg_name", "lc_direct_tool_output"})

    resume: Any = None
    update: Any = None
    goto: Name | Send | list[Name | Send] = []

    @property
    def targets(self) -> list[str | Json]:
        named = self.goto if isinstance(self.goto, list) else [self.goto]
        return [each if isinstance(each, str) else each.model_dump() for each in named]


class Checkpoint(Body):
    passed_over = frozenset({"thread_id", "checkpoint_map"})
    refused: ClassVar = {"checkpoint_ns": "Read a subgraph's state through its parent's, with `subgraphs`."}

    checkpoint_id: Name | None = None


class FromCheckpoint(Body):
    checkpoint: Checkpoint | None = None
    checkpoint_id: Name | None = None

    @property
    def fork(self) -> str | None:
        return (self.checkpoint and self.checkpoint.checkpoint_id) or self.checkpoint_id


class RunSettings(Body):
    """What a run and a cron have in common. Every run is durable at each step, and every stream can be resumed."""

    passed_over = frozenset({"durability", "checkpoint_during", "stream_resumable"})
    refused: ClassVar = {
        "webhook": "Listen for the run's end on the outcome bus, or join it.",
        "after_seconds": "Send an event with `delaySeconds`.",
        "feedback_keys": TRACING,
        "langsmith_tracer": TRACING,
    }

    assistant_id: Name
    input: Any = None
    config: RunConfig = RunConfig()
    context: Json = {}
    metadata: Json = {}
    interrupt_before: Breakpoints | None = None
    interrupt_after: Breakpoints | None = None
    stream_mode: str | list[str] = "values"
    stream_subgraphs: bool = False
    multitask_strategy: Strategy = "enqueue"

    def request(self, assistant: Assistant) -> GraphRequest:
        """The run's own settings go over the assistant's."""
        saved, config = RunConfig.model_validate(assistant.current.config), self.config
        return GraphRequest(
            action="continue" if self.input is None else "input",
            assistant_id=assistant.id,
            input=self.input,
            interrupt_before=self.interrupt_before,
            interrupt_after=self.interrupt_after,
            context=assistant.current.context | self.context,
            configurable=saved.configurable | config.configurable,
            metadata=saved.metadata | config.metadata | self.metadata,
            tags=[*saved.tags, *config.tags],
            recursion_limit=config.recursion_limit or saved.recursion_limit,
            stream_modes=stream_modes(self.stream_mode) or ["values"],
            subgraphs=self.stream_subgraphs,
            echo={"multitask_strategy": self.multitask_strategy},
        )


class RunBody(RunSettings, FromCheckpoint):
    command: Command | None = None
    strict_resume: bool = False
    if_not_exists: Literal["create", "reject"] = "reject"
    on_disconnect: Literal["cancel", "continue"] = "continue"
    on_completion: Literal["delete", "keep"] = "delete"

    def request(self, assistant: Assistant) -> GraphRequest:
        in_config = self.config.configurable.get("checkpoint_id")
        request = super().request(assistant).but(checkpoint_id=self.fork or (str(in_config) if in_config else None))
        if not (command := self.command):
            return request
        if self.input:
            raise Invalid("INVALID_REQUEST", "Send `input` or `command`, not both.")
        return request.but(
            action="continue", input=None, resume=command.resume, update=command.update, goto=command.targets
        )


def stream_modes(named: str | list[str]) -> list[str]:
    modes = [mode for mode in dict.fromkeys([named] if isinstance(named, str) else named) if mode]
    if unknown := [mode for mode in modes if mode not in STREAM_MODES]:
        raise unsupported(f"The stream mode {unknown[0][:80]!r}", f"Choose from: {', '.join(STREAM_MODES)}.")
    return modes


def permitted(runtime: Runtime, caller: Caller, agent_id: str, request: GraphRequest) -> GraphRequest:
    """Refuses what the agent cannot do, and what only a backend may ask: to write the state or to choose a node.

    The rest depends on the graph, so the request is marked for its worker to judge.
    """
    steering = {
        "A state update": request.action == "update" or request.update is not None,
        "`command.goto`": bool(request.goto),
        "A breakpoint": request.interrupt_before is not None or request.interrupt_after is not None,
    }
    asked = [what for what in steering if steering[what]]
    if asked and not is_graph(runtime, agent_id):
        raise unsupported(f"{asked[0]} for a built-in agent", "It has no nodes or state of your own.")
    if asked and not caller.decider.holds_key and (asked, request.goto) != (["`command.goto`"], [END]):
        raise Forbidden("access_denied", f"{asked[0]} needs an API key, not a token.")
    return request.but(by_token=not caller.decider.holds_key)


def thread_turn(
    runtime: Runtime,
    caller: Caller,
    assistant: Assistant,
    request: GraphRequest,
    held: Sequence[Json] = (),
    unanswered: Sequence[Message] = (),
) -> ThreadTurn:
    """`held` are the messages that a built-in agent's thread has already, of which the last may be `unanswered`."""
    agent_id = assistant.current.agent_id
    if is_graph(runtime, agent_id):
        declared = runtime.config.agents[agent_id].variables
        variables = {name: value for name, value in request.context.items() if name in declared}
        payload = _for_graph(caller, request).but(variables=variables)
    else:
        new = [] if unanswered and request.input is None else _new_messages(caller, request.input, held)
        payload = _for_built_in([*unanswered, *new], request)
    strategy = request.echo.get("multitask_strategy", "reject")
    return ThreadTurn(assistant_id=assistant.id, agent_id=agent_id, payload=payload, strategy=strategy)


def _for_built_in(sent: list[Message], request: GraphRequest) -> TurnInput:
    """Its `variables` are the run's context."""
    last = next((message for message in reversed(sent) if message.role == "user"), None)
    return TurnInput(
        text=last.text if last else "",
        message_id=last.id if last else None,
        messages=sent,
        file_ids=[file_id for message in sent for file_id in message.file_ids],
        variables=request.context,
        graph=request.but(input=None, context={}),
    )


def _for_graph(caller: Caller, request: GraphRequest) -> TurnInput:
    given = request.input
    sent = messages.listed(given["messages"]) if isinstance(given, dict) and "messages" in given else []
    if sent and not caller.decider.holds_key:
        _require_human([each for each in sent if not messages.is_filler(each)])
        request = request.but(input=given | {"messages": [_from_token(each) for each in sent]})
    return TurnInput(text=messages.last_human_text(sent), graph=request)


def _from_token(message: Json) -> Json:
    """Only these keys are passed on, so that no other can say that the message is of another kind."""
    if messages.is_filler(message):
        return {"type": "tool", "content": CANCELLED.output} | {key: message.get(key) for key in ("id", "tool_call_id")}
    return {"type": "human"} | {key: message[key] for key in ("content", "id", "additional_kwargs") if key in message}


def _new_messages(caller: Caller, given: Any, held: Sequence[Json]) -> list[Message]:
    """A result that a client made up is left out, since a stopped run has closed its own calls."""
    if not isinstance(given, dict) or given.keys() != {"messages"}:
        raise Invalid("INVALID_REQUEST", "A built-in agent's `input` has `messages`, and nothing else.")
    known = {each["id"]: each["content"] for each in held}
    sent = [each for each in messages.listed(given["messages"]) if not messages.is_filler(each)]

    def is_saved(message: Json) -> bool:
        return isinstance(message.get("id"), str) and message["id"] in known

    if any(each.get("content") != known[each["id"]] for each in sent if is_saved(each)):
        raise Invalid("UNSUPPORTED_EDIT", "A saved message cannot be changed. Run from the checkpoint before it.")
    sent = [each for each in sent if not is_saved(each)]
    if not caller.decider.holds_key:
        _require_human(sent)
    new = paired(messages.parsed(sent))
    if not any(message.content or message.file_ids for message in new):
        raise Invalid("EMPTY_TEXT", "`input.messages` has nothing new to answer.")
    return new


def _require_human(sent: list[Json]) -> None:
    if any(each["role"] != "user" for each in sent):
        raise Forbidden("access_denied", "A token can send only human messages. Any other kind needs an API key.")
