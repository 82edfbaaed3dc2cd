"""Accepting a person's turn, whichever protocol brought it: it is replayed, started at once, queued or refused.

`send` takes a message for a conversation, and works out its agent and its place. A protocol that works those out for
itself calls `submit`. Either way, one commit accepts the turn.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from turnlane.access.agents import EPHEMERAL, definition_of, require_skills, select_agent, variables_for
from turnlane.access.authoring import select_ephemeral
from turnlane.access.callers import Caller, require
from turnlane.access.tenants import require_active
from turnlane.billing import limits
from turnlane.concurrency import meanwhile
from turnlane.conversations.continuing import Edit, continued
from turnlane.conversations.files import attach, attachable
from turnlane.conversations.tree import branch_below, get_conversation, new_conversation, turns_back, writable
from turnlane.domain.base import Json, digest, random_id
from turnlane.domain.errors import Conflict, Forbidden, Invalid, Limited, NotFound, TurnlaneError
from turnlane.domain.fingerprints import matches
from turnlane.domain.identity import Principal
from turnlane.domain.run.envelope import Envelope, Selection, TurnInput
from turnlane.lanes.order import join
from turnlane.runs import admission
from turnlane.runs.admission import Placement, RunRequest
from turnlane.runs.control import aborting, wait_until
from turnlane.runs.log import RunLog
from turnlane.store.kinds.conversations import Branch, Conversation, ParkedSteer, QueuedTurn, Turn
from turnlane.store.kinds.runs import Action, Run
from turnlane.store.rows import Change, Delete, Raced, Then
from turnlane.store.table import contended
from turnlane.wiring import Runtime

CONVERSATION_IDS = uuid.UUID("d7f2518c-94b8-4fe8-97ad-2d4bdb2c9f43")
OnBusy = Literal["refuse", "queue", "follow", "replace", "roll_back"]


@dataclass(frozen=True)
class Identity:
    """Which request this is, and what it says. It comes from the request alone, so no later change can alter it.

    `key` is the client's own id for the request, if it gave one. `unmarked` gives the fingerprint that release 0.1
    would have stored, had this request made that run. A kind of request that it lacked has none.
    """

    run_id: str
    key: str | None
    fingerprint: str
    unmarked: Callable[[Run], str] = lambda run: ""

    def request(self, envelope: Envelope, selection: Selection) -> RunRequest:
        return RunRequest(self.run_id, envelope, selection, fingerprint=self.fingerprint)


@dataclass(frozen=True)
class Regeneration:
    """Names the turn to answer again: by either of its messages, or else by its parent. With neither, the newest.

    One that `continues` goes on from the turn's reply, after any `edit` to it.
    """

    message_ids: frozenset[str] = frozenset()
    parent_id: str | None = None
    continues: bool = False
    edit: Edit | None = None


@dataclass(frozen=True)
class UserTurn:
    """A message for a conversation, as a protocol has parsed it. Nothing that it names has been looked up yet.

    With no agent named, the conversation's last one answers. `after` is the creation time of the run that the sender
    takes to be the latest. `recovers` names the handed-back steer that this message sends again. `alongside` adds
    changes to its commit. The other fields are as in `Submission`.
    """

    protocol: Literal["chat", "ai-sdk", "ag-ui", "langgraph"]
    payload: TurnInput
    conversation_id: str
    create: bool = False
    temporary: bool = False
    agent_id: str | None = None
    ephemeral_agent: Json | None = None
    parent_id: str | Branch | None = None
    regenerate: Regeneration | None = None
    after: int | None = None
    recovers: str | None = None
    on_busy: OnBusy = "refuse"
    always_queue: bool = False
    ends_pause: bool = False
    receipt: Json = field(default_factory=dict)
    alongside: Callable[[Conversation], list[Change]] = lambda conversation: []


@dataclass(frozen=True)
class Submission:
    """Where a turn goes, and what to do if that conversation is busy.

    `parent` is a message id or a known branch; without it, the turn follows the newest reply. A turn that would
    `follow` the active run needs it to finish well, and one that would `queue` only waits for it. `check` can refuse
    the conversation as it stands, or add changes to the admission. `receipt` is echoed in a queued turn's receipt.
    A turn that `ends_pause` replaces a run that is paused, whatever `on_busy` says.
    """

    request: RunRequest
    conversation_id: str
    create: bool = False
    temporary: bool = False
    listed: bool = True
    parent: str | Branch | None = None
    on_busy: OnBusy = "refuse"
    always_queue: bool = False
    ends_pause: bool = False
    receipt: Json = field(default_factory=dict)
    check: Callable[[Conversation], list[Change]] = lambda conversation: []


@dataclass(frozen=True)
class Submitted:
    run: Run
    replayed: bool = False


def run_id_for(prefix: str, principal: Principal, identity: str | None) -> str:
    """The same identity always names the same run, and never another user's."""
    return prefix + digest(prefix, principal.owner, identity)[:32] if identity else random_id(prefix)


