"""The audit list. Its entries hold no content, and outlive the accounts that they name."""

from typing import Self

from turnlane.domain.base import DAY
from turnlane.domain.identity import Principal, tenant_hash
from turnlane.schemas import compact
from turnlane.schemas.audit import AuditAction, AuditEntryView, AuditSubject, AuditTarget
from turnlane.store.pages import listed, merged_page
from turnlane.store.rows import Key, Position, Row
from turnlane.store.table import Table

AUDIT = "audit"
KEPT = 400 * DAY


class AuditEntry(Row, tag="AuditEntry"):
    """It is listed for the deployment, and for the tenant of the target's owner."""

    id: str
    at: int
    action: AuditAction
    by: Principal
    target: AuditTarget
    target_id: str
    owner: Principal | None = None
    credits: int | None = None

    def key(self) -> Key:
        return Key(f"{AUDIT}#{self.id}", "entry")

    def listing(self) -> Position | None:
        return listed(AUDIT, self.key(), self.at)

    def attention(self) -> Position | None:
        return listed(_list_of(self.owner.tenant_id), self.key(), self.at) if self.owner else None

    def discard_at(self) -> int | None:
        return self.at + KEPT

    @classmethod
    def page(cls, table: Table, tenant_id: str | None, limit: int, cursor: str | None) -> tuple[list[Self], str | None]:
        """One tenant's entries, or with None all, and the next page's cursor."""
        if tenant_id is None:
            return merged_page(table, cls, "listing", [AUDIT], limit, cursor)
        return merged_page(table, cls, "attention", [_list_of(tenant_id)], limit, cursor)

    def describe(self) -> AuditEntryView:
        target = AuditSubject(type=self.target, id=self.target_id)
        if self.owner:
            target |= {"userId": self.owner.user_id or None, "tenantId": self.owner.tenant_id}
        view = AuditEntryView(
            id=self.id,
            at=self.at,
            action=self.action,
            by={"userId": self.by.user_id, "tenantId": self.by.tenant_id},
            target=compact(target),
            credits=self.credits,
        )
        return compact(view)


def _list_of(tenant_id: str) -> str:
    return f"{AUDIT}#{tenant_hash(tenant_id)}"
