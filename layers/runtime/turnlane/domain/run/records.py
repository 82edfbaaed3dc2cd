"""Everything that can happen to a run. Its log is a sequence of these, and all else about it is derived from them.

A `key` names a step the same way on every attempt, which is how a successor knows what has been done. A `scope` is the
key of the tool call that a foreground subagent works for; the run's own agents have the empty scope.
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeVar, cast

from pydantic import GetPydanticSchema

from turnlane.domain.base import Json, Model
from turnlane.domain.capabilities import Projection
from turnlane.domain.documents import mended, unstorable
from turnlane.domain.errors import CapabilityMissing, Unstorable
from turnlane.domain.messages import Message, Stop, Tokens, ToolCall, ToolResult, ToolSpec
from turnlane.domain.money import Rates, Usage
from turnlane.domain.run.elicitation import Inquiry
from turnlane.domain.run.envelope import Envelope, Plan, Selection
from turnlane.domain.run.graph_request import GraphRequest
from turnlane.domain.run.recipes import Recipe, Sent
from turnlane.schemas.actions import ActionPayload
from turnlane.schemas.frame_data import SubagentLabels
from turnlane.schemas.frames import Notice
from turnlane.schemas.replies import ConversationSummary, Decision
from turnlane.schemas.replies import Ending as Ending

# The JSON parser stops at 200, and a record is nested further inside its entry, its turn and its frames.
MAX_DEPTH = 150

_Shape = TypeVar("_Shape")
# A wire shape inside stored data. mypy checks whatever builds one, and it is then kept as the JSON object that it is:
# validation would drop or refuse the keys of another release.
Verbatim = Annotated[_Shape, GetPydanticSchema(lambda _, schema_of: schema_of(Json))]


class Record(Model):
    """One thing that happened to a run. Each kind has a case in `RunState.apply`, and its `tag` is stored format."""

    tag: ClassVar[str]
    kinds: ClassVar[dict[str, type["Record"]]] = {}

    def __init_subclass__(cls, *, tag: str, **options: Any) -> None:
        super().__init_subclass__(**options)
        assert tag not in Record.kinds, f"two kinds have the tag {tag}"
        cls.tag, Record.kinds[tag] = tag, cls

    def pack(self) -> tuple[str, Json]:
        """Refuses what the record could hold, but the turn and the frames that are made from it could not."""
        fields = mended(self).model_dump(mode="json", exclude_defaults=True)
        if flaw := unstorable(fields, MAX_DEPTH):
            raise Unstorable("unstorable_value", f"The run produced a value that {flaw}.")
        return self.tag, fields

    @staticmethod
    def unpack(kind: str, fields: Json) -> "Record":
        if kind not in Record.kinds:
            raise CapabilityMissing(f"the record {kind}")
        return Record.kinds[kind].model_validate(fields, extra="ignore")


# From acceptance to settlement


class Accepted(Record, tag="Accepted"):
    envelope: Envelope
    selection: Selection
    conversation_id: str
    created_at: int
    traceparent: str | None = None


class Admitted(Record, tag="Admitted"):
    plan: Plan


class Fenced(Record, tag="Fenced"):
    """A worker took the run. Whoever held it before can write no more.

    `driver` tells the execution that called the worker from any duplicate, which has the same number.
    """

    token: str
    execution: int
    deadline: int
    driver: str | None = None


class Yielded(Record, tag="Yielded"):
    """The worker stopped between two steps, ahead of its deadline."""


class Failure(Model):
    code: str
    message: str


class Ended(Record, tag="Ended"):
    """The one terminal write, for which completion, error and abort race. It also seals the run against steers."""

    status: Ending
    error: Failure | None = None


class Unsaved(Record, tag="Unsaved"):
    """The run had ended, but its turn could not be saved. It ends as this error instead, with an excerpt for a turn."""

    error: Failure


class Saved(Record, tag="Saved"):
    """The turn's messages and ledger entries were stored, in the same transaction."""


class Settled(Record, tag="Settled"):
    """The conversation was freed, in the same transaction. Nothing follows this record."""

    conversation: Verbatim[ConversationSummary]


# Model calls


