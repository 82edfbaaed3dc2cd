"""Working on only the new end of a list, since each of a run's prompts mostly repeats the one before it."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

Given = TypeVar("Given")
Made = TypeVar("Made")


class Folded(Generic[Given, Made]):
    """Remembers the last list, and what was made of it. Comparing is quick while the items are the same objects."""

    def __init__(self) -> None:
        self._last: tuple[list[Given], object, Made] | None = None

    def of(
        self, given: list[Given], empty: Made, extended: Callable[[Made, list[Given], int], Made], *, terms: object
    ) -> Made:
        """`extended` gets what was made so far, which it must not change, the new items, and the first one's position.

        `terms` is all else that it depends on.
        """
        before, old_terms, made = self._last or ([], terms, empty)
        if terms != old_terms or given[: len(before)] != before:
            before, made = [], empty
        made = extended(made, given[len(before) :], len(before))
        self._last = [*given], terms, made
        return made


class Growing(Generic[Given, Made]):
    """For when what is made is a list too, to which new items only add."""

    def __init__(self) -> None:
        self._folded: Folded[Given, list[Made]] = Folded()

    def of(
        self, given: list[Given], make: Callable[[list[Given], int], Iterable[Made]], *, terms: object = None
    ) -> list[Made]:
        """`make` gets the items that are new, and the position of the first. `terms` is all else that it depends on."""
        return [*self._folded.of(given, [], lambda kept, new, start: [*kept, *make(new, start)], terms=terms)]
