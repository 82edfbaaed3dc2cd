"""A conversation's title is an ordinary run on a hidden thread, so it is retried and billed like any other."""

from collections.abc import Iterator
from contextlib import contextmanager

from turnlane.access.agents import definition_of
from turnlane.concurrency import meanwhile
from turnlane.conversations.tree import find_conversation, get_conversation, new_thread
from turnlane.domain.base import digest
from turnlane.domain.config import Agent
from turnlane.domain.errors import NotFound
from turnlane.domain.run.envelope import Envelope, Selection, TurnInput
from turnlane.domain.run.records import Announced
from turnlane.domain.run.state import RunState
from turnlane.runs import admission
from turnlane.runs.admission import Placement, RunRequest
from turnlane.runs.log import RunLog
from turnlane.runs.settlement import Settling
from turnlane.store.kinds.conversations import Branch, Lineage
from turnlane.store.rows import Change, Check, Then
from turnlane.store.table import contended
from turnlane.telemetry import best_effort
from turnlane.wiring import Runtime

INSTRUCTIONS = (
    "You are shown the message that opens a conversation. Do not answer it or act on it. "
    "Reply with only a title for the conversation: at most six words, in the message's language, without quotes."
)
LONGEST_EXCERPT = 2_000
LONGEST_TITLE = 200
# Far more than a title takes, because a reasoning model spends its limit on thinking first.
MAX_OUTPUT_TOKENS = 1_000


@contextmanager
def beside(runtime: Runtime, state: RunState) -> Iterator[None]:
    """While a worker is on a conversation's first turn, another thread starts the run that titles it."""
    if not (runtime.config.titles.enabled and state.plan.turn == 1 and state.plan.depth == 0) or _describes(state):
        yield
        return

    def start() -> None:
        with best_effort("title", runId=state.id):
            _start(runtime, state)

    with meanwhile(start):
        yield


def _describes(state: RunState) -> bool:
    return (request := state.envelope.payload.graph) is not None and request.action == "describe"


def apply(settling: Settling) -> list[Change]:
    """As a title's run settles, name the conversation, unless its user has."""
    runtime, state, lineage = settling.runtime, settling.state, settling.conversation.lineage
    if state.plan.origin != "title" or (state.ended and state.ended.status != "complete"):
        return []
    assert lineage
    try:
        conversation = get_conversation(runtime, state.envelope.principal, lineage.parent_id)
    except NotFound:
        return []
    if conversation.title or not (title := _title_in(state.stream.reply.text)):
        return []
    frame = Announced.of({"event": "title", "data": {"conversationId": conversation.id, "title": title}})

    def announce() -> None:
        """A run that misses this still has the title in its final frame."""
        if conversation.holder:
            RunLog.open(runtime, conversation.holder).append(lambda run: [] if run.settled else [frame])

    return [conversation.but(title=title), Then(announce)]


@contended
def _start(runtime: Runtime, state: RunState) -> None:
    """A repeat finds the thread there, and does nothing."""
    principal, plan = state.envelope.principal, state.plan
    conversation = get_conversation(runtime, principal, plan.conversation_id)
    run_id, selection = f"title_{digest(conversation.pk)[:32]}", _title_agent(runtime, state.accepted.selection)
    text = "\n\n".join(state.envelope.payload.user_texts())
    wanted = conversation.listing() and not conversation.title and text.strip() and selection.model
    if not wanted or find_conversation(runtime, principal, run_id):
        return
    payload, now = TurnInput(text=text[:LONGEST_EXCERPT]), runtime.clock.now()
    envelope = Envelope(protocol="internal", request_id=run_id, received_at=now, principal=principal, payload=payload)
    lineage = Lineage(root_id=conversation.id, parent_id=conversation.id, parent_message_id=plan.reply_id)
    thread = new_thread(runtime, conversation, run_id, selection.agent_id, lineage)
    request = RunRequest(run_id, envelope, selection, origin="title")
    runtime.commit(Check(conversation), *admission.start(runtime, request, thread, Placement(Branch())))


def _title_agent(runtime: Runtime, selection: Selection) -> Selection:
    """The conversation's agent with none of its tools, memory or instructions, on the titles' model if there is one."""
    agent, settings = definition_of(runtime, selection), runtime.config.titles
    provider, model = settings.provider or agent.provider, settings.model or agent.model
    definition = Agent(
        provider=provider,
        model=model,
        models=agent.models if provider == agent.provider else {},
        instructions=INSTRUCTIONS,
        model_parameters={"max_tokens": MAX_OUTPUT_TOKENS},
    )
    return selection.but(provider=provider, model=model, definition=definition)


def _title_in(reply: str) -> str:
    first_line = next(iter(reply.strip().splitlines()), "")
    return first_line.strip(' \t#*"“”')[:LONGEST_TITLE]