class CallStarted(Record, tag="CallStarted"):
    """Stored before the provider is called. Only a `visible` call is shown, or the text of one that `shows_summary`.

    `reserved` credits, which cover `reserved_output` tokens, were taken from the balance of `payer` and from any cap.
    The call is `flexible` if the money at hand decided how many. A `structured` one replaces the text of earlier calls.
    """

    key: str
    agent_id: str
    model: str
    provider: str = ""
    context: str = "message"
    scope: str = ""
    visible: bool = True
    prompt_estimate: int = 0
    rates: Rates | None = None
    reserved: int = 0
    reserved_output: int | None = None
    flexible: bool = False
    structured: bool = False
    shows_summary: bool = False
    payer: Literal["nobody", "user", "tenant"] | None = None
    recipe: Recipe | None = None


class ReservationExtended(Record, tag="ReservationExtended"):
    """An open call that could be sent no limit outgrew its reservation, and took more. These are its new totals."""

    key: str
    reserved: int
    reserved_output: int


class Delta(Record, tag="Delta"):
    key: str
    text: str
    kind: Literal["text", "think"] = "text"


class ArgumentsDelta(Record, tag="ArgumentsDelta"):
    """More of the arguments of a tool call that the model is still writing. It is only shown, and never acted on."""

    key: str
    call_id: str
    name: str
    text: str


class Received(Record, tag="Received"):
    """How many characters of an open call's output have come that no delta holds. They count if it never finishes."""

    key: str
    unshown: int


class CallFinished(Record, tag="CallFinished"):
    """With `as_streamed`, the message's text is that of the call's deltas and is not stored again.

    With `withdrawn`, its text stays in the transcript but is no part of the reply.
    """

    key: str
    message: Message
    tokens: Tokens | None = None
    stop: Stop | Literal["preempted"] = "stop"
    as_streamed: bool = False
    withdrawn: bool = False
    sent: Sent | None = None


class CallFailed(Record, tag="CallFailed"):
    """A call that will be retried has its output `withdrawn`. One that was `refused` used no tokens."""

    key: str
    refused: bool = False
    withdrawn: bool = True
    tokens: Tokens | None = None
    sent: Sent | None = None


class Said(Record, tag="Said"):
    """A message that the runtime put in the transcript, such as an edge's prompt."""

    key: str
    message: Message
    keep: bool = False


class BudgetShared(Record, tag="BudgetShared"):
    """What was left of the run's cost cap, or that agent's, became a counter for its background subagents too."""

    agent_id: str = ""


class ReservationsReleased(Record, tag="ReservationsReleased"):
    """What the calls abandoned so far had reserved was given back, in the same transaction."""


class Replied(Record, tag="Replied"):
    """Part of the reply that no model call has shown, such as a message that a graph's own code wrote."""

    key: str
    agent_id: str
    message: Message
    stop: Stop = "stop"
    scope: str = ""


class Retracted(Record, tag="Retracted"):
    """A finished call's text leaves the reply and the transcript, as a graph did not keep it. Its tool calls stay."""

    key: str


# Tool calls


class ToolAsked(Record, tag="ToolAsked"):
    """A call that code asked for. A model's calls are in its message. `program` is the key of a `run_code` call."""

    key: str
    call: ToolCall
    program: str | None = None


class ProgramStarted(Record, tag="ProgramStarted"):
    """A `run_code` call began. Each time that its program runs, it has these tools, and this time on its clock."""

    key: str
    projection: Projection


class ToolStarted(Record, tag="ToolStarted"):
    """Stored before the tool is called. `edited` is the call as an approver changed it."""

    key: str
    edited: ToolCall | None = None


class ToolPutOff(Record, tag="ToolPutOff"):
    """The call's server wants a sign-in, or answers to the `inquiry`, and expects the call to be made again."""

    key: str
    inquiry: Inquiry | None = None


class ToolFinished(Record, tag="ToolFinished"):
    key: str
    result: ToolResult


class ConditionChecked(Record, tag="ConditionChecked"):
    """Whether the function `when`, of the tool's approval rule, said that this call needs approval."""

    key: str
    when: str
    holds: bool


class CallbackOpened(Record, tag="CallbackOpened"):
    """The call is about to be sent with a URL, at which its result can be posted until `expires_at`."""

    key: str
    secret_hash: str
    expires_at: int


class CallbackPromised(Record, tag="CallbackPromised"):
    """The tool said that the result comes later."""

    key: str


class CallbackTaken(Record, tag="CallbackTaken"):
    """The call's result, which follows, was posted. `fingerprint` tells a repeat of that from another answer."""

    key: str
    fingerprint: str


class SubagentStarted(Record, tag="SubagentStarted"):
    scope: str
    agent_id: str
    subagent_type: str
    kind: Literal["agent", "graph"] = "agent"


# Steering

Boundary = Literal["preempt", "tools", "end"]


