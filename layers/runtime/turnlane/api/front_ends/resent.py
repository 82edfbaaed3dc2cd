"""The history that a page resends. Most of it is never read, so a message is checked only when it is needed."""

from typing import Annotated, ClassVar, TypeVar

from pydantic import ConfigDict, Field

from turnlane.api.http.dependencies import Id
from turnlane.domain.base import Model
from turnlane.domain.documents import validating

Shape = TypeVar("Shape", bound=Model)

# It is the conversation's id too, so it has to fit in a path.
ChatId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-][A-Za-z0-9_.:@-]{0,255}$")]


class Resent(Model):
    """A message in the protocol's own form, with whatever else the page keeps on it."""

    model_config = ConfigDict(extra="allow")
    passed_over: ClassVar[frozenset[str]] = frozenset()

    id: Id
    role: str


def checked(shape: type[Shape], message: Resent) -> Shape:
    with validating(f"the message {message.id!r}"):
        return shape.model_validate(message.model_extra)
