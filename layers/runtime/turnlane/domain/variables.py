"""What a caller says of a request, checked against what its agent declares."""

import re
from collections.abc import Iterator

from turnlane.domain.base import Json, canonical
from turnlane.domain.documents import BrokenSchema, schema_fault, schema_problems
from turnlane.domain.errors import Invalid
from turnlane.domain.spelling import suggestion

MAX_BYTES = 16 * 1024


def checked(declared: dict[str, Json], given: Json) -> Json:
    """The run's variables: those given, and the defaults of the rest. One with no default must be given."""
    if not (declared or given):
        return {}
    if (size := len(canonical(given).encode(errors="replace"))) > MAX_BYTES:
        raise _invalid(f"`variables` has {size:,} bytes; the limit is {MAX_BYTES:,}.")
    for name, value in given.items():
        if name not in declared:
            raise _invalid(f"The agent declares no variable `{name[:80]}`. {suggestion(name, declared)}")
        if problems := _problems(declared[name], value):
            raise _invalid(f"`variables.{name}` does not fit its schema: {'; '.join(problems)}.")
    variables = with_defaults(declared, given)
    if missing := [name for name in declared if name not in variables]:
        raise _invalid(f"`variables.{missing[0]}` is missing, and has no default.")
    return variables


def with_defaults(declared: dict[str, Json], given: Json) -> Json:
    return {name: schema["default"] for name, schema in declared.items() if "default" in schema} | given


def declaration_problems(declared: dict[str, Json]) -> Iterator[str]:
    """Only what needs no validator, which the config's readers must not have to import."""
    for name in declared:
        if not re.fullmatch(r"[\w-]{1,64}", name):
            yield f"variables.{name}: name it with up to 64 letters, digits, hyphens and underscores."


def schema_faults(declared: dict[str, Json]) -> Iterator[str]:
    for name, schema in declared.items():
        if fault := schema_fault(schema):
            yield f"variables.{name}: is not valid JSON Schema: {fault}."


def default_problems(declared: dict[str, Json]) -> Iterator[str]:
    for name, default in with_defaults(declared, {}).items():
        if problems := _problems(declared[name], default):
            yield f"variables.{name}.default: does not fit the variable's schema: {'; '.join(problems)}."


def _problems(schema: Json, value: object) -> list[str]:
    try:
        return schema_problems(schema, value, "the value")
    except BrokenSchema as error:
        return [f"the schema is broken ({error})"]


def _invalid(message: str) -> Invalid:
    return Invalid("INVALID_VARIABLES", message)
