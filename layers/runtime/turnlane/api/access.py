"""Users, their API keys, tokens for browsers, and tickets for the WebSocket, which a browser can send no header."""

from datetime import UTC, datetime
from typing import Annotated, get_args

from fastapi import Query
from pydantic import Field, StringConstraints

from turnlane.access import keys
from turnlane.access.callers import Caller, permits, user_in_reach, users_in_reach
from turnlane.access.sockets import issue_ticket
from turnlane.api.http.dependencies import Admin, Authenticated, Body, Id, Limit, QueryTenant, Wired
from turnlane.api.http.routing import Router
from turnlane.domain.base import DAY, HOUR, SECOND, Json, iso
from turnlane.domain.errors import Invalid
from turnlane.domain.identity import ADMIN, Principal, claims_problem
from turnlane.domain.times import Moment
from turnlane.schemas import compact
from turnlane.schemas.access import (
    CallerPermissions,
    CallerView,
    IssuedKey,
    KeyList,
    KeyView,
    MintedToken,
    Permission,
    RoleList,
    SocketTicket,
    UserPage,
)
from turnlane.store.kinds.credentials import ApiKey

router = Router(tags=["access"])
LONGEST_TOKEN = DAY
LONGEST_GRACE = 7 * DAY
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Role = Annotated[str, StringConstraints(min_length=1, max_length=64)]
Expiry = Annotated[Moment, Field(lt=datetime(9999, 1, 1, tzinfo=UTC).timestamp() * SECOND)]


class NewKey(Body):
    name: Name
    expires_at: Expiry | None = None


