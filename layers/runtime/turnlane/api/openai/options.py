"""The parameters that both protocols have, and the request for a run that they add up to."""

import uuid
from collections import Counter
from itertools import takewhile
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, StrictBool, model_validator

from turnlane.access.agents import definition_of, require_skills, select_agent, variables_for
from turnlane.access.callers import Caller
from turnlane.api.openai.content import Fields, invalid
from turnlane.conversations.files import attachable
from turnlane.domain.base import MINUTE, Json, digest, present, random_id
from turnlane.domain.config import Agent, Name
from turnlane.domain.documents import schema_fault
from turnlane.domain.errors import Forbidden, Invalid
from turnlane.domain.fingerprints import MARK, fingerprint
from turnlane.domain.messages import ToolSpec
from turnlane.domain.run.envelope import Envelope, TurnInput
from turnlane.domain.spelling import refuse_unknown_fields
from turnlane.domain.times import zone
from turnlane.runs.admission import RunRequest
from turnlane.runs.turns import Identity, Submission, run_id_for
from turnlane.store.kinds.runs import Erasure
from turnlane.wiring import Runtime

# Longer than any request, and time enough to retry one that has an idempotency key.
UNSTORED_LIFETIME = 20 * MINUTE

Label = Annotated[str, Field(max_length=512)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Tokens = Annotated[int, Field(ge=1, le=2**31)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Verbosity = Literal["low", "medium", "high"]


class Strict(Fields):
    """A field that is not declared cannot be honoured, so it is refused."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _as_declared(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            refuse_unknown_fields(cls, present(**fields))
        return fields


class Nestable(Strict):
    """Chat Completions nests under the type's name what Responses puts beside the type. Either is understood."""

    @model_validator(mode="before")
    @classmethod
    def _flattened(cls, fields: Any) -> Any:
        match fields:
            case {"type": str(kind)} if isinstance(fields.get(kind), dict):
                return present(**fields | {kind: None}) | present(**fields[kind])
        return fields


class Function(Nestable):
    type: Literal["function"]
    name: Name
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None

    def spec(self) -> ToolSpec:
        schema = {"type": "object", "properties": {}} | (self.parameters or {})
        return ToolSpec(**self.model_dump(exclude={"type", "parameters"}, exclude_none=True), parameters=schema)


class NamedFunction(Nestable):
    type: Literal["function"]
    name: Name


class Format(Nestable):
    type: Literal["text", "json_object", "json_schema"] = "text"
    name: Name = "reply"
    description: str | None = None
    json_schema: Json | None = Field(None, alias="schema")
    strict: bool | None = None

    def nested(self) -> Json | None:
        """As in Chat Completions, which is how a turn spells it."""
        if self.type != "json_schema":
            if self.json_schema:
                raise invalid(f"A `schema` needs the format `json_schema`, not `{self.type}`.")
            return None if self.type == "text" else {"type": self.type}
        if self.json_schema is None:
            raise invalid("A `json_schema` format needs a `schema`.")
        if fault := schema_fault(self.json_schema):
            raise invalid(f"The format's `schema` is not valid JSON Schema ({fault}).")
        return {"type": self.type, self.type: self.model_dump(exclude={"type"}, exclude_none=True, by_alias=True)}


class StreamOptions(Strict):
    include_usage: bool = True
    include_obfuscation: Literal[False] = False


class Options(Strict):
    """A parameter that has only one possible value here is declared because stock clients send that value."""

    protocol: ClassVar[Literal["chat.completions", "responses"]]
    id_prefix: ClassVar[str]
    # The fields that release 0.1 did not read, and so left out of its fingerprints.
    newer_fields: ClassVar[dict[str, Any]] = {}

    model: str = ""
    stream: StrictBool = False
    stream_options: StreamOptions | None = None
    store: StrictBool = True
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    tools: Annotated[list[Function], Field(max_length=128)] | None = None
    tool_choice: Literal["auto", "none", "required"] | NamedFunction = "auto"
    parallel_tool_calls: bool = True
    top_logprobs: Literal[0] = 0
    service_tier: Literal["auto", "default"] = "default"
    metadata: Annotated[dict[Label, Label], Field(max_length=16)] = {}
    user: Label | None = None
    safety_identifier: Label | None = None
    prompt_cache_key: Label | None = None
    timezone: Label | None = None
    variables: Json = {}
    manual_skills: list[Label] = Field([], alias="manualSkills")

    def turn(self, output: Format | None, parameters: Json, **fields: Any) -> TurnInput:
        """A penalty of 0 is sent as None, which unsets the agent's own and suits providers that have no such thing.

        So is `parallel_tool_calls: true`.
        """
        penalties = present(presence_penalty=self.presence_penalty, frequency_penalty=self.frequency_penalty)
        shared = present(temperature=self.temperature, top_p=self.top_p)
        shared |= {name: penalty or None for name, penalty in penalties.items()}
        if "parallel_tool_calls" in self.model_fields_set:
            shared["parallel_tool_calls"] = None if self.parallel_tool_calls else False
        choice = self.tool_choice
        named = {"type": "function", "function": {"name": choice.name}} if isinstance(choice, NamedFunction) else choice
        return TurnInput(
            parameters=shared | present(**parameters),
            client_tools=[tool.spec() for tool in self.tools or ()],
            tool_choice=None if choice == "auto" else named,
            response_format=output.nested() if output else None,
            timezone=zone(self.timezone),
            variables=self.variables,
            manual_skills=self.manual_skills,
            **fields,
        )


def identity_of(caller: Caller, options: Options, key: str | None) -> Identity:
    """A retry may switch between streaming and not, and is still the same request. With no key, nothing is hashed."""
    delivery = {"stream", "stream_options"}
    unread = dict.fromkeys([*delivery, "variables"], True)
    return Identity(
        run_id_for(options.id_prefix, caller.principal, key),
        key,
        fingerprint(options, without=delivery) if key else MARK,
        lambda run: digest(options.model_dump(exclude=unread | options.newer_fields))[:32],
    )


def run_request(
    runtime: Runtime, caller: Caller, identity: Identity, options: Options, payload: TurnInput
) -> RunRequest:
    if not options.model:
        raise Invalid("missing_model", "`model` must name an agent. /api/agents/v1/models lists them.")
    selection = select_agent(runtime, caller.principal, options.model)
    agent = definition_of(runtime, selection)
    if len(payload.messages) > (limit := runtime.config.limits.messages):
        raise invalid(f"A request can have {limit:,} messages.")
    if caller.key_id is None and (payload.instructions or any(each.role == "system" for each in payload.messages)):
        raise Forbidden("access_denied", "System messages and instructions need an API key, not a token.")
    _check_tools(agent, options)
    require_skills(runtime, selection, payload.manual_skills)
    payload = payload.but(variables=variables_for(runtime, selection, payload.variables))
    last = payload.messages[-1]
    payload = payload.but(text=last.text if last.role == "user" else "", file_ids=_new_files(runtime, caller, payload))
    envelope = Envelope(
        protocol=options.protocol,
        request_id=identity.key or random_id(),
        received_at=runtime.clock.now(),
        principal=caller.principal,
        payload=_for_graph(payload) if agent.graph else _for_loop(payload),
        unwatched=not options.stream,
    )
    return identity.request(envelope, selection)


def submission_of(runtime: Runtime, request: RunRequest, *, store: bool) -> Submission:
    """Into a conversation of its own, which a retry names too. An unstored run is accepted with its erasure."""
    conversation_id = str(uuid.UUID(digest(request.run_id)[:32], version=4))
    erasure = Erasure(run_id=request.run_id, due_at=runtime.clock.now() + UNSTORED_LIFETIME)
    return Submission(
        request,
        conversation_id,
        create=True,
        listed=False,
        temporary=not store,
        check=lambda _: [] if store else [erasure],
    )


def _new_files(runtime: Runtime, caller: Caller, payload: TurnInput) -> list[str]:
    """The uploads attached since the last reply, checked as a chat message's are."""
    recent = takewhile(lambda message: message.role != "assistant", reversed(payload.messages))
    named = [file_id for message in recent if message.role == "user" for file_id in message.file_ids]
    return attachable(runtime, caller.principal, named)


def _check_tools(agent: Agent, options: Options) -> None:
    """The worker checks again, against tools whose names only it knows."""
    names = Counter(tool.name for tool in options.tools or ())
    for name, count in names.items():
        if count > 1:
            raise invalid(f"`tools` has two functions named {name!r}.")
        if name in agent.tools or agent.may_get_by_mcp(name):
            raise Invalid("tool_name_conflict", f"The agent has its own tool named {name!r}. Rename yours.")
    if isinstance(choice := options.tool_choice, NamedFunction):
        if choice.name not in {*names, *agent.tools} and not agent.may_get_by_mcp(choice.name):
            raise invalid(f"`tool_choice` names {choice.name!r}, which is neither in `tools` nor the agent's.")
    elif choice == "required" and not (names or agent.tools or agent.mcp_servers):
        raise invalid("`tool_choice` is `required`, but neither the request nor the agent has a tool.")


def _for_loop(payload: TurnInput) -> TurnInput:
    """A whole history's opening system messages are instructions, which are never pruned or summarised."""
    if payload.instructions or not payload.standalone:
        return payload
    opening = list(takewhile(lambda message: message.role == "system", payload.messages[:-1]))
    instructions = "\n\n".join(message.text for message in opening)
    return payload.but(instructions=instructions, messages=payload.messages[len(opening) :])


def _for_graph(payload: TurnInput) -> TurnInput:
    """A user's own graph calls its models as it likes, so nothing about those calls can be promised."""
    settings = {
        "instructions": payload.instructions,
        "tools": payload.client_tools,
        "tool_choice": payload.tool_choice,
        "an output format": payload.response_format,
    }
    asked = [*(name for name, value in settings.items() if value), *present(**payload.parameters)]
    if asked:
        raise invalid(f"This agent is a custom graph, which takes only messages. Leave out: {', '.join(asked)}.")
    return payload
