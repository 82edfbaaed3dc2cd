"""What the Responses routes send: items, responses, and the events of their streams."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypeAliasType, TypedDict

from turnlane.schemas.errors import ErrorDetails
from turnlane.schemas.openai import FunctionArguments, ItemStatus, ListPage, ResponseStatus, ResponseUsage
from turnlane.schemas.replies import Attachment

# The items of a response


class UrlCitation(TypedDict):
    """A source of the text between the two indexes."""

    type: Literal["url_citation"]
    url: str
    title: str
    start_index: int
    end_index: int


class OutputText(TypedDict):
    """Text that an agent wrote. `logprobs` is empty."""

    type: Literal["output_text"]
    text: str
    annotations: list[UrlCitation]
    logprobs: list[Any]


class ReasoningText(TypedDict):
    """A model's reasoning. It is called a summary if the request asked for one."""

    type: Literal["reasoning_text", "summary_text"]
    text: str


class InputText(TypedDict):
    """Text that the client sent."""

    type: Literal["input_text"]
    text: str


class InputImage(TypedDict):
    """An image that the client sent."""

    type: Literal["input_image"]
    image_url: str
    detail: str


class InputFile(TypedDict):
    """A file that the client sent, with one of `file_id`, `file_url` and `file_data`."""

    type: Literal["input_file"]
    filename: NotRequired[str | None]
    file_id: NotRequired[str]
    file_url: NotRequired[str]
    file_data: NotRequired[str]


MessagePart = OutputText | InputText | InputImage | InputFile


class ItemHead(TypedDict):
    """A later request can refer to an output item by its `id`."""

    id: str
    status: ItemStatus


Phase = Literal["commentary", "final_answer"]


class ResponseMessage(ItemHead):
    """A message. One in a response's output is the assistant's, and holds only text."""

    type: Literal["message"]
    role: str
    content: list[MessagePart]
    phase: NotRequired[Phase | None]


class ResponseReasoning(ItemHead):
    """Reasoning or, with `encrypted_content`, one of the agent's own calls for the client to send back."""

    type: Literal["reasoning"]
    summary: list[ReasoningText]
    content: NotRequired[list[ReasoningText]]
    encrypted_content: NotRequired[str]


class FunctionCall(ItemHead, FunctionArguments):
    """A call to a tool."""

    type: Literal["function_call"]
    call_id: str


class FunctionCallOutput(ItemHead):
    """What a tool returned."""

    type: Literal["function_call_output"]
    call_id: str | None
    output: str


ResponseItem = ResponseMessage | ResponseReasoning | FunctionCall | FunctionCallOutput


# Pydantic loses the items' type in a subclass, and would name a plain alias after every member of the union.
InputItemList = TypeAliasType("InputItemList", ListPage[ResponseItem])


# Responses


class FunctionTool(TypedDict):
    """One of the client's tools."""

    type: Literal["function"]
    name: str
    description: str
    parameters: dict[str, Any]
    strict: bool | None


class ChosenFunction(TypedDict):
    """The tool that the model had to call."""

    type: Literal["function"]
    name: str


class TextFormat(TypedDict):
    """The form that was asked of the reply. Only `json_schema` has the other keys, and its schema is not repeated."""

    type: Literal["text", "json_object", "json_schema"]
    name: NotRequired[str]
    description: NotRequired[str | None]
    schema: NotRequired[None]
    strict: NotRequired[bool]


class TextSettings(TypedDict):
    """What was asked of the reply's text."""

    format: TextFormat
    verbosity: NotRequired[str | None]


class ReasoningSettings(TypedDict):
    """What was asked of the model's reasoning."""

    effort: str | None
    summary: str | None


class ResponseSettings(TypedDict):
    """The request's settings, or their defaults."""

    previous_response_id: str | None
    store: bool
    background: bool
    tool_choice: Literal["auto", "none", "required"] | ChosenFunction
    parallel_tool_calls: bool
    max_tool_calls: None
    max_output_tokens: int | None
    truncation: Literal["auto", "disabled"]
    text: TextSettings
    reasoning: ReasoningSettings | None
    temperature: float
    top_p: float
    presence_penalty: float
    frequency_penalty: float
    top_logprobs: int
    service_tier: Literal["default"]
    metadata: dict[str, str]
    user: str | None
    safety_identifier: str | None
    prompt_cache_key: str | None


