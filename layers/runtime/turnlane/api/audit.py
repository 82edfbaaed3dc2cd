"""The audit list, for admins."""

from turnlane.access import audit
from turnlane.access.callers import tenant_in_reach
from turnlane.api.http.dependencies import Admin, Limit, QueryTenant, Wired
from turnlane.api.http.routing import Router
from turnlane.schemas.audit import AuditPage

router = Router(tags=["access"])


@router.get("/api/admin/audit")
def list_audit_entries(
    runtime: Wired,
    admin: Admin,
    tenant_id: QueryTenant = None,
    limit: Limit = 25,
    cursor: str | None = None,
) -> AuditPage:
    """Who did what to others' runs, balances, dead letters and accounts. Newest first."""
    entries, cursor = audit.entries(runtime, tenant_in_reach(admin, tenant_id), limit, cursor)
    return {"entries": [entry.describe() for entry in entries], "nextCursor": cursor}