class Rotation(Body):
    grace_seconds: int = Field(0, ge=0, le=LONGEST_GRACE // SECOND, description="How long the old secret lasts.")


class Account(Body):
    user_id: Id
    tenant_id: str | None = Field(None, max_length=256)


class Grant(Account):
    role: Role | None = None
    roles: list[Role] | None = Field(None, min_length=1, max_length=100)
    claims: Json = {}

    def principal(self, admin: Caller) -> Principal:
        if self.role and self.roles:
            raise Invalid("INVALID_REQUEST", "Give `role` or `roles`, not both.")
        if problem := claims_problem(self.claims):
            raise Invalid("INVALID_REQUEST", f"`claims` has {problem}.")
        user = user_in_reach(admin, self.user_id, self.tenant_id)
        return user.but(claims=self.claims).with_roles(self.roles or [self.role or user.role])


class KeyGrant(Grant, NewKey):
    name: Name = "issued by an admin"


class TokenGrant(Grant):
    ttl_seconds: int = Field(HOUR // SECOND, gt=0, le=LONGEST_TOKEN // SECOND)


@router.post("/api/api-keys", status_code=201)
def create_key(runtime: Wired, caller: Authenticated, body: NewKey) -> IssuedKey:
    """A key with the caller's identity, roles and claims. Its secret is shown only here."""
    return _issued(*keys.create_key(runtime, caller, caller.principal, body.name, body.expires_at))


@router.get("/api/api-keys")
def list_keys(runtime: Wired, caller: Authenticated) -> KeyList:
    """Newest first."""
    return {"keys": keys.list_keys(runtime, caller.principal.owner)}


@router.get("/api/api-keys/{key_id}")
def get_key(runtime: Wired, caller: Authenticated, key_id: str) -> KeyView:
    return keys.describe_keys(runtime, [keys.find_key(runtime, caller, key_id)])[0]


@router.delete("/api/api-keys/{key_id}", status_code=204)
def delete_key(runtime: Wired, caller: Authenticated, key_id: str) -> None:
    """Its sockets are closed too."""
    keys.revoke_key(runtime, caller, keys.find_key(runtime, caller, key_id))


@router.post("/api/api-keys/{key_id}/rotate")
def rotate_key(runtime: Wired, caller: Authenticated, key_id: str, body: Rotation | None = None) -> IssuedKey:
    """A new secret under the same id, so bindings and producers stay. A key needs no permission to rotate itself."""
    return _issued(*keys.rotate_key(runtime, caller, keys.find_key(runtime, caller, key_id), _grace(body)))


@router.post("/api/admin/keys", status_code=201)
def create_key_for(runtime: Wired, admin: Admin, body: KeyGrant) -> IssuedKey:
    return _issued(*keys.create_key(runtime, admin, body.principal(admin), body.name, body.expires_at))


@router.get("/api/admin/keys")
def list_keys_of(
    runtime: Wired,
    admin: Admin,
    user_id: Annotated[str, Query(alias="userId")],
    tenant_id: QueryTenant = None,
) -> KeyList:
    return {"keys": keys.list_keys(runtime, user_in_reach(admin, user_id, tenant_id).owner)}


@router.delete("/api/admin/keys/{key_id}", status_code=204)
def revoke_any_key(runtime: Wired, admin: Admin, key_id: str) -> None:
    keys.revoke_key(runtime, admin, keys.find_key(runtime, admin, key_id, as_admin=True))


@router.post("/api/admin/keys/{key_id}/rotate")
def rotate_any_key(runtime: Wired, admin: Admin, key_id: str, body: Rotation | None = None) -> IssuedKey:
    return _issued(*keys.rotate_key(runtime, admin, keys.find_key(runtime, admin, key_id, as_admin=True), _grace(body)))


@router.post("/api/admin/tokens", status_code=201)
def mint_token(runtime: Wired, admin: Admin, body: TokenGrant) -> MintedToken:
    """A short-lived credential for a browser. It ends no later than the key that asks for it."""
    token, expires_at = keys.mint_token(runtime, admin, body.principal(admin), body.ttl_seconds * SECOND)
    return {"token": token, "expiresAt": iso(expires_at)}


@router.post("/api/admin/users/revoke", status_code=204)
def revoke_user(runtime: Wired, admin: Admin, body: Account) -> None:
    """End all of a user's keys, tokens and sockets. Only its issuer can end a JWT."""
    keys.revoke_user(runtime, admin, user_in_reach(admin, body.user_id, body.tenant_id))


@router.get("/api/user")
async def get_user(caller: Authenticated) -> CallerView:
    user = caller.principal
    view = CallerView(userId=user.user_id, tenantId=user.tenant_id, role=user.role, claims=user.claims or None)
    view["roles"] = list(user.roles) if user.other_roles else None
    return compact(view)


@router.get("/api/user/permissions")
def get_permissions(runtime: Wired, caller: Authenticated) -> CallerPermissions:
    """For a page that offers only what will be allowed."""
    held = [permission for permission in get_args(Permission) if permits(runtime, caller, permission)]
    return {"permissions": held, "credential": caller.holds}


@router.get("/api/admin/roles")
def list_roles(runtime: Wired, admin: Admin) -> RoleList:
    """A key can be given any other role too, such as one that an agent is shared with."""
    return {"roles": sorted({ADMIN, "user", *runtime.config.named_roles()})}


@router.get("/api/admin/users")
def list_users(
    runtime: Wired,
    admin: Admin,
    tenant_id: QueryTenant = None,
    limit: Limit = 25,
    cursor: str | None = None,
) -> UserPage:
    """Everyone who has had a key or a token, or has come with a JWT, in no particular order."""
    users, cursor = users_in_reach(runtime, admin, tenant_id, limit, cursor)
    return {"users": [{"userId": user.user_id, "tenantId": user.tenant_id} for user in users], "nextCursor": cursor}


@router.post("/api/ws-tickets")
def create_ticket(runtime: Wired, caller: Authenticated) -> SocketTicket:
    """Good for one connection to `websocketUrl?ticket=...`, within a minute."""
    return {"ticket": issue_ticket(runtime, caller), "websocketUrl": runtime.setting("SOCKET_URL")}


def _grace(rotation: Rotation | None) -> int:
    return rotation.grace_seconds * SECOND if rotation else 0


def _issued(key: ApiKey, secret: str) -> IssuedKey:
    return {**key.describe(), "key": secret}
