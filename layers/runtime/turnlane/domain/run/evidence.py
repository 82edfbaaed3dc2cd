"""What a run's tool calls prove. Nothing that a model says counts."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from turnlane.domain.base import Model
from turnlane.domain.config import MCP_INFIX
from turnlane.domain.documents import equal
from turnlane.domain.messages import ToolCall
from turnlane.domain.run.envelope import ExpectedAction
from turnlane.domain.run.work import ToolStep

MAX_NAME = 256


class ActionTaken(Model):
    """Names a call, without its arguments or its output."""

    tool_name: str
    tool_call_id: str


@dataclass(frozen=True)
class Evidence:
    """The first expected call that succeeded, and the first that was made but whose result nobody saw."""

    action: ActionTaken | None = None
    doubt: ActionTaken | None = None


def matches(expected: ExpectedAction, call: ToolCall) -> bool:
    """Whether this is the expected call. An MCP tool matches on any server."""
    if call.name != expected.tool_name and not call.name.startswith(expected.tool_name + MCP_INFIX):
        return False
    if expected.argument_subset is None:
        return True
    with suppress(ValueError):
        return _contains(from_json(call.args) if isinstance(call.args, str) else call.args, expected.argument_subset)
    return False


def weigh(expected: ExpectedAction | None, steps: Iterable[ToolStep]) -> Evidence:
    """The evidence in the tool calls of a run that has ended."""
    made = [(step, step.result.status) for step in steps if step.result and expected and matches(expected, step.call)]
    applied = (step for step, status in made if status == "ok")
    unseen = (step for step, status in made if status in ("unknown", "cancelled") and step.started_at is not None)
    return Evidence(_first(applied), _first(unseen))


def _first(steps: Iterable[ToolStep]) -> ActionTaken | None:
    actions = (ActionTaken(tool_name=step.call.name[:MAX_NAME], tool_call_id=step.call.id[:MAX_NAME]) for step in steps)
    return next(actions, None)


def _contains(actual: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(key in actual and _contains(actual[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(actual, list) and len(actual) == len(wanted) and all(map(_contains, actual, wanted))
    return equal(actual, wanted)