class IncompleteDetails(TypedDict):
    """Why the reply was cut."""

    reason: Literal["max_output_tokens", "content_filter"]


class ResponseFailure(TypedDict):
    """OpenAI's codes here are a closed list, so the run's own is the `type`."""

    code: Literal["server_error"]
    type: str
    message: str


class ResponseObject(ResponseSettings):
    """A run as it stands. `id` is the run's, and `model` is the agent's id."""

    id: str
    object: Literal["response"]
    created_at: int
    completed_at: int | None
    status: ResponseStatus
    incomplete_details: IncompleteDetails | None
    error: ResponseFailure | None
    model: str
    instructions: str | None
    tools: list[FunctionTool]
    output: list[ResponseItem]
    usage: ResponseUsage | None


class ResponseDeleted(TypedDict):
    """The response's content has been erased."""

    id: str
    object: Literal["response"]
    deleted: Literal[True]


# The events of a response


class Sequenced(TypedDict):
    """Every stream of one response numbers its events alike, from 0."""

    sequence_number: int


class InItem(Sequenced):
    """The output item that an event is about."""

    item_id: str
    output_index: int


class InPart(InItem, total=False):
    """The part that an event is about. One of a summary has `summary_index`, and any other `content_index`."""

    content_index: int
    summary_index: int


Milestone = Literal[
    "response.created", "response.in_progress", "response.completed", "response.incomplete", "response.failed"
]
ItemChange = Literal["response.output_item.added", "response.output_item.done"]
PartChange = Literal[
    "response.content_part.added",
    "response.content_part.done",
    "response.reasoning_summary_part.added",
    "response.reasoning_summary_part.done",
]
TextAdded = Literal["response.output_text.delta", "response.reasoning.delta", "response.reasoning_summary_text.delta"]
TextEnded = Literal["response.output_text.done", "response.reasoning.done", "response.reasoning_summary_text.done"]


class MilestoneEvent(Sequenced):
    """The response has begun or ended. The stream's last event is followed by the data `[DONE]`."""

    type: Milestone
    response: ResponseObject


class ItemEvent(Sequenced):
    """An output item has begun or ended."""

    type: ItemChange
    output_index: int
    item: ResponseItem


class PartEvent(InPart):
    """An item's text has begun or ended."""

    type: PartChange
    part: OutputText | ReasoningText


class TextDeltaEvent(InPart):
    """More text or reasoning. Text has an empty `logprobs`."""

    type: TextAdded
    delta: str
    logprobs: NotRequired[list[Any] | None]


class TextDoneEvent(InPart):
    """All of an item's text or reasoning. Text has an empty `logprobs`."""

    type: TextEnded
    text: str
    logprobs: NotRequired[list[Any] | None]


class AnnotationEvent(InPart):
    """A source of an item's text."""

    type: Literal["response.output_text.annotation.added"]
    annotation_index: int
    annotation: UrlCitation


class ArgumentsDeltaEvent(InItem):
    """More of a call's arguments."""

    type: Literal["response.function_call_arguments.delta"]
    call_id: str
    delta: str


class ArgumentsDoneEvent(InItem, FunctionArguments):
    """A call is whole."""

    type: Literal["response.function_call_arguments.done"]
    call_id: str


class AttachmentEvent(Sequenced):
    """A tool has returned an attachment."""

    type: Literal["librechat:attachment"]
    attachment: Attachment


class ErrorEvent(Sequenced):
    """Why the stream ends without a reply. OpenAI's clients read the flat keys, and Open Responses' read `error`."""

    type: Literal["error"]
    code: str | None
    message: str
    param: None
    error: ErrorDetails


ResponseEvent = (
    MilestoneEvent
    | ItemEvent
    | PartEvent
    | TextDeltaEvent
    | TextDoneEvent
    | AnnotationEvent
    | ArgumentsDeltaEvent
    | ArgumentsDoneEvent
    | AttachmentEvent
    | ErrorEvent
)
