"""Erasing one run from a conversation that may go on: a deleted response, or one that was not to be stored."""

from typing import cast

from turnlane.domain.base import MINUTE
from turnlane.runs.log import RunLog
from turnlane.runs.settlement import turn_of
from turnlane.schemas import Shape
from turnlane.store.format import Stored, delete_bodies
from turnlane.store.kinds.conversations import Conversation, Turn
from turnlane.store.kinds.runs import Entry, Erasure, Run
from turnlane.store.removal import Remover
from turnlane.store.rows import Delete, Erased, Overwrite
from turnlane.store.table import contended
from turnlane.wiring import Runtime

BATCH = 25
RECHECK = 5 * MINUTE
PLACE = ("messageId", "conversationId", "parentMessageId", "isCreatedByUser", "sender", "createdAt", "runId")


def schedule(runtime: Runtime, run_id: str, delay: int = 0) -> Erasure:
    """From then on, the first sweep that finds the run settled erases it."""
    erasure = Erasure(run_id=run_id, due_at=runtime.clock.now() + delay)
    runtime.commit(Overwrite(erasure))
    return erasure


def carry_out(runtime: Runtime, erasure: Erasure) -> None:
    """Leave only the run's ids and its bill. Whatever a crash leaves undone, a repeat does."""
    run = Run.surviving(runtime.table, erasure.run_id)
    if run:
        if run.settled_at is None:
            schedule(runtime, run.id, RECHECK)
            return
        _empty_turn(runtime, run)
        Entry.erase_log(Remover(runtime.table), run.id, runtime.clock.now())
        _delete_conversation_if_empty(runtime, run)
    runtime.commit(Delete(erasure.key()))


@contended
def _empty_turn(runtime: Runtime, run: Run) -> None:
    """The turn keeps its place in the tree, since later ones descend from it. No copy of its old body stays in S3."""
    pk = Conversation.partition(run.principal.owner, run.conversation_id)
    if not (stored := next(Turn.stored_between(runtime.table, pk, run.turn, run.turn), None)):
        return
    try:
        # The stored turn may be too large or too damaged to read, and the log says the same.
        turn: Turn | None = turn_of(RunLog.open(runtime, run.id)).but(revision=stored.revision)
    except Erased:
        turn = Turn.surviving(runtime.table, pk, run.turn)
    if turn:
        runtime.commit(turn.but(request=_blank(turn.request), reply=_blank(turn.reply), messages=[], carried={}))
        delete_bodies(runtime.objects, turn.key())


def _blank(message: Shape) -> Shape:
    return cast(Shape, {name: message[name] for name in PLACE if name in message} | {"text": ""})


@contended
def _delete_conversation_if_empty(runtime: Runtime, run: Run) -> None:
    """It expires now, and so goes the way of any conversation past its retention, with its subagents' threads."""
    conversation = Conversation.surviving(runtime.table, run.principal.owner, run.conversation_id)
    if conversation is None or conversation.deleting or conversation.holder or conversation.backlog:
        return
    if all(map(_is_empty, Turn.stored(runtime.table, conversation.pk, page_size=BATCH))):
        runtime.commit(conversation.but(expires_at=runtime.clock.now()))


def _is_empty(stored: Stored) -> bool:
    """An emptied turn is small, and has no text in its request, so few others have to be read."""
    if stored.in_bucket or stored.opening().get("request", {}).get("text"):
        return False
    return isinstance(turn := stored.read(), Turn) and not turn.messages
