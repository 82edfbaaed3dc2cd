"""The transcript as models see it, and why a model stopped writing, whichever provider they come from."""

import json
from dataclasses import dataclass
from typing import Literal

from pydantic import ConfigDict

from turnlane.domain.base import Json, Model
from turnlane.domain.citations import Source
from turnlane.domain.errors import RunFailure
from turnlane.domain.files import ARTIFACT_ID, IMAGES
from turnlane.schemas.replies import FinishReason, StepStatus, ToolStatus

SUCCESSES: tuple[ToolStatus, ...] = ("ok", "responded", "launched")
Stop = Literal["stop", "length", "filtered"]
# One list serves every wire format, because gateways pass on the words of the provider behind them.
_REASONS: dict[Stop, str] = {
    "stop": """stop end_turn stop_sequence tool_calls tool_call tool_use function_call
        complete completed eos eos_token normal""",
    "length": """length max_tokens max_output_tokens max_length model_length token_limit
        model_context_window_exceeded""",
    "filtered": """content_filter content_filtered refusal guardrail_intervened
        safety image_safety recitation blocklist prohibited_content spii sensitive error_toxic""",
}
_STOPS = {reason: stop for stop, reasons in _REASONS.items() for reason in reasons.split()}
# Far more characters than a token holds on average, so that a server which keeps to its limit is never cut off.
_MOST_CHARACTERS_PER_TOKEN = 8
_SPARE_CHARACTERS = 1_024
_MOST_OUTPUT_TOKENS = 500_000


class ToolCall(Model):
    """`args` is the raw text when the model's arguments were not a JSON object."""

    id: str
    name: str
    args: Json | str


def spelt(args: Json | str) -> str:
    """A call's arguments as the text that a client is sent."""
    return args if isinstance(args, str) else json.dumps(args, ensure_ascii=False)


class Message(Model):
    """`content` and `native` hold an assistant's blocks as its provider sent them, so that signatures survive.

    A user's blocks are LangChain's standard `text`, `image` and `file` blocks.
    `id` is for a client that knows each message by one, and no model is shown it.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[Json] = ""
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    is_error: bool = False
    native: Json = {}
    file_ids: list[str] = []
    id: str | None = None
    sources: list[Source] = []

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "".join(block.get("text", "") for block in self.content if block.get("type") == "text")


class ToolSpec(Model):
    """A tool as a model is told of it."""

    name: str
    description: str = ""
    parameters: Json = {"type": "object", "properties": {}}
    strict: bool | None = None


class ToolResult(Model):
    """Only `ok` is evidence that the tool acted. `unknown` means that it may have, and nobody saw."""

    # Users make these, and a dropped `is_error=True` would turn a failure into a success.
    model_config = ConfigDict(extra="forbid")

    output: str
    status: ToolStatus = "ok"
    attachments: list[Json] = []
    sources: list[Source] = []

    @property
    def failed(self) -> bool:
        return self.status not in SUCCESSES

    @property
    def step_status(self) -> StepStatus:
        """How clients are told that the call's step ended."""
        return "cancelled" if self.status == "cancelled" else "failed" if self.failed else "completed"

    def message(self, call_id: str) -> Message:
        """The result as a model is shown it, with the images that the tool made."""
        images = [str(each.get("file_id")) for each in self.attachments if str(each.get("type")) in IMAGES]
        made = [file_id for file_id in images if ARTIFACT_ID.fullmatch(file_id)]
        return Message(role="tool", content=self.output, tool_call_id=call_id, is_error=self.failed, file_ids=made)


class Tokens(Model):
    """`input` excludes the cached tokens, for every provider. `output` includes `reasoning`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


@dataclass(frozen=True)
class Cut:
    """A way for a reply to stop before its end. Clients are told `finish_reason`, or `code` if it fails the run."""

    finish_reason: FinishReason
    code: str
    predicate: str

    def failure(self, subject: str = "The model's reply") -> RunFailure:
        return RunFailure(self.code, f"{subject} {self.predicate}.")


LENGTH = Cut("length", "output_limit_reached", "was cut off at the output limit")
FILTERED = Cut("content_filter", "content_filtered", "was refused or filtered by its provider")
CUTS = {"length": LENGTH, "filtered": FILTERED}
CUTS_BY_CODE = {cut.code: cut for cut in CUTS.values()}


def stop_of(reason: object) -> Stop | None:
    """None for a reason that is not known to mean any of these, which must never be taken for success."""
    return _STOPS.get(str(reason).lower())


def longest_reply(output_limit: int | None) -> int:
    """In characters. A server that sends more is ignoring the limit, or will never stop."""
    return (output_limit or _MOST_OUTPUT_TOKENS) * _MOST_CHARACTERS_PER_TOKEN + _SPARE_CHARACTERS