def conversation_id_for(principal: Principal, key: str | None) -> str:
    """The id of the conversation that a request begins. A repeat of the request gets the same one."""
    return str(uuid.uuid5(CONVERSATION_IDS, f"{principal.user_id}:{key}") if key else uuid.uuid4())


def send(runtime: Runtime, caller: Caller, identity: Identity, parse: Callable[[], UserTurn]) -> Submitted:
    """A repeat returns the first's run. The message is parsed here so that not even a stricter parser refuses one."""
    return submit(runtime, identity, lambda: _submission(runtime, caller, identity, parse()))


def _submission(runtime: Runtime, caller: Caller, identity: Identity, turn: UserTurn) -> Submission:
    principal = caller.principal
    if not caller.decider.holds_key and "messages" in (turn.payload.graph_input or {}):
        raise Forbidden("access_denied", "`graphInput.messages` needs an API key, not a token. Send `text`.")
    payload = turn.payload.but(
        file_ids=attachable(runtime, principal, turn.payload.file_ids),
        graph_input_by_token=bool(turn.payload.graph_input) and not caller.decider.holds_key,
    )
    selection = _choose_agent(runtime, caller, turn)
    again = turn.regenerate and _turn_to_regenerate(runtime, principal, turn.conversation_id, turn.regenerate)
    if again:
        payload = _same_message(payload, again)
        if turn.regenerate and turn.regenerate.continues:
            _require_continuable(runtime, selection)
            payload = continued(payload, again, turn.regenerate.edit)
    elif not payload.messages and payload.graph_input is None and payload.graph is None:
        require_text(payload.text, payload.file_ids)
    require_skills(runtime, selection, payload.manual_skills)
    payload = payload.but(variables=variables_for(runtime, selection, payload.variables))
    envelope = Envelope(
        protocol=turn.protocol,
        request_id=identity.key or random_id(),
        received_at=runtime.clock.now(),
        principal=principal,
        payload=payload,
    )
    return Submission(
        identity.request(envelope, selection),
        turn.conversation_id,
        create=turn.create,
        temporary=turn.temporary,
        parent=again.beside if again else turn.parent_id,
        # A second answer does not build on the active run, so it does not matter how that ends.
        on_busy="queue" if again and turn.on_busy == "follow" else turn.on_busy,
        always_queue=turn.always_queue,
        ends_pause=turn.ends_pause,
        receipt=turn.receipt,
        check=lambda conversation: [*_check_conversation(runtime, conversation, turn), *turn.alongside(conversation)],
    )


def _choose_agent(runtime: Runtime, caller: Caller, turn: UserTurn) -> Selection:
    """The caller must still be allowed even the conversation's last agent. An ephemeral one is in that run's log."""
    if turn.ephemeral_agent:
        return select_ephemeral(runtime, caller, turn.agent_id, turn.ephemeral_agent)
    if turn.agent_id:
        return select_agent(runtime, caller.principal, turn.agent_id)
    if turn.create:
        raise Invalid("missing_model", "`agent_id` is needed to begin a conversation.")
    conversation = writable(get_conversation(runtime, caller.principal, turn.conversation_id))
    if conversation.agent_id != EPHEMERAL:
        return select_agent(runtime, caller.principal, conversation.agent_id)
    require(runtime, caller, "create_agents")
    return RunLog.open(runtime, conversation.last_run_id or "").state.accepted.selection


def _turn_to_regenerate(runtime: Runtime, principal: Principal, conversation_id: str, named: Regeneration) -> Turn:
    conversation = get_conversation(runtime, principal, conversation_id)
    for turn in turns_back(runtime, conversation.pk, conversation.turns):
        own, above = turn.request["messageId"], turn.request["parentMessageId"]
        if named.message_ids & {own, turn.reply["messageId"]} or named.parent_id == own:
            return turn
        if not named.message_ids and named.parent_id in (None, above):
            return turn
    raise NotFound("PARENT_NOT_FOUND", "The message to regenerate is not in this conversation.")