class SteerQueued(Record, tag="SteerQueued"):
    """`boundary` is the earliest place at which the steer may join the run."""

    id: str
    text: str
    client_id: str | None = None
    file_ids: list[str] = []
    quotes: list[str] = []
    boundary: Boundary = "tools"


class SteerArmed(Record, tag="SteerArmed"):
    id: str


class SteerCancelled(Record, tag="SteerCancelled"):
    id: str


class SteersApplied(Record, tag="SteersApplied"):
    key: str
    ids: list[str]
    boundary: Boundary


# Pauses


class Review(Model):
    """The terms on which a call waits for approval. `target` is a hash of where it would go.

    A `second` review is of a call that someone approved already, under a rule that has changed since.
    """

    roles: list[str] = []
    requester_may_edit: bool = False
    second: bool = False
    target: str | None = None
    parameters: Json | None = None


class Pins(Model):
    """The agents and tools that a run keeps from this pause on, by id and by name."""

    agents: dict[str, Selection] = {}
    tools: dict[str, ToolSpec] = {}


class Paused(Record, tag="Paused"):
    """`subjects` maps each id that the payload asks about to the key of the step that waits for it.

    `reviews` are by key too, and include those of calls that a later pause will ask about. `parallel` has a
    graph's other interrupts, by id. With a `refusal`, it repeats the last pause, whose answer no longer counts.
    """

    action_id: str
    payload: Verbatim[ActionPayload]
    subjects: dict[str, str]
    expires_at: int
    roles: list[str] = []
    reviews: dict[str, Review] = {}
    pins: Pins | None = None
    parallel: dict[str, Verbatim[ActionPayload]] = {}
    refusal: Failure | None = None


class Verdict(Model):
    decision: Decision
    arguments: Json | None = None
    text: str = ""
    value: Any = None


class Resumed(Record, tag="Resumed"):
    """`by` is the user who decided, or None when the action expired. `role` is theirs, if they decided for another.

    `by_token` says that the requester decided, with a minted token or a JWT. `by_system` says that nobody had to,
    because what the run waited for has happened.
    """

    action_id: str
    verdicts: dict[str, Verdict]
    by: str | None = None
    role: str | None = None
    by_token: bool = False
    by_system: bool = False
    graph: GraphRequest | None = None

    @property
    def expired(self) -> bool:
        return self.by is None and not self.by_system


# Listeners


class Subscribed(Record, tag="Subscribed"):
    """With `activity`, which says whose it is, the connection hears a child's activity in place of its frames."""

    connection_id: str
    until: int
    cancel_on_disconnect: bool = False
    activity: Verbatim[SubagentLabels] | None = None


class Unsubscribed(Record, tag="Unsubscribed"):
    connection_id: str


class Watched(Record, tag="Watched"):
    """A request began to stream a run that was started `unwatched`."""


# In place of earlier records


class StreamCounts(Model):
    """How many of each a run's stream has had. `shown` is the bytes of tools' outputs that it has shown whole."""

    frames: int = 0
    steps: int = 0
    parts: int = 0
    subagents: int = 0
    citations: int = 0
    shown: int = 0


class Subtotal(Record, tag="Subtotal"):
    """What the entries before one add up to, as far as later frames and the run's status need it. It has no message.

    It is stored beside that entry's records, and folded only by a reader who has skipped those entries.
    """

    stream: StreamCounts
    usage: Usage
    steers: int = 0
    subscribers: list[Subscribed] = []
    watched: bool = False


class NeedsWholeLog(LookupError):
    """A record's effect depends on others, for which a subtotal stands."""


# Whatever else the engine keeps


class Announced(Record, tag="Announced"):
    """A frame that changes nothing in the reply's content, such as `title` or `on_context_usage`."""

    event: str
    data: Verbatim[Mapping[str, object]]
    scope: str = ""

    @classmethod
    def of(cls, notice: Notice) -> "Announced":
        return cls(event=notice["event"], data=notice["data"])

    @property
    def notice(self) -> Notice:
        return cast(Notice, {"event": self.event, "data": self.data})


class Carried(Record, tag="Carried"):
    """A value that is saved with the turn for later turns to read, such as a summary. The last one of a name wins."""

    name: str
    value: Any


class StoreWritten(Record, tag="StoreWritten"):
    """A graph changed its Store, in the same transaction. That puts the change under the worker's fence."""


class Checkpointed(Record, tag="Checkpointed"):
    """One operation of the LangGraph checkpointer."""

    operation: Json
