"""Asking for an export, downloading it, and what the sweeper does for one."""

from turnlane.access.account_fence import require_open
from turnlane.access.audit import audited
from turnlane.access.callers import Caller
from turnlane.access.once import Once
from turnlane.conversations.files import URL_LIFETIME
from turnlane.domain.base import DAY, HOUR, SECOND, iso, random_id
from turnlane.domain.errors import Limited, NotFound
from turnlane.executions import start_execution
from turnlane.store.format import delete_bodies
from turnlane.store.kinds.accounts import Tally
from turnlane.store.kinds.exports import Export
from turnlane.store.rows import Change, Delete, Then
from turnlane.store.table import contended
from turnlane.wiring import Runtime

KEPT = DAY
MAX_KEPT = 5
# The bucket drops a multipart upload after a day.
LONGEST = 20 * HOUR


@contended
def begin(runtime: Runtime, caller: Caller, idempotency_key: str | None) -> str:
    """The export's id. A repeat of the key returns the same one, and so does any request while it is running."""
    user, now, private = caller.principal, runtime.clock.now(), caller.decider.holds_key
    once, tally = Once(runtime, user, "export", idempotency_key, {}), Tally.begin(runtime.table, user.owner, "exports")
    if earlier := once.made():
        return earlier
    kept = [each for each in Export.all_of(runtime.table, user.owner) if not each.expired(now)]
    if running := next((each for each in kept if each.status == "running" and each.private == private), None):
        runtime.commit(*once.record(running.id))
        return running.id
    if len(kept) >= MAX_KEPT:
        wait = min(each.expires_at or now + KEPT for each in kept) - now
        raise Limited("EXPORT_LIMIT", f"A user can make {MAX_KEPT} exports in a day.", retry_after=wait / SECOND)
    export = Export(
        id=random_id("exp_"), principal=user, private=private, created_at=now, check_at=runtime.recheck_at()
    )
    entry = audited(runtime, user, "export", "user", user.user_id, user)
    runtime.commit(*_begun(runtime, export), tally, entry, *once.record(export.id), require_open(runtime, user))
    return export.id


def get_export(runtime: Runtime, caller: Caller, export_id: str) -> Export:
    """A browser cannot find one that a backend made."""
    export = Export.find(runtime.table, caller.principal.owner, export_id)
    if export and not export.expired(runtime.clock.now()) and (caller.decider.holds_key or not export.private):
        return export
    raise NotFound("EXPORT_NOT_FOUND", "There is no such export, or it has expired.")


def download_url(runtime: Runtime, export: Export) -> str | None:
    if export.status != "complete":
        return None
    filename = f"export-{iso(export.created_at)[:10]}.zip"
    return runtime.objects.download_url(
        export.zip_name, media_type="application/zip", filename=filename, lifetime=URL_LIFETIME
    )


def attend(runtime: Runtime, export: Export) -> None:
    """Delete an export that has expired, give up on one that is too old, or else see that it has an execution."""
    now, later = runtime.clock.now(), export.but(check_at=runtime.recheck_at())
    if export.expires_at:
        runtime.objects.abort_uploads_under(export.prefix)
        runtime.objects.delete_under(export.prefix)
        runtime.commit(Delete(export))
        delete_bodies(runtime.objects, export.key())
    elif now >= export.created_at + LONGEST:
        runtime.commit(export.but(status="failed", expires_at=now + KEPT))
    elif _ensure_execution(runtime, export):
        runtime.commit(later)
    else:
        runtime.commit(*_begun(runtime, later.but(execution=export.execution + 1)))


def _begun(runtime: Runtime, export: Export) -> list[Change]:
    return [export, Then(lambda: _ensure_execution(runtime, export))]


def _ensure_execution(runtime: Runtime, export: Export) -> bool:
    ids = {"owner": export.principal.owner, "exportId": export.id}
    return start_execution(runtime, "EXPORT", f"{export.id}-{export.execution}", ids)