def _same_message(sent: TurnInput, turn: Turn) -> TurnInput:
    """A client may repeat the message that is to be answered again, or leave it out."""
    text, quotes = turn.request["text"], turn.request.get("quotes") or []
    file_ids = [file["file_id"] for file in turn.request.get("files") or []]
    pairs = {"text": (sent.text, text), "quotes": (sent.quotes, quotes), "files": (sent.file_ids, file_ids)}
    for name, (now, first) in pairs.items():
        if now and now != first:
            message = f"`isRegenerate` answers the same message again, and `{name}` is not that message's."
            raise Invalid(
                "UNSUPPORTED_EDIT", f"{message} To edit, send a new message with an earlier `parentMessageId`."
            )
    return sent.but(message_id=turn.request["messageId"], text=text, quotes=quotes, file_ids=file_ids)


def _require_continuable(runtime: Runtime, selection: Selection) -> None:
    agent = definition_of(runtime, selection)
    if agent.graph or (agent.response_format or {}).get("type", "text") != "text":
        raise Invalid("UNSUPPORTED_EDIT", "Neither a graph's reply nor a structured one can be continued or edited.")


def require_text(text: str, file_ids: list[str]) -> None:
    if not text.strip() and not file_ids:
        raise Invalid("EMPTY_TEXT", "`text` is empty.")


def _check_conversation(runtime: Runtime, conversation: Conversation, turn: UserTurn) -> list[Change]:
    """A steer that was handed back stops being listed in the same write that makes it a turn."""
    if turn.after not in (None, conversation.last_run_at, conversation.last_created_at):
        raise Conflict(
            "GENERATION_PREDECESSOR_MISMATCH",
            "The conversation's latest run is not the one that this turn expected to follow.",
            status="predecessor_mismatch",
            streamId=conversation.id,
            conversationId=conversation.id,
            generationCreatedAt=conversation.last_run_at,
            predecessorVerified=True,
            active=conversation.holder is not None,
        )
    if turn.temporary and not conversation.temporary:
        raise Invalid("INVALID_REQUEST", "`isTemporary` cannot be set on a conversation that began as a kept one.")
    if turn.recovers is None:
        return []
    parked = ParkedSteer.find(runtime.table, conversation.pk, turn.recovers)
    if parked is None:
        raise Invalid("INVALID_RECOVERY_REQUEST", "`recoverySteerId` names no steer that is waiting to be recovered.")
    if parked.steer["text"] != turn.payload.text.strip():
        raise Conflict("RECOVERY_PAYLOAD_MISMATCH", "`text` differs from that of the steer being recovered.")
    return [Delete(parked)]


def submit(runtime: Runtime, identity: Identity, prepare: Callable[[], Submission]) -> Submitted:
    """Nothing refuses a replay: neither a limit, nor what `prepare` finds of the agent, a file or an earlier turn.

    It looks for an earlier copy of the request only once something has failed, so a new turn reads less.
    """
    try:
        submission = prepare()
    except TurnlaneError:
        if identity.key and (replay := _replay_of(runtime, identity)):
            return replay
        raise
    principal = submission.request.envelope.principal
    with (
        meanwhile(lambda: require_active(runtime, principal)) as check_tenant,
        meanwhile(lambda: limits.count_turn(runtime, principal)) as check_rate,
    ):
        return _commit(runtime, identity, submission, [check_tenant, check_rate])


@contended
def _commit(
    runtime: Runtime, identity: Identity, submission: Submission, checks: list[Callable[[], None]]
) -> Submitted:
    try:
        changes = _accept(runtime, submission)
        for check in checks:
            check()
        runtime.commit(*changes)
    except (Raced, TurnlaneError):
        if replay := _replay_of(runtime, identity):
            return replay
        owner = submission.request.envelope.principal.owner
        if submission.create and Conversation.find(runtime.table, owner, submission.conversation_id):
            raise Conflict("idempotency_conflict", "This request's id has been used before.") from None
        raise
    return Submitted(next(change for change in changes if isinstance(change, Run)))


