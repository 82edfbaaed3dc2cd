"""Files. An upload lives in its owner's partition and a tool's artifact in its conversation's, so each goes with it."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, Self

from turnlane.domain.base import iso
from turnlane.domain.files import Kind
from turnlane.schemas import compact
from turnlane.schemas.conversations import FileReference, FileView
from turnlane.store.kinds.accounts import account_pk
from turnlane.store.kinds.conversations import Conversation, ids_under
from turnlane.store.objects import partition_prefix
from turnlane.store.rows import Key, Position, Row, ordinal
from turnlane.store.table import Page, Table

FILE_ID = re.compile(r"file_(?:(?P<conversation>[0-9a-f]{32})_)?[0-9a-f]{32}")


def artifact_id(owner: str, conversation_id: str, unique: str) -> str:
    """It names its conversation's partition, so the id alone finds the row."""
    return f"file_{Conversation.partition(owner, conversation_id).rpartition('#')[2]}_{unique[:32]}"


class File(Row, tag="File"):
    """A client writes only to `upload_name`. What was checked is copied to `content_name`, where it cannot change.

    Until `writable_until`, something may still put an object under `prefix`, so the row stays to have it swept.
    """

    owner: str
    id: str
    filename: str
    type: str
    size: int
    created_at: int
    status: Literal["pending", "ready", "deleted"]
    kind: Kind | None = None
    sha256: str = ""
    conversation_id: str | None = None
    writable_until: int | None = None

    @staticmethod
    def listed_for(owner: str) -> str:
        return f"files#{owner}"

    @staticmethod
    def at(owner: str, file_id: str) -> Key:
        named = FILE_ID.fullmatch(file_id)
        conversation = named and named["conversation"]
        pk = Conversation.hashed_partition(owner, conversation) if conversation else account_pk(owner)
        return Key(pk, f"file#{file_id}")

    @classmethod
    def find(cls, table: Table, owner: str, file_id: str) -> Self | None:
        return table.get(cls, cls.at(owner, file_id)) if FILE_ID.fullmatch(file_id) else None

    @classmethod
    def find_many(cls, table: Table, owner: str, file_ids: Iterable[str]) -> list[Self]:
        return table.get_many(cls, (cls.at(owner, file_id) for file_id in file_ids if FILE_ID.fullmatch(file_id)))

    @classmethod
    def page(cls, table: Table, owner: str, *, limit: int, cursor: str | None) -> Page[Self]:
        """The owner's ready files, newest first."""
        return table.page(cls, "listing", cls.listed_for(owner), limit=limit, cursor=cursor)

    @classmethod
    def uploads(cls, table: Table, owner: str) -> Iterator[Self]:
        """In any status. It serves deletion, so it passes over a row that cannot be read."""
        return table.readable(cls, account_pk(owner), "file#")

    @staticmethod
    def is_upload(file_id: str) -> bool:
        named = FILE_ID.fullmatch(file_id)
        return not (named and named["conversation"])

    def key(self) -> Key:
        return self.at(self.owner, self.id)

    def due(self) -> int | None:
        return self.writable_until

    def listing(self) -> Position | None:
        return Position(self.listed_for(self.owner), ordinal(self.created_at)) if self.status == "ready" else None

    @staticmethod
    def prefix_of(owner: str, file_id: str) -> str:
        return f"{partition_prefix(File.at(owner, file_id).pk)}files/{file_id}/"

    @property
    def prefix(self) -> str:
        return self.prefix_of(self.owner, self.id)

    @property
    def upload_name(self) -> str:
        return f"{self.prefix}upload"

    @property
    def content_name(self) -> str:
        return f"{self.prefix}{self.sha256}"

    @property
    def text_name(self) -> str:
        """Where a document's text is kept once it has been read."""
        return f"{self.content_name}.txt"

    def reference(self) -> FileReference:
        """The file as a message names it."""
        return {
            "file_id": self.id,
            "filename": self.filename,
            "type": self.type,
            "bytes": self.size,
            "filepath": f"/api/files/{self.id}/download",
        }

    def describe(self) -> FileView:
        view: FileView = {
            **self.reference(),
            "status": self.status,
            "createdAt": iso(self.created_at),
            "conversationId": self.conversation_id,
        }
        return compact(view)


class Attachment(Row, tag="Attachment"):
    """Links a conversation to an upload that was sent to it. `FileUse` is the link's other end."""

    pk: str
    file_id: str

    @staticmethod
    def file_ids(table: Table, pk: str) -> Iterator[str]:
        return ids_under(table, pk, "attachment#")

    def key(self) -> Key:
        return Key(self.pk, f"attachment#{self.file_id}")


class FileUse(Row, tag="FileUse"):
    """Links an upload to a conversation that it was sent to. It is in the owner's partition, beside the other uses."""

    owner: str
    file_id: str
    conversation_pk: str

    @staticmethod
    def any_of(table: Table, owner: str, file_id: str) -> bool:
        return any(table.keys(account_pk(owner), f"use#{file_id}#"))

    def key(self) -> Key:
        return Key(account_pk(self.owner), f"use#{self.file_id}#{self.conversation_pk}")
