"""Who is asking."""

from collections.abc import Container, Iterable
from functools import cached_property
from typing import Self

from turnlane.domain.base import Json, Model, canonical, digest

ADMIN = "admin"
# Claims are stored with each run.
MAX_CLAIMS_BYTES = 4096


def claims_problem(claims: Json) -> str | None:
    size = len(canonical(claims).encode(errors="replace"))
    return f"{size:,} bytes, and the limit is {MAX_CLAIMS_BYTES:,}" if size > MAX_CLAIMS_BYTES else None


def tenant_hash(tenant_id: str) -> str:
    """The tenant as it appears in keys."""
    return digest(tenant_id)[:16]


class Principal(Model):
    """All that a run knows of its caller. It holds no credential.

    `role` is the first of the caller's `roles`, and is `admin` if any is. `claims` is what was vouched for about them.
    """

    user_id: str
    tenant_id: str = ""
    role: str = "user"
    other_roles: tuple[str, ...] = ()
    claims: Json = {}

    @property
    def roles(self) -> tuple[str, ...]:
        return (self.role, *self.other_roles)

    def with_roles(self, roles: Iterable[str]) -> Self:
        first, *others = sorted(dict.fromkeys(roles), key=lambda role: role != ADMIN)
        return self.but(role=first, other_roles=tuple(others))

    def role_among(self, roles: Container[str]) -> str | None:
        """The first of the caller's roles that is one of these."""
        return next((role for role in self.roles if role in roles), None)

    @cached_property
    def owner(self) -> str:
        """The prefix of every key that belongs to this user, so that no lookup can cross users or tenants."""
        return digest(self.tenant_id, self.user_id)[:32]

    @property
    def tenant(self) -> str:
        return tenant_hash(self.tenant_id)

    @property
    def administers_all(self) -> bool:
        """Only an admin who belongs to no tenant spans the deployment."""
        return self.role == ADMIN and not self.tenant_id

    def administers(self, other: "Principal | None") -> bool:
        """Whether this is an admin over that user's things. What has no known user belongs to the deployment."""
        return self.administers_all or (self.role == ADMIN and other is not None and other.tenant_id == self.tenant_id)
