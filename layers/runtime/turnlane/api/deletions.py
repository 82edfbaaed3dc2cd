"""Deleting conversations and accounts. Each route fences at once and returns; the rest follows whatever crashes."""

from turnlane.access.callers import user_in_reach
from turnlane.api.http.dependencies import Admin, Authenticated, QueryTenant, Wired
from turnlane.api.http.routing import Router
from turnlane.deletion import requests
from turnlane.schemas.deletions import DeletionAccepted, DeletionView

router = Router(tags=["deletion"])


@router.delete("/api/convos/{conversation_id}", status_code=202)
def delete_conversation(runtime: Wired, caller: Authenticated, conversation_id: str) -> DeletionAccepted:
    return {"id": requests.delete_conversation(runtime, caller.principal, conversation_id)}


@router.delete("/api/convos", status_code=202)
def delete_conversations(runtime: Wired, caller: Authenticated) -> DeletionAccepted:
    """The hundred most recently used are gone from lists on return, and the others soon after."""
    return {"id": requests.delete_conversations(runtime, caller.principal)}


@router.delete("/api/user", status_code=202)
def delete_own_account(runtime: Wired, caller: Authenticated) -> DeletionAccepted:
    return {"id": requests.delete_account(runtime, caller.principal)}


@router.delete("/api/admin/users/{user_id}", status_code=202)
def delete_account(runtime: Wired, admin: Admin, user_id: str, tenant_id: QueryTenant = None) -> DeletionAccepted:
    return {"id": requests.delete_account(runtime, user_in_reach(admin, user_id, tenant_id), admin.principal)}


@router.get("/api/admin/deletions/{deletion_id}")
def any_deletion(runtime: Wired, admin: Admin, deletion_id: str) -> DeletionView:
    return requests.find_deletion(runtime, admin.principal, deletion_id, as_admin=True).describe()


@router.get("/api/deletions/{deletion_id}")
def own_deletion(runtime: Wired, caller: Authenticated, deletion_id: str) -> DeletionView:
    return requests.find_deletion(runtime, caller.principal, deletion_id).describe()
