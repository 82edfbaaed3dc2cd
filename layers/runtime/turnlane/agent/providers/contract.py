"""What the engine asks of a model, and what it gets back.

The token counts that a provider reports are believed only if all of them could be true.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from turnlane.agent.growing import Folded, Growing
from turnlane.domain.base import Json
from turnlane.domain.errors import ProviderError
from turnlane.domain.messages import Message, Stop, Tokens, ToolSpec


class ArgumentsOf(NamedTuple):
    """The tool call that some output is the arguments of."""

    call_id: str
    name: str


# Output that nobody watches arrive, such as encrypted reasoning, is `unshown`.
DeltaKind = Literal["text", "think", "unshown"] | ArgumentsOf
OnDelta = Callable[[DeltaKind, str], None]
# Returns when the next event of a stream may be read.
Pace = Callable[[], Awaitable[None]]
# Twice the largest context window on offer.
MOST_TOKENS = 20_000_000


@dataclass(frozen=True)
class Converted:
    """What has been made of a prompt's messages. An agent's prompts share one, so each message is converted once."""

    spelled: Growing[Message, Json] = field(default_factory=Growing)
    turns: Folded[Message, Any] = field(default_factory=Folded)
    serialised: Growing[Json, bytes] = field(default_factory=Growing)
    call_ids: Growing[Message, str] = field(default_factory=Growing)


@dataclass(frozen=True)
class Prompt:
    """`instructions`, `tools` and `messages` form a prefix that providers can cache. `tail` changes from turn to turn.

    Only the first `shared_length` characters of `instructions` are the same for every caller, if that is set.

    `parameters`, `tool_choice` and `response_format` are spelled as in Chat Completions. `reserved_output` is how many
    tokens money was set aside for. It is never sent. Nor are `call_ids`, which an earlier attempt showed to clients,
    and which this one's tool calls take in turn.
    """

    instructions: str
    messages: list[Message]
    tail: str = ""
    tools: list[ToolSpec] = field(default_factory=list)
    parameters: Json = field(default_factory=dict)
    tool_choice: str | Json | None = None
    response_format: Json | None = None
    max_output_tokens: int | None = None
    reserved_output: int | None = None
    call_ids: tuple[str, ...] = ()
    shared_length: int | None = None
    converted: Converted = field(default_factory=Converted, compare=False, repr=False)

    def ids_in_use(self) -> list[str]:
        """Those of the tool calls in `messages`."""
        return self.converted.call_ids.of(
            self.messages, lambda new, _: (call.id for message in new for call in message.tool_calls)
        )

    def split_for_cache(self, system: str) -> list[str]:
        """A system prompt that begins with `instructions`: what all callers share of it, and then any rest."""
        at = self.shared_length or len(system)
        shared, rest = system[:at], system[at:]
        return [shared, rest] if shared.strip() and rest.strip() else [system]


@dataclass(frozen=True)
class Completion:
    """`tokens` is None when the provider reported no usage, or none that can be believed."""

    message: Message
    tokens: Tokens | None
    stop: Stop = "stop"


class UnusableReply(ProviderError):
    """The provider sent a reply to its end, and perhaps its usage, but the reply cannot be taken as an answer."""

    def __init__(self, code: str, message: str, tokens: Tokens | None, *, retryable: bool = False) -> None:
        super().__init__(code, message, retryable=retryable)
        self.tokens = tokens


def believed(read: Callable[[Any], Tokens | None], usage: Any) -> Tokens | None:
    """What `read` makes of a provider's report, or None if it is absurd. The call is then billed by estimate."""
    try:
        return read(usage)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def count(value: Any) -> int:
    """A number of tokens. Raises `ValueError` for anything else."""
    if type(value) not in (int, float) or not 0 <= value <= MOST_TOKENS or value % 1:
        raise ValueError("not a number of tokens")
    return int(value)