def _accept(runtime: Runtime, submission: Submission) -> list[Change]:
    request, principal = submission.request, submission.request.envelope.principal
    with meanwhile(lambda: limits.check_capacity(runtime, principal, request.run_id)) as room:
        if submission.create:
            conversation = new_conversation(
                runtime,
                principal,
                submission.conversation_id,
                request.selection.agent_id,
                temporary=submission.temporary,
            ).but(listed=submission.listed)
        else:
            conversation = writable(get_conversation(runtime, principal, submission.conversation_id))
    if conversation.holder == request.run_id:
        raise Raced([])  # This is a repeat, which must not replace its own run.
    extra = submission.check(conversation)
    paused = submission.ends_pause and conversation.holder and Action.surviving(runtime.table, conversation.holder)
    on_busy = "replace" if paused else submission.on_busy
    if conversation.holder and on_busy == "refuse":
        message = "The conversation has a run going. Wait for its final frame, or set `onBusy` to queue or replace."
        raise Conflict("CONVERSATION_BUSY", message, runId=conversation.holder, conversationId=conversation.id)
    if not conversation.holder:
        extra = [*extra, *room()]
    elif on_busy in ("replace", "roll_back"):
        replaced = RunLog.open(runtime, conversation.holder)
        if paused and not (replaced.state.pause or replaced.state.ended):
            raise Raced([])
        if not replaced.state.ended:
            extra = [*extra, *replaced.changes(aborting(replaced, roll_back=on_busy == "roll_back"))]
    sent = request.envelope.payload.transcript()
    extra = [*extra, Then(lambda: attach(runtime, conversation.principal.owner, conversation.id, sent))]
    if conversation.holder or conversation.backlog or submission.always_queue:
        return [*_queue(runtime, submission, conversation), *extra]
    placement = Placement(_parent(runtime, submission, conversation))
    return [*admission.start(runtime, request, conversation, placement), *extra]


def _queue(runtime: Runtime, submission: Submission, conversation: Conversation) -> list[Change]:
    if conversation.backlog >= runtime.config.limits.queued_turns:
        message = f"A conversation can hold {runtime.config.limits.queued_turns} queued turns."
        raise Limited("QUEUED_TURN_QUEUE_FULL", message, retry_after=5)
    run, accepted = admission.register(runtime, submission.request, conversation)
    receipt = QueuedTurn(
        pk=conversation.pk,
        run_id=run.id,
        position=conversation.tail,
        parent=_queued_parent(runtime, submission, conversation),
        follows=submission.parent is None or submission.on_busy == "follow",
        needs_clean=submission.on_busy == "follow",
        created_at=run.created_at,
        updated_at=run.created_at,
        request=submission.receipt | {"conversationId": conversation.id},
    )
    joined = join(runtime, conversation.but(last_created_at=run.created_at), "turn", run.id)
    return RunLog(runtime, run.id).changes([accepted, run, receipt, *joined])


def _queued_parent(runtime: Runtime, submission: Submission, conversation: Conversation) -> Branch:
    """Unlike a direct start, a queued turn may name a message of the active run, which is not saved yet."""
    if conversation.holder and not isinstance(submission.parent, Branch):
        plan = RunLog.open(runtime, conversation.holder).state.plan
        if submission.parent in (None, plan.message_id, plan.reply_id):
            return Branch(turn=plan.turn, message_id=plan.reply_id)
    return _parent(runtime, submission, conversation)


def _parent(runtime: Runtime, submission: Submission, conversation: Conversation) -> Branch:
    parent = submission.parent
    return parent if isinstance(parent, Branch) else branch_below(runtime, conversation, parent)


def _replay_of(runtime: Runtime, identity: Identity) -> Submitted | None:
    if (run := Run.find(runtime.table, identity.run_id)) is None:
        return None
    if not matches(run.fingerprint, identity.fingerprint, lambda: identity.unmarked(run)):
        raise Conflict("idempotency_conflict", "This request's id has been used before, with other content.")
    return Submitted(run, replayed=True)


def once_admitted(runtime: Runtime, submitted: Submitted) -> Submitted:
    """A turn that replaces a run is queued until that has settled. This gives it a few seconds to start."""
    if submitted.run.status != "queued":
        return submitted
    log = RunLog.open(runtime, submitted.run.id)
    wait_until(log, lambda state: bool(state.admitted or state.ended))
    return Submitted(log.run.but(status="running") if log.state.admitted else log.run, submitted.replayed)
