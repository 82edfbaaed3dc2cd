"""Assistants: a user's saved configurations of an agent. They live in their owner's partition."""

from typing import Self

from turnlane.domain.base import Json, Model
from turnlane.store.kinds.accounts import account_pk
from turnlane.store.rows import Key, Row
from turnlane.store.table import Table


class AssistantVersion(Model):
    agent_id: str
    name: str
    description: str | None = None
    config: Json = {}
    context: Json = {}
    metadata: Json = {}
    number: int = 1
    created_at: int = 0


class Assistant(Row, tag="Assistant"):
    """`versions` are oldest first, and `number` is that of the one that runs use."""

    owner: str
    id: str
    versions: list[AssistantVersion]
    number: int = 1
    created_at: int = 0
    updated_at: int = 0

    @staticmethod
    def at(owner: str, assistant_id: str) -> Key:
        return Key(account_pk(owner), f"assistant#{assistant_id}")

    def key(self) -> Key:
        return self.at(self.owner, self.id)

    @classmethod
    def find(cls, table: Table, owner: str, assistant_id: str) -> Self | None:
        return table.get(cls, cls.at(owner, assistant_id))

    @classmethod
    def all_of(cls, table: Table, owner: str) -> list[Self]:
        return list(table.query(cls, *cls.at(owner, "")))

    @property
    def current(self) -> AssistantVersion:
        return next(version for version in self.versions if version.number == self.number)
