"""The runs that wait for their user to sign in to an MCP server, and letting them go on."""

from contextlib import suppress

from turnlane.access.account_fence import require_open
from turnlane.domain.base import Json
from turnlane.domain.errors import NotFound
from turnlane.domain.identity import Principal
from turnlane.domain.run.records import Paused
from turnlane.domain.run.state import RunState
from turnlane.runs.control import going_on
from turnlane.runs.log import RunLog
from turnlane.store.kinds.connections import McpConnection, SignInWait
from turnlane.store.kinds.runs import Decision
from turnlane.store.rows import Change, Check, Delete
from turnlane.store.table import contended
from turnlane.wiring import Runtime


@contended
def ask_for(
    runtime: Runtime, principal: Principal, server: str, challenge: Json | None, sign_ins: int, base_url: str
) -> bool:
    """Note that the server refused a user who had signed in so many times. False if they have done so again since."""
    connection = McpConnection.find(runtime.table, principal.owner, server)
    connection = connection or McpConnection(owner=principal.owner, server=server, base_url=base_url)
    if connection.sign_ins > sign_ins:
        return False
    needed = connection.but(needs_sign_in=True, challenge=challenge, base_url=base_url)
    runtime.commit(needed, require_open(runtime, principal))
    return True


def awaiting(log: RunLog, paused: Paused) -> list[Change] | None:
    """What to commit with a pause, so that no sign-in can miss it. None if the sign-in has come already."""
    if paused.payload["type"] != "mcp_authorization":
        return []
    owner, server = log.run.principal.owner, paused.payload["server"]
    connection = McpConnection.find(log.runtime.table, owner, server)
    if not (connection and connection.needs_sign_in):
        return None
    wait = SignInWait(
        owner=owner, server=server, run_id=log.run.id, action_id=paused.action_id, until=paused.expires_at
    )
    return [wait, Check(connection)]


def resume_waiting(runtime: Runtime, owner: str, server: str) -> None:
    """Each run tries the server again. A repeat finds only those that were not reached."""
    for wait in list(SignInWait.of(runtime.table, owner, server)):
        with suppress(NotFound):
            _resume(RunLog.open(runtime, wait.run_id), wait.action_id)
        runtime.commit(Delete(wait.key()))


def _resume(log: RunLog, action_id: str) -> None:
    def decide(state: RunState) -> Decision:
        if state.pause is None or state.pause.request.action_id != action_id:
            return []
        return going_on(log, action_id)

    log.append(decide)
