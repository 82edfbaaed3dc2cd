"""What a request for a run becomes: the answer to the thread's pause, a turn at its head, or a fork."""

from turnlane.access.callers import Caller
from turnlane.api.langgraph import requests
from turnlane.api.langgraph.approvals import answer_to
from turnlane.api.langgraph.built_in_states import States
from turnlane.api.langgraph.states import head_id
from turnlane.api.langgraph.wire import is_graph
from turnlane.domain.errors import Conflict, Invalid
from turnlane.domain.fingerprints import fingerprint
from turnlane.domain.run.graph_legs import current_leg
from turnlane.domain.run.graph_request import GraphRequest
from turnlane.domain.run.pauses import Answer
from turnlane.domain.run.thread_turn import ThreadTurn
from turnlane.runs import graph_history, legs, pauses, turns
from turnlane.runs.legs import Leg
from turnlane.runs.log import RunLog
from turnlane.store.kinds.assistants import Assistant
from turnlane.store.kinds.conversations import Branch, Conversation
from turnlane.wiring import Runtime


def begin(
    runtime: Runtime,
    caller: Caller,
    conversation: Conversation | None,
    assistant: Assistant,
    request: GraphRequest,
    *,
    key: str | None,
    keep: bool = False,
    strict: bool = False,
) -> Leg:
    """A repeat of the `key` returns the same leg. A `strict` resume is refused if nothing is waiting for it."""
    agent_id = assistant.current.agent_id
    run_id, said = (
        turns.run_id_for("run_", caller.principal, key),
        fingerprint(request, conversation and conversation.id),
    )
    request = requests.permitted(runtime, caller, agent_id, request)
    if conversation and request.action != "input":
        request = request.but(echo=request.echo | ({"request": [run_id, said]} if key else {}))
        if leg := _on_last_run(runtime, caller, conversation, agent_id, request):
            return leg
    if request.resume is not None and (strict or not is_graph(runtime, agent_id)):
        raise _nothing_to_resume()
    turn, parent = _placed(runtime, caller, conversation, assistant, request)
    identity = turns.Identity(run_id, key, said)
    turn = turn.but(conversation_id=conversation.id if conversation else None, keep=keep)
    return Leg(RunLog.open(runtime, legs.start(runtime, caller, identity, turn, parent).run.id, detail="records"))


def _on_last_run(
    runtime: Runtime, caller: Caller, conversation: Conversation, agent_id: str, request: GraphRequest
) -> Leg | None:
    """The leg with which the thread's last run goes on, or went on when this request first came."""
    if not conversation.last_run_id or not (conversation.holder or "request" in request.echo):
        return None
    log = RunLog.open(runtime, conversation.last_run_id, detail="records")
    if mark := request.echo.get("request"):
        for leg in legs.legs_of(log):
            if leg.request.echo.get("request") == mark:
                return leg
    if not (pause := log.state.pause):
        if request.resume is not None and not log.state.ended:
            raise _nothing_to_resume()
        return None
    if request.checkpoint_id and request.checkpoint_id != head_id(runtime, caller, conversation):
        return None
    if log.run.agent_id != agent_id:
        raise Conflict(
            "RUN_PAUSED", f"The thread is waiting in a run of {log.run.agent_id!r}. Resume it with that one."
        )
    answer = Answer() if is_graph(runtime, agent_id) else answer_to(pause.request, request.resume)
    pauses.resume(log, caller.decider, pause.request.action_id, answer, request.but(checkpoint_id=None))
    return Leg(log, current_leg(log.state))


def _placed(
    runtime: Runtime, caller: Caller, conversation: Conversation | None, assistant: Assistant, request: GraphRequest
) -> tuple[ThreadTurn, Branch | None]:
    """The turn, and the branch that it starts if it is a fork."""
    fork, agent_id = request.checkpoint_id, assistant.current.agent_id
    if conversation is None and fork:
        raise Invalid("INVALID_REQUEST", "A run without a thread has no checkpoint to start from.")
    if conversation is None or is_graph(runtime, agent_id):
        parent = graph_history.branch_at(runtime, conversation, fork, agent_id) if conversation and fork else None
        return requests.thread_turn(runtime, caller, assistant, request), parent
    several = isinstance(request.input, dict) and isinstance(sent := request.input.get("messages"), list) and sent[1:]
    if not (fork or several):
        return requests.thread_turn(runtime, caller, assistant, request), None
    states = States(runtime, conversation, caller.decider)
    parent, unanswered = states.fork(fork) if fork else (None, [])
    held = states.state(fork)["values"].get("messages", [])
    return requests.thread_turn(runtime, caller, assistant, request, held, unanswered), parent


def _nothing_to_resume() -> Conflict:
    return Conflict("STALE_ACTION", "The thread is not waiting at an interrupt.")
