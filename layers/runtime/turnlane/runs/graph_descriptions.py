"""An agent's graph as schemas and a drawing. Only a worker may import a user's code, so one is asked, by a run."""

import uuid

from turnlane.domain.base import Json, digest, random_id
from turnlane.domain.errors import Invalid, Unavailable
from turnlane.domain.identity import Principal
from turnlane.domain.run.envelope import Envelope, Selection, TurnInput
from turnlane.domain.run.graph_request import DESCRIPTION, GraphRequest
from turnlane.runs.control import wait_until
from turnlane.runs.log import RunLog
from turnlane.runs.turns import Identity, Submission, submit
from turnlane.wiring import Runtime

# A worker that starts cold has the graph's imports to make.
WAITS = 4
MAX_KEPT = 256


def describe(runtime: Runtime, principal: Principal, selection: Selection) -> Json:
    """A factory can build another graph for each user, so the process keeps a description for each."""
    known: dict[str, Json] = runtime.warm.setdefault(GraphRequest, {})
    key = digest(principal.owner, selection.wire())
    if key not in known:
        if len(known) >= MAX_KEPT:
            del known[next(iter(known))]
        known[key] = _ask_worker(runtime, principal, selection)
    return known[key]


def _ask_worker(runtime: Runtime, principal: Principal, selection: Selection) -> Json:
    envelope = Envelope(
        protocol="internal",
        request_id=random_id(),
        received_at=runtime.clock.now(),
        principal=principal,
        payload=TurnInput(graph=GraphRequest(action="describe")),
    )
    identity = Identity(random_id("run_"), None, "")
    submission = Submission(
        identity.request(envelope, selection), str(uuid.uuid4()), create=True, temporary=True, listed=False
    )
    log = RunLog.open(runtime, submit(runtime, identity, lambda: submission).run.id)
    for _ in range(WAITS):
        wait_until(log, lambda state: bool(state.ended))
    if log.state.ended and (error := log.state.ended.error):
        raise Invalid("INVALID_REQUEST", error.message)
    if DESCRIPTION not in log.state.carried:
        raise Unavailable("SERVER_NOT_READY", "No worker has described the graph yet. Try again.")
    return dict(log.state.carried[DESCRIPTION])
