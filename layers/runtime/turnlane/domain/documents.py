"""JSON that came from outside: reading it, mending its text, and checking it against a JSON Schema."""

import codecs
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from textwrap import shorten
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from turnlane.domain.base import Json
from turnlane.domain.errors import Invalid

T = TypeVar("T")
_HALF = re.compile("[\ud800-\udfff]")
_CONTAINERS = (dict, list)
_HOLDERS_OF_TEXT = (dict, list, tuple, BaseModel)
MOST_PROBLEMS = 5


def parse_document(data: bytes, max_depth: int) -> Any:
    """Plain JSON only: well-formed text and finite numbers, so that whatever is accepted can be stored."""
    try:
        document = from_json(data.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        raise Invalid("INVALID_REQUEST", f"The body is not valid UTF-8 JSON: {error}.") from None
    if flaw := unstorable(document, max_depth):
        raise Invalid("INVALID_REQUEST", f"The body's JSON {flaw}.")
    return document


def unstorable(document: Any, max_depth: int) -> str | None:
    """What, if anything, would keep this JSON from being read back as it is."""
    level = [document]
    for _ in range(max_depth + 1):
        if any(isinstance(value, float) and not math.isfinite(value) for value in level):
            return "has a number that is too large"
        members = (
            value.values() if isinstance(value, dict) else value for value in level if isinstance(value, _CONTAINERS)
        )
        if not (level := list(chain.from_iterable(members))):
            return None
    return f"is nested more than {max_depth} levels deep"


@contextmanager
def validating(place: str = "", code: str = "INVALID_REQUEST") -> Iterator[None]:
    """Refuses the request if a model refuses a part of it. `place` names that part."""
    try:
        yield
    except ValidationError as error:
        problems = describe_problems(error.errors())
        raise Invalid(code, f"In {place}: {problems}" if place else problems) from None


def equal(one: Any, other: Any) -> bool:
    """To Python, True is 1. To JSON it is not, though 1.0 is."""
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def describe_problems(errors: list[Any]) -> str:
    """Pydantic's errors as one line that names each field and repeats no value."""
    places = (".".join(str(part) for part in error["loc"] if part != "body") or "body" for error in errors)
    return "; ".join(f"`{place}`: {_problem(error)}" for place, error in zip(places, errors[:5], strict=False))


def _problem(error: Any) -> str:
    return "Text should not be blank" if error.get("ctx", {}).get("pattern") == r"\S" else str(error["msg"])


# Halves of surrogate pairs, which JSON and Python can hold and UTF-8 cannot


def mended(value: T) -> T:
    """The value with adjacent halves joined and lone ones replaced, in all its text. It is itself if it has none."""
    if isinstance(value, str) and value.isascii():
        return value
    return cast(T, _mend(value)) if _has_half(value) else value


def split_open_pair(text: str) -> tuple[str, str]:
    """A stream's text that can be passed on, and a first half at its end, which has to wait for the second."""
    return (text[:-1], text[-1]) if "\ud800" <= text[-1:] <= "\udbff" else (text, "")


def _has_half(value: Any) -> bool:
    waiting, opened = [value], set()
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            if not item.isascii() and _HALF.search(item):
                return True
        elif isinstance(item, _HOLDERS_OF_TEXT) and id(item) not in opened:
            opened.add(id(item))
            members = vars(item) if isinstance(item, BaseModel) else item
            waiting += [*members, *members.values()] if isinstance(members, dict) else members
    return False


def _mend(value: Any) -> Any:
    match value:
        case str():
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case dict():
            return {mended(key): mended(item) for key, item in value.items()}
        case list():
            return [mended(item) for item in value]
        case tuple():
            return tuple(map(mended, value))
    return value.model_copy(update=mended(vars(value)))


# JSON Schema


class BrokenSchema(Exception):
    """Its text is the name of the error that the schema caused."""


def schema_problems(schema: Json, value: Any, whole: str) -> list[str]:
    """The first few, each after its path or else `whole`. A `$ref` is resolved only inside the schema."""
    # Imported here because a function that checks nothing need not pay for it.
    import attrs
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    from turnlane.domain.schema_keywords import Keywords

    try:
        stock = validators.validator_for(schema, Draft202012Validator)
        validator = validators.extend(stock, Keywords(stock.VALIDATORS).overrides(schema))  # type: ignore[no-untyped-call]
        # Its own `evolve` goes back to the stock keywords in any subschema that has a `$schema`.
        validator.evolve = attrs.evolve
        errors = list(islice(validator(schema, registry=Registry()).iter_errors(value), MOST_PROBLEMS))
    except TimeoutError:
        return [f"{whole}: took too long to match against the schema's patterns"]
    except Exception as error:  # An MCP server's schema is nobody's to check beforehand, and fails in many ways.
        raise BrokenSchema(type(error).__name__) from error
    return [
        f"{error.json_path.removeprefix('$').removeprefix('.') or whole}: "
        + error.message.replace(repr(error.instance), shorten(repr(error.instance), 80, placeholder="..."))[:400]
        for error in errors
    ]


def schema_fault(schema: Json) -> str | None:
    """Why no value could be checked against the schema, if none could."""
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    def follow_references(resource: Resource[Any], resolver: Any) -> None:
        if isinstance(resource.contents, dict) and "$ref" in resource.contents:
            resolver.lookup(resource.contents["$ref"])
        for inner in resource.subresources():
            follow_references(inner, resolver.in_subresource(inner))

    try:
        dialect: Any = validators.validator_for(schema, Draft202012Validator)
        dialect.check_schema(schema, format_checker=None)
        root = Resource.from_contents(schema, DRAFT202012)
        follow_references(root, Registry().resolver_with_root(root))
    except SchemaError as error:
        return f"{error.json_path}: {error.message[:400]}"
    except Exception as error:  # Such as a `$ref` to nothing, or nesting without end.
        return f"{type(error).__name__}: {str(error)[:400]}"
    return None
