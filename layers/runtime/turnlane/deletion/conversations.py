"""Fencing, draining and sweeping one conversation with its child threads. Each step can be repeated.

What is to be deleted is found by its key or by the first bytes of a row, so no body's size or damage can stop it.
"""

from collections.abc import Iterator

from turnlane.billing.ledger import delete_ledger
from turnlane.conversations import files
from turnlane.deletion.events import close_mailbox
from turnlane.domain.base import MINUTE, Json
from turnlane.domain.errors import CapabilityMissing
from turnlane.store.format import Stored, Unreadable
from turnlane.store.kinds.accounts import AccountFence, Owned
from turnlane.store.kinds.conversations import Child, Conversation, QueuedTurn, Turn
from turnlane.store.kinds.deletions import StaleWorker, sweep_conversation_partition
from turnlane.store.kinds.runs import SLOTS_HELD, Entry, Run
from turnlane.store.kinds.schedules import Schedule
from turnlane.store.removal import Remover
from turnlane.store.rows import Delete, Overwrite, Tombstone
from turnlane.store.table import contended
from turnlane.wiring import Runtime

LONGEST_WORKER = 15 * MINUTE


@contended
def fence(runtime: Runtime, owner: str, conversation_id: str) -> Conversation | None:
    """Admission writes this row too, so from here on the conversation takes no run. None if it is already gone."""
    conversation = Conversation.surviving(runtime.table, owner, conversation_id)
    if conversation and not conversation.deleting:
        runtime.commit(conversation.but(deleting=True))
    return conversation


def fence_family(runtime: Runtime, owner: str, conversation_id: str) -> Iterator[str]:
    """Fence the conversation and its child threads, and yield the id of each run that may have yet to settle.

    The caller ends each run before it takes the next. Children are listed after that, since an ended run makes none.
    """
    if not (conversation := fence(runtime, owner, conversation_id)):
        return
    if conversation.holder:
        yield conversation.holder
    for run_id, receipt in QueuedTurn.stored(runtime.table, conversation.pk):
        if _opening(receipt).get("status") != "admitted":
            yield run_id
    for child_id in Child.ids(runtime.table, conversation.pk):
        yield from fence_family(runtime, owner, child_id)


def sweep(runtime: Runtime, remover: Remover, owner: str, conversation_id: str, *, last: bool) -> None:
    """The first sweep removes all content, and keeps only what leads the last one to wherever more could appear."""
    if conversation := Conversation.surviving(runtime.table, owner, conversation_id):
        for child_id in Child.ids(runtime.table, conversation.pk):
            sweep(runtime, remover, owner, child_id, last=last)
        close_mailbox(runtime, conversation)
        _delete_crons(runtime, conversation)
        files.detach_all(runtime, conversation)
        _sweep_runs(runtime, remover, conversation, last=last)
        sweep_conversation_partition(remover, conversation.pk, last=last)
        if last:
            _close(runtime, remover, conversation)
        else:
            _drop_title(runtime, owner, conversation_id)


def _delete_crons(runtime: Runtime, conversation: Conversation) -> None:
    """Each holds input for the conversation, and has nowhere else to send it."""
    owner = conversation.principal.owner
    for cron in [] if conversation.lineage else Schedule.crons_on(runtime.table, owner, conversation.id):
        cron.erase(runtime.table, runtime.clock.now())


def _sweep_runs(runtime: Runtime, remover: Remover, conversation: Conversation, *, last: bool) -> None:
    """A turn goes after its run, since it is what names the run. The last run has no turn if it never settled."""
    table, pk = runtime.table, conversation.pk
    for turn in Turn.stored(table, pk, page_size=50):
        if run_id := _opening(turn).get("runId"):
            _erase_run(runtime, remover, pk, run_id)
            remover.delete([turn.key])
    for run_id in filter(None, [conversation.last_run_id, *QueuedTurn.run_ids(table, pk)]):
        _erase_run(runtime, remover, pk, run_id)
    if Turn.any_in(table, pk):
        # These turns are too damaged to name their runs, so the owner's list of runs has to.
        for run in Run.all_of(table, conversation.principal.owner):
            if run.conversation_id == conversation.id:
                _erase_run(runtime, remover, pk, run.id)
    for worker in StaleWorker.in_conversation(table, pk):
        remover.wait_for(worker.until)
        if last:
            remover.objects(Run.at(worker.run_id).pk)


def _erase_run(runtime: Runtime, remover: Remover, conversation_pk: str, run_id: str) -> None:
    try:
        if not (run := Run.surviving(runtime.table, run_id)):
            return
        workers_until = None if run.settled_at is None else run.workers_until
    except (Unreadable, CapabilityMissing):
        workers_until = None
    if workers_until is None:
        _seal(runtime, run_id)
        workers_until = runtime.clock.now() + LONGEST_WORKER
    if workers_until > runtime.clock.now():
        runtime.commit(Overwrite(StaleWorker(pk=conversation_pk, run_id=run_id, until=workers_until)))
    Run.erase(remover, run_id, runtime.clock.now())
    remover.counts["runs"] += 1


@contended
def _seal(runtime: Runtime, run_id: str) -> None:
    """Take the next slot of a log that has not been seen to settle, so that whoever still writes to it loses."""
    if slot := Entry.next_slot(runtime.table, run_id):
        runtime.commit(Tombstone.of(slot, until=runtime.clock.now() + SLOTS_HELD))


@contended
def _drop_title(runtime: Runtime, owner: str, conversation_id: str) -> None:
    if (conversation := Conversation.surviving(runtime.table, owner, conversation_id)) and conversation.title:
        runtime.commit(conversation.but(title=None))


def _close(runtime: Runtime, remover: Remover, conversation: Conversation) -> None:
    """The ledger outlives its conversation, under an inventory row of its own, unless the account is going too."""
    owner = conversation.principal.owner
    closing: list[Delete | Overwrite] = [Overwrite(Tombstone.of(conversation.key()))]
    if conversation.lineage is None:
        closing.append(Delete(Owned.at(owner, "conversation", conversation.id)))
    if AccountFence.find(runtime.table, owner):
        delete_ledger(runtime, remover, owner, conversation.id)
    elif conversation.lineage is None:
        closing.append(Overwrite(Owned(owner=owner, kind="ledger", id=conversation.id)))
    runtime.commit(*closing)
    remover.counts["conversations"] += 1


def _opening(row: Stored) -> Json:
    try:
        return row.opening()
    except Unreadable:
        return {}
