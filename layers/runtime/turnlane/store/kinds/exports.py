"""Exports. Each lives in its owner's partition, with its zip under that partition's prefix, and so goes with it."""

from collections.abc import Iterator
from typing import Self

from turnlane.domain.base import Model, iso
from turnlane.domain.identity import Principal
from turnlane.schemas import compact
from turnlane.schemas.exports import ExportStatus, ExportView
from turnlane.store.kinds.accounts import account_pk
from turnlane.store.objects import partition_prefix
from turnlane.store.rows import Key, Row
from turnlane.store.table import Table

MAX_ID = 64


class Bookmark(Model):
    """The row that an export has come to, as its path in `account_rows`, and how many of its files are in the zip.

    None means all of them.
    """

    path: list[Key] = []
    files: int | None = None


class PartialZip(Model):
    """A zip's first `size` bytes: the `parts` of a multipart upload, and then the object `rest`, too small for a part.

    `listings` name the objects that hold pieces of its directory, until they are copied to its end, from
    `directory_at` on. `last_part` is the last number that any writer took. One that is `whole` has all its bytes.
    """

    size: int = 0
    entries: int = 0
    upload_id: str | None = None
    parts: list[tuple[int, str]] = []
    last_part: int = 0
    rest: str | None = None
    listings: list[str] = []
    directory_at: int | None = None
    whole: bool = False


class Export(Row, tag="Export"):
    """One that is `private` was asked for by a backend, and has what graphs keep from browsers.

    Of its invocations, only the `writer` can store progress. Until `writable_until`, one of them may put objects.
    """

    id: str
    principal: Principal
    private: bool = False
    status: ExportStatus = "running"
    bookmark: Bookmark = Bookmark.model_construct()
    zip: PartialZip = PartialZip.model_construct()
    skipped: int = 0
    writer: str = ""
    writable_until: int = 0
    execution: int = 1
    check_at: int
    created_at: int
    completed_at: int | None = None
    expires_at: int | None = None

    @staticmethod
    def at(owner: str, export_id: str) -> Key:
        return Key(account_pk(owner), f"export#{export_id}")

    @classmethod
    def find(cls, table: Table, owner: str, export_id: str) -> Self | None:
        return table.get(cls, cls.at(owner, export_id[:MAX_ID]))

    @classmethod
    def all_of(cls, table: Table, owner: str) -> Iterator[Self]:
        """It serves deletion too, so it passes over a row that cannot be read."""
        return table.readable(cls, *cls.at(owner, ""))

    @staticmethod
    def prefix_of(owner: str) -> str:
        return f"{partition_prefix(account_pk(owner))}exports/"

    def key(self) -> Key:
        return self.at(self.principal.owner, self.id)

    def due(self) -> int | None:
        return self.expires_at or self.check_at

    @property
    def prefix(self) -> str:
        return f"{self.prefix_of(self.principal.owner)}{self.id}/"

    @property
    def zip_name(self) -> str:
        return f"{self.prefix}export.zip"

    @property
    def pieces_prefix(self) -> str:
        return f"{self.prefix}pieces/"

    def expired(self, now: int) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def describe(self, url: str | None) -> ExportView:
        view = ExportView(
            id=self.id,
            status=self.status,
            entries=self.zip.entries,
            bytes=self.zip.size,
            skipped=self.skipped,
            createdAt=iso(self.created_at),
            completedAt=iso(self.completed_at) if self.completed_at else None,
            expiresAt=iso(self.expires_at) if self.expires_at else None,
            url=url,
        )
        return compact(view)
