"""The export machine's one step. It stores its progress as it goes, so the next invocation starts from there."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from turnlane.access.account_fence import require_open
from turnlane.domain.base import SECOND, Json, random_id
from turnlane.domain.errors import Conflict
from turnlane.exports.archive import Archive
from turnlane.exports.contents import Contents
from turnlane.exports.requests import KEPT
from turnlane.store.format import Unreadable
from turnlane.store.kinds.account_rows import account_rows
from turnlane.store.kinds.exports import Bookmark, Export, PartialZip
from turnlane.store.table import contended
from turnlane.telemetry import log_failure
from turnlane.wiring import Runtime

MARGIN = 45 * SECOND


class Replaced(Exception):
    """The export has another writer, or has ended."""


def handle(runtime: Runtime, event: Json, context: Any) -> Json:
    export = Export.find(runtime.table, event["owner"], event["exportId"])
    if export is None or export.status != "running":
        return {"done": True}
    try:
        with closing(Writer(runtime, export, context.get_remaining_time_in_millis)) as writer:
            return {"done": writer.run()}
    except Replaced:
        return {"done": False}
    except Conflict:  # The account is being deleted.
        return {"done": True}


class Writer:
    """One invocation's work on an export. `export` is as it was last stored."""

    def __init__(self, runtime: Runtime, export: Export, time_left: Callable[[], int]) -> None:
        self._runtime = runtime
        self._time_left = time_left
        self._others_until = export.writable_until
        self._name = random_id()
        self._export = export
        deadline = max(runtime.clock.now() + time_left(), export.writable_until)
        self._store(export.but(writer=self._name, writable_until=deadline, check_at=deadline), over=export)
        self._bookmark, self._skipped = export.bookmark, export.skipped
        self._archive = Archive(runtime.objects, export, lambda state: self._store(self._export.but(zip=state)))

    def run(self) -> bool:
        """Whether the export is complete. It always makes some progress."""
        for _ in self._steps():
            progress = self._export.but(zip=self._archive.state, bookmark=self._bookmark, skipped=self._skipped)
            if not self._has_time():
                self._store(progress.but(writable_until=self._others_until))
                return False
            self._store(progress)
        self._archive.publish()
        now, state = self._runtime.clock.now(), self._archive.state
        complete = self._export.but(status="complete", completed_at=now, expires_at=now + KEPT, bookmark=Bookmark())
        measured = PartialZip(size=state.size, entries=state.entries)
        self._store(complete.but(zip=measured, writable_until=self._others_until))
        return True

    def close(self) -> None:
        self._archive.close()

    def _steps(self) -> Iterator[None]:
        """It yields wherever the archive's state agrees with the bookmark."""
        archive = self._archive
        if archive.state.directory_at is None:
            for _ in self._add_files():
                if archive.batch_is_full or not self._has_time():
                    archive.end_batch(last=False)
                    yield
            archive.end_batch(last=True)
            yield
        while archive.state.listings:
            archive.copy_listing()
            yield
        if not archive.state.whole:
            archive.end()
            yield

    def _add_files(self) -> Iterator[None]:
        """It yields whenever the bookmark has moved."""
        contents, start = Contents(self._runtime, self._export), self._bookmark
        for path, row in account_rows(self._runtime.table, self._export.principal.owner, start.path):
            if (done := start.files if path == start.path else 0) is None:
                continue
            try:
                for count, (name, data) in enumerate(islice(contents.files_of(row), done, None), done + 1):
                    self._archive.add(name, data)
                    self._bookmark = Bookmark(path=list(path), files=count)
                    yield
            except Unreadable as error:
                log_failure("export", error, pk=row.key.pk)
                self._skipped += 1
            self._bookmark = Bookmark(path=list(path))
            yield

    def _has_time(self) -> bool:
        return self._time_left() > MARGIN

    @contended
    def _store(self, export: Export, over: Export | None = None) -> None:
        """Only the writer may, or one that is taking `over` from a row that has not changed since it was read."""
        user = export.principal
        stored = Export.find(self._runtime.table, user.owner, export.id)
        if stored is None or stored.status != "running":
            raise Replaced
        if stored.writer != self._name and not (over and stored.revision == over.revision):
            raise Replaced
        latest = export.replacing(stored).but(execution=stored.execution)
        self._runtime.commit(latest, require_open(self._runtime, user))
        self._export = export
