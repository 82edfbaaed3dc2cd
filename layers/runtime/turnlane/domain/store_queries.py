"""Choosing among the items of LangGraph's Store: by their fields, their namespaces, and their meaning."""

import base64
import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

from turnlane.domain.documents import equal
from turnlane.domain.errors import Invalid

ANY_LABEL = "*"

_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_OPERATORS = ("$eq", "$ne", *_ORDERS)


def check_filter(wanted: Any) -> None:
    """A filter is refused whether or not any item meets the part that is wrong."""
    for name, inner in wanted.items() if isinstance(wanted, dict) else ():
        if not name.startswith("$"):
            check_filter(inner)
        elif name not in _OPERATORS:
            raise Invalid("INVALID_STORE_ITEM", f"A filter has no operator {name[:40]}. Use {', '.join(_OPERATORS)}.")


def fits(value: Any, wanted: Any) -> bool:
    """A mapping is met by one that has at least its fields, and anything else only by its equal."""
    if not isinstance(wanted, dict):
        return equal(value, wanted)
    return all(
        _compare(name, value, inner) if name in _OPERATORS else isinstance(value, dict) and fits(value.get(name), inner)
        for name, inner in wanted.items()
    )


def _compare(name: str, value: Any, bound: Any) -> bool:
    """Numbers are ordered among numbers, and text, such as ISO times, among text."""
    if name not in _ORDERS:
        return equal(value, bound) == (name == "$eq")
    kinds = {type(value), type(bound)}
    return (kinds <= {int, float} or kinds == {str}) and _ORDERS[name](value, bound)


def starts_with(namespace: Sequence[str], pattern: Sequence[str]) -> bool:
    pairs = zip(namespace, pattern, strict=False)
    return len(namespace) >= len(pattern) and all(wanted in (label, ANY_LABEL) for label, wanted in pairs)


def unit(vector: Sequence[float]) -> list[float]:
    length = math.hypot(*vector) or 1
    return [part / length for part in vector]


def packed(vector: Sequence[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *unit(vector))).decode()


def similarity(query: Sequence[float], vectors: Sequence[str]) -> float | None:
    """The best cosine between a unit vector and an item's. One of another length is from another model."""
    stored = (data for data in map(base64.b64decode, vectors) if len(data) == 4 * len(query))
    return max((sum(map(operator.mul, query, struct.unpack(f"<{len(query)}f", data))) for data in stored), default=None)
