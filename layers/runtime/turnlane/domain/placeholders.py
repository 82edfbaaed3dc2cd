"""The `{{NAME}}`s that headers can hold, and the variables and claims that instructions can hold too.

Each is filled in one pass, so that no value is read as a placeholder.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from turnlane.domain.base import Json, canonical, map_strings

PLACEHOLDER = re.compile(r"\{\{\s*(\w+|(?:variables|claims)\.[^\s{}]+)\s*\}\}")
FACT = re.compile(r"\{\{\s*((?:variables|claims)\.[^\s{}]+)\s*\}\}")
NAMES = (
    "LIBRECHAT_USER_ID",
    "LIBRECHAT_USER_ROLE",
    "LIBRECHAT_BODY_CONVERSATIONID",
    "LIBRECHAT_BODY_MESSAGEID",
    "LIBRECHAT_BODY_PARENTMESSAGEID",
    "TENANT_ID",
    "ACTOR_ID",
    "RUN_ID",
    "APPROVED_BY",
)


def named_facts(variables: Json, claims: Json) -> Json:
    """Each value under its placeholder's name."""
    groups = {"variables": variables, "claims": claims}
    return {f"{group}.{name}": value for group, values in groups.items() for name, value in values.items()}


def facts_in(text: str, group: str) -> list[str]:
    """The names of the `variables` or `claims` that the text uses."""
    return [name.removeprefix(f"{group}.") for name in FACT.findall(text) if name.startswith(f"{group}.")]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else canonical(value)


def fill(text: str, facts: Json) -> str:
    """A fact that the run does not have is empty."""
    return FACT.sub(lambda found: as_text(facts.get(found[1])), text)


def fill_filter(template: Any, facts: Json) -> Any:
    """A value that is one placeholder keeps its fact's type. Raises `KeyError` for a fact that is absent or empty."""

    def required(found: re.Match[str]) -> Any:
        if (value := facts.get(found[1])) in (None, "", []):
            raise KeyError(found[1])
        return value

    def filled(text: str) -> Any:
        if whole := PLACEHOLDER.fullmatch(text):
            return required(whole)
        return PLACEHOLDER.sub(lambda found: as_text(required(found)), text)

    return map_strings(template, filled)


def filter_problems(template: Json) -> Iterator[str]:
    for name in PLACEHOLDER.findall(str(template)):
        if name not in ("TENANT_ID", "LIBRECHAT_USER_ID") and not name.startswith("claims."):
            yield f"{{{{{name}}}}} is wrong. Use TENANT_ID, LIBRECHAT_USER_ID or claims.NAME."


def unfilled(text: str, *, is_filled: bool) -> Iterator[str]:
    """What looks meant to be filled, and would be sent as it stands: every caller would then be one to the server."""
    for written in PLACEHOLDER.findall(text):
        if "." in written:
            if not is_filled:
                yield f"{{{{{written}}}}} is filled only in instructions, and in the headers of tools and servers."
        elif (name := written.upper()) in NAMES and not is_filled:
            yield f"{{{{{name}}}}} is filled only in the headers of a tool or an MCP server. Move it to one."
        elif name not in NAMES and (name.startswith("LIBRECHAT_") or get_close_matches(name, NAMES, cutoff=0.85)):
            yield f"{{{{{name}}}}} is not a placeholder. Choose from: {', '.join(NAMES)}."
