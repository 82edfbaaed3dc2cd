"""What a run is asked to do, and the plan derived from that. All of it is fixed before the agent starts."""

from typing import Literal

from turnlane.domain.base import Json, Model
from turnlane.domain.config import Agent
from turnlane.domain.identity import Principal
from turnlane.domain.messages import Message, ToolCall, ToolSpec
from turnlane.domain.run.graph_request import GraphRequest

NO_PARENT = "00000000-0000-0000-0000-000000000000"

Origin = Literal["user", "event", "schedule", "subagent", "completion", "title"]


class TurnInput(Model):
    """A request in terms that no protocol owns.

    `text` is the user's message. A protocol that sends whole `messages` puts them here, and they are what the model
    sees; when `standalone`, they replace the conversation's history, for this turn and those that follow it.
    A background tool's run calls no model, and makes `tool_call` if the `tool_terms` of its launch still hold.
    `page_context` is what a page tells the model of itself, for this run only.
    `variables` is what the caller says of the request, such as the page that it came from.
    A reply that continues another opens with that one's `kept_content` and `kept_attachments`.
    `graph_input` is other input for a user's graph or, as a state, the values that its channels should have.
    With `graph`, a user's graph is given only what that says. `echo` is for the protocol's own renderer.
    """

    text: str = ""
    messages: list[Message] = []
    standalone: bool = False
    message_id: str | None = None
    reply_id: str | None = None
    file_ids: list[str] = []
    quotes: list[str] = []
    manual_skills: list[str] = []
    timezone: str | None = None
    variables: Json = {}
    kept_content: list[Json] = []
    kept_attachments: list[Json] = []
    page_context: str = ""
    instructions: str = ""
    parameters: Json = {}
    client_tools: list[ToolSpec] = []
    tool_choice: str | Json | None = None
    response_format: Json | None = None
    graph_input: Json | None = None
    graph_input_is_state: bool = False
    graph_input_by_token: bool = False
    graph: GraphRequest | None = None
    event: Json | None = None
    tool_call: ToolCall | None = None
    tool_terms: str | None = None
    tool_approved_by: str | None = None
    echo: Json = {}

    def transcript(self) -> list[Message]:
        return self.messages or [user_message(self.text, self.quotes, self.file_ids)]

    def user_texts(self) -> list[str]:
        return [message.text for message in self.transcript() if message.role == "user"]

    def last_user_text(self) -> str:
        return next(reversed(self.user_texts()), "")


def user_message(text: str, quotes: list[str], file_ids: list[str]) -> Message:
    quoted = ["> " + quote.replace("\n", "\n> ") for quote in quotes]
    return Message(role="user", content="\n\n".join([*quoted, text]), file_ids=file_ids)


class Envelope(Model):
    """Made after authentication and before any initialisation. It holds no credential and no transport object.

    It is `unwatched` if whoever sent it is not waiting to see the reply being written.
    """

    version: Literal[1] = 1
    protocol: Literal["chat", "chat.completions", "responses", "langgraph", "ai-sdk", "ag-ui", "trigger", "internal"]
    request_id: str
    received_at: int
    principal: Principal
    payload: TurnInput
    unwatched: bool = False


class Selection(Model):
    """The agent and model, resolved once. An agent that is not in the config file travels whole, in `definition`.

    One from the file has a `snapshot` once a pause has pinned it.
    """

    agent_id: str
    name: str
    provider: str | None = None
    model: str | None = None
    definition: Agent | None = None
    snapshot: Agent | None = None


class ExpectedAction(Model):
    tool_name: str
    argument_subset: Json | None = None


class Binding(Model):
    id: str
    actor_id: str


class Plan(Model):
    """Where a turn sits and how it starts. Turns are numbered in their conversation, and 0 is the root.

    `parent` is its place in the message tree. `basis` is the turn whose context it continues: the parent, except for
    an actor's fork, which continues the actor's head. `root_id` is the conversation that its usage is billed to.
    `cause_id` names the delivery or task that hears of its outcome, and `hops` counts the wake-ups that led to it.
    `budget_id` names the run's cost cap that it shares, and `member_budget_id` that of the team member who launched it.
    """

    origin: Origin
    strategy: Literal["fresh", "history", "checkpoint"]
    conversation_id: str
    root_id: str
    turn: int
    parent: int
    basis: int
    parent_message_id: str
    message_id: str
    reply_id: str
    can_pause: bool = True
    expected_action: ExpectedAction | None = None
    binding: Binding | None = None
    cause_id: str | None = None
    budget_id: str | None = None
    member_budget_id: str | None = None
    depth: int = 0
    hops: int = 0
