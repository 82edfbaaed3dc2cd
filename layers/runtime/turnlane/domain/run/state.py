"""What a run's log adds up to. Every reader and writer folds the same records through this one class.

A new record needs its class in `records.py` and a case in `RunState.apply`. A new frame needs its class in
`schemas/frames.py`, in the union `EventFrame`, and a case that gives it to `stream.emit`. One that changes nothing else
needs no case: put it in the union `Notice`, and store it with `Announced.of`.
"""

from dataclasses import dataclass
from typing import Any, Literal

from turnlane.domain.base import Json, iso
from turnlane.domain.messages import CUTS_BY_CODE, Cut, Message, ToolResult
from turnlane.domain.money import Charge, Usage
from turnlane.domain.run import records as r
from turnlane.domain.run.envelope import Envelope, Plan
from turnlane.domain.run.outputs import Outputs, excerpt
from turnlane.domain.run.reply import Stream
from turnlane.domain.run.steering import Steering
from turnlane.domain.run.work import CANCELLED, ModelCall, ToolStep, Work
from turnlane.schemas import actions, compact, frame_data, replies
from turnlane.schemas import frames as f

# What a state holds. An `outline` has a bounded part of the tools' outputs, and no checkpoints. Only a worker needs the
# `whole`. One with `records` has the checkpoints, and the records themselves. Frames and the reply are the same in all.
Detail = Literal["outline", "checkpoints", "records", "whole"]

# The name under which a run carries how full its latest prompt was.
CONTEXT_USAGE = "contextUsage"

# So few characters that an unsaved run's turn fits in its row.
UNSAVED_TEXT = 8_000
UNSAVED_NOTE = "[The rest of this turn could not be saved. Any tools that it called may have acted.]"


@dataclass
class Attempt:
    """One worker's hold on the run. It is `released` once the worker has yielded or paused."""

    fence: r.Fenced
    started_at: int
    released_at: int | None = None

    @property
    def released(self) -> bool:
        return self.released_at is not None


@dataclass
class Pause:
    request: r.Paused
    started_at: int
    verdicts_before: dict[str, r.Verdict]
    resumed: r.Resumed | None = None
    resumed_at: int | None = None


class RunState:
    """One with a `subtotal` has skipped the records that it stands for. It has the run's status, usage, pause, waiting
    steers and subscribers, and the frames that come after. Its final frame lacks the reply, which the saved turn has.
    """

    accepted: r.Accepted

    def __init__(self, run_id: str, detail: Detail = "outline") -> None:
        self.id = run_id
        self.detail = detail
        self.admitted: r.Admitted | None = None
        self.ended: r.Ended | None = None
        self.subtotal: r.Subtotal | None = None
        self.unsaved = False
        self.saved = False
        self.settled = False
        self.times: dict[str, int] = {}
        self.attempts: list[Attempt] = []
        self.pauses: list[Pause] = []
        self.verdicts: dict[str, r.Verdict] = {}
        self.subscribers: dict[str, r.Subscribed] = {}
        self.watched = False
        self.budget_id: str | None = None
        self.shared_members: set[str] = set()
        self.depths = {"": 0}
        self.carried: dict[str, Any] = {}
        self.checkpoints: list[Json] = []
        self.records: list[r.Record] = []
        self.work = Work()
        self.outputs = Outputs(run_id)
        self.steering = Steering()
        self.stream = Stream(run_id, self.outputs)

    # What it adds up to

    @property
    def envelope(self) -> Envelope:
        return self.accepted.envelope

    @property
    def plan(self) -> Plan:
        assert self.admitted, "a queued run has no plan yet"
        return self.admitted.plan

    @property
    def frames(self) -> list[f.Frame]:
        return self.stream.after(0)

    @property
    def pause(self) -> Pause | None:
        """The pause that is waiting for an answer."""
        return self.pauses[-1] if self.pauses and not self.pauses[-1].resumed and not self.ended else None

    @property
    def status(self) -> replies.RunStatus:
        if self.settled and self.ended:
            return self.ended.status
        return "requires_action" if self.pause else "running" if self.admitted else "queued"

    @property
    def cut(self) -> Cut | None:
        """Why the reply is not whole. A cut inside tool calls counts only if it failed the run, as none was made."""
        if self.ended and self.ended.error and self.ended.error.code in CUTS_BY_CODE:
            return CUTS_BY_CODE[self.ended.error.code]
        shown = (self.work.calls[key] for key in reversed(self.work.kept) if key in self.work.calls)
        return next((call.cut for call in shown if not call.tools and call.cut), None)

    @property
    def finish_reason(self) -> replies.FinishReason | None:
        """Only a reply that was cut has one."""
        return cut.finish_reason if (cut := self.cut) else None

    @property
    def context_usage(self) -> replies.ContextUsage | None:
        return self.carried.get(CONTEXT_USAGE)

    def held_by(self, token: str) -> bool:
        return bool(self.attempts) and self.attempts[-1].fence.token == token

    def workers_until(self, drained: str | None) -> int:
        """The last deadline of the workers that neither let go of the run nor are known to have returned."""
        unseen = (attempt.fence for attempt in self.attempts if not attempt.released)
        return max((fence.deadline for fence in unseen if fence.token != drained), default=0)

    def charges(self) -> list[Charge]:
        return [call.charge(self.id) for call in self.work.attempts if not call.open]

    def usage(self) -> replies.UsageTotals:
        return sum(map(Usage.of, self.charges()), self.subtotal.usage if self.subtotal else Usage()).describe()

    def transcript(self) -> list[Message]:
        """What this turn adds to the history that later turns see."""
        if self.unsaved:
            asked = self.envelope.payload.last_user_text()
            said = f"{self._fitted(self.stream.reply.text)}\n\n{UNSAVED_NOTE}".lstrip()
            return [Message(role="user", content=self._fitted(asked)), Message(role="assistant", content=said)]
        return [*self.envelope.payload.transcript(), *self.work.messages(self.work.kept)]

    def is_for_client(self, tool: ToolStep) -> bool:
        """Whether the call is left for the client to make."""
        offered = any(spec.name == tool.call.name for spec in self.envelope.payload.client_tools)
        return offered and tool.author is not None and not tool.scope

    # What clients are shown

    def pending_action(self) -> actions.PendingAction | None:
        return self._action(pause) if (pause := self.pause) else None

    def leftover_steers(self) -> list[replies.PendingSteer]:
        """Steers that the run accepted and ended without applying, each with the reason."""
        if not self.ended:
            return []
        status = self.ended.status
        return [
            {**steer.describe(), "reason": "continuation_limit" if status == "complete" else status}
            for steer in self.steering.waiting
        ]

    def request_message(self) -> replies.RequestMessage:
        payload = self.envelope.payload
        message = replies.RequestMessage(
            messageId=self.plan.message_id,
            conversationId=self.plan.conversation_id,
            parentMessageId=self.plan.parent_message_id,
            sender="User",
            isCreatedByUser=True,
            origin=None if self.plan.origin == "user" else self.plan.origin,
            text=self._fitted(payload.text),
            quotes=None if self.unsaved else payload.quotes or None,
            files=[replies.FileId(file_id=file_id) for file_id in payload.file_ids] or None,
            createdAt=iso(self.accepted.created_at),
        )
        return compact(message)

    def reply_message(self) -> replies.ReplyMessage:
        assert self.ended
        text, content = self._fitted(self.stream.reply.text), self.stream.reply.content
        message = replies.ReplyMessage(
            messageId=self.plan.reply_id,
            conversationId=self.plan.conversation_id,
            parentMessageId=self.plan.message_id,
            runId=self.id,
            sender=self.accepted.selection.name,
            isCreatedByUser=False,
            endpoint="agents",
            model=self.accepted.selection.agent_id,
            text=text,
            content=[{"type": "text", "text": text}, content[-1]] if self.unsaved else content,
            attachments=None if self.unsaved else self.stream.attachments or None,
            citations=None if self.unsaved else [*self.stream.citations.values()] or None,
            unfinished=self.ended.status == "aborted" or bool(self.cut),
            finish_reason=self.finish_reason,
            error=self.ended.status == "error",
            metadata=compact(replies.ReplyMetadata(usage=self.usage(), contextUsage=self.context_usage)),
            createdAt=iso(self.times["Ended"]),
        )
        return compact(message)

    def _action(self, pause: Pause) -> actions.PendingAction:
        action = actions.PendingAction(
            actionId=pause.request.action_id,
            streamId=self.plan.conversation_id,
            conversationId=self.plan.conversation_id,
            runId=self.id,
            responseMessageId=self.plan.reply_id,
            payload=pause.request.payload,
            createdAt=pause.started_at,
            expiresAt=pause.request.expires_at,
            roles=pause.request.roles or None,
        )
        return compact(action)

    def _final_frame(self, conversation: replies.ConversationSummary) -> f.FinalFrame:
        assert self.ended
        frame = f.FinalFrame(
            final=True,
            conversation=conversation if self.admitted else None,
            title=conversation.get("title"),
            requestMessage=self.request_message() if self.admitted else None,
            responseMessage=self.reply_message() if self.admitted and not self.subtotal else None,
            generationProtocolVersion=replies.VERSION,
        )
        if self.ended.status == "aborted":
            frame["aborted"], frame["earlyAbort"] = True, not self.admitted
        if error := self.ended.error:
            frame["error"] = {"code": error.code, "message": error.message}
        if steers := self.leftover_steers():
            frame["pendingSteers"] = steers
        if reason := self.finish_reason:
            frame["finish_reason"] = reason
        return frame

    def _fitted(self, text: str) -> str:
        return excerpt(text, UNSAVED_TEXT) if self.unsaved else text

    # The fold

    def apply(self, record: r.Record, at: int, place: str = "") -> None:  # noqa: C901
        """One case for each kind of record, grouped as in `records.py`. `place` is where the record is in the log."""
        self.stream.at, self.outputs.place = at, place
        self.times.setdefault(record.tag, at)
        if self.detail == "records":
            self.records.append(record)
        match record:
            # From acceptance to settlement
            case r.Accepted():
                self.accepted = record
            case r.Admitted():
                self._admit(record)
            case r.Fenced():
                self._abandon_calls(at, withdrawn=True)
                self.attempts.append(Attempt(record, at))
            case r.Yielded():
                self.attempts[-1].released_at = at
            case r.Ended():
                self._end(record, at)
            case r.Unsaved():
                self.ended, self.unsaved = r.Ended(status="error", error=record.error), True
                self.stream.reply.fail(record.error.message)
            case r.Saved():
                self.saved = True
            case r.Settled():
                self.settled = True
                self.stream.emit(self._final_frame(record.conversation))

            # Model calls
            case r.Delta():
                call = self.work.calls[record.key]
                call.receive(record)
                self.stream.write(call, record.kind, record.text)
            case r.ArgumentsDelta():
                call = self.work.calls[record.key]
                call.receive(record)
                self.stream.replies[call.start.scope].write_arguments(call, record, at)
            case r.CallStarted():
                self._withdraw_replaced(self.work.start(record, at))
            case r.ReservationExtended():
                call = self.work.calls[record.key]
                call.start = call.start.but(reserved=record.reserved, reserved_output=record.reserved_output)
            case r.Received():
                self.work.calls[record.key].unshown = record.unshown
            case r.CallFinished():
                self._withdraw_replaced(self.work.calls[record.key])
                self.stream.finish(self.work.finish(record, at))
            case r.CallFailed():
                call = self.work.calls[record.key]
                call.refused, call.reported, call.sent = record.refused, record.tokens or call.reported, record.sent
                self._cut_short(call, at, withdrawn=record.withdrawn, status="failed")
            case r.Said():
                self.work.say(record.key, [record.message], keep=record.keep)
            case r.StoreWritten():
                pass
            case r.BudgetShared(agent_id=""):
                self.budget_id = self.id
            case r.BudgetShared():
                self.shared_members.add(record.agent_id)
            case r.ReservationsReleased():
                for call in self.work.attempts:
                    call.released = call.abandoned
            case r.Replied():
                self.stream.show(self.work.reply(record, at))
            case r.Retracted():
                call = self.work.calls[record.key]
                self.work.retract(call)
                self.stream.replies[call.start.scope].withdraw(record.key)

            # Tool calls
            case r.ToolAsked():
                tool = self.work.ask(record)
                if tool.author:
                    self.stream.replies[tool.scope].ask(tool, tool.author, at)
            case r.ProgramStarted():
                tool = self.work.tools[record.key]
                tool.started_at, tool.projection = at, record.projection
            case r.ToolStarted():
                tool = self.work.tools[record.key]
                tool.started_at, tool.call = at, record.edited or tool.call
            case r.ToolPutOff():
                self.work.tools[record.key].put_off(record.inquiry)
            case r.ToolFinished():
                self._answer(self.work.tools[record.key], record.result, at)
            case r.ConditionChecked():
                self.work.tools[record.key].conditions[record.when] = record.holds
            case r.CallbackOpened() | r.CallbackPromised() | r.CallbackTaken():
                self.work.tools[record.key].note_callback(record)
            case r.SubagentStarted():
                tool = self.work.tools[record.scope]
                self.depths[record.scope] = self.depths[tool.scope] + 1
                self.stream.start_subagent(record, tool, self.depths[record.scope])

            # Steering
            case r.SteerQueued():
                self.steering.queue(record, at)
            case r.SteerArmed():
                steer = self.steering.arm(record.id)
                armed: frame_data.ArmedSteer = {**steer.ids(), "preempt": True, "preemptRevision": steer.revision}
                updated = frame_data.SteersUpdated(conversationId=self.plan.conversation_id, steers=[armed])
                self.stream.emit({"event": "on_steer_updated", "data": updated})
            case r.SteerCancelled():
                self.steering.steers[record.id].status = "cancelled"
            case r.SteersApplied():
                for steer in self.steering.apply(record):
                    self.work.say(record.key, [steer.message()], keep=True)
                    self.stream.reply.steer(steer, self.plan.conversation_id)

            # Pauses
            case r.Paused():
                self.attempts[-1].released_at = at
                if record.refusal:
                    self.verdicts = self.pauses[-1].verdicts_before
                self.pauses.append(Pause(record, at, self.verdicts))
                self.stream.emit({"event": "on_pending_action", "data": self._action(self.pauses[-1])})
            case r.Resumed():
                self.pauses[-1].resumed, self.pauses[-1].resumed_at = record, at
                self.verdicts = self.verdicts | record.verdicts
                resolved = frame_data.ActionResolved(
                    actionId=record.action_id, expired=record.expired, decidedBy=record.by
                )
                self.stream.emit({"event": "on_action_resolved", "data": compact(resolved)})

            # Listeners
            case r.Subscribed():
                self.subscribers[record.connection_id] = record
            case r.Unsubscribed():
                self.subscribers.pop(record.connection_id, None)
            case r.Watched():
                self.watched = True

            # In place of earlier records
            case r.Subtotal():
                self._skip_to(record, at)

            # Whatever else the engine keeps
            case r.Announced():
                self.stream.replies[record.scope].emit(record.notice)
            case r.Carried():
                self.carried[record.name] = record.value
            case r.Checkpointed():
                if self.detail != "outline":
                    self.checkpoints.append(record.operation)
            case _:
                raise NotImplementedError(f"The fold has no case for {record.tag}.")

    def _admit(self, record: r.Admitted) -> None:
        plan = record.plan
        self.admitted, self.budget_id = record, plan.budget_id
        self.stream.shows_reasoning = plan.depth == 0
        self.stream.reply.message_id = plan.reply_id
        frame = f.CreatedFrame(
            created=True, message=self.request_message(), streamId=plan.conversation_id, responseMessageId=plan.reply_id
        )
        self.stream.emit(frame)
        self.stream.keep(self.envelope.payload, self.accepted.selection.agent_id)

    def _skip_to(self, subtotal: r.Subtotal, at: int) -> None:
        """It follows the run's admission. A worker had the run by then, though the subtotal does not say which."""
        self.subtotal, self.steering = subtotal, Steering(skipped=subtotal.steers)
        self.subscribers = {each.connection_id: each for each in subtotal.subscribers}
        self.attempts = [Attempt(r.Fenced(token="", execution=0, deadline=0), at)]
        self.watched = subtotal.watched
        self.stream.skip_to(subtotal.stream)

    def _withdraw_replaced(self, call: ModelCall) -> None:
        """Two answers joined are not JSON. Calls can overlap, so this is done as one starts and again as it ends."""
        if call.start.structured and call.start.visible:
            if self.subtotal:
                raise r.NeedsWholeLog
            for earlier in self.work.calls.values():
                if earlier.start.scope == call.start.scope and earlier.message and earlier.message.text:
                    self.stream.replies[call.start.scope].withdraw(earlier.start.key)

    def _cut_short(self, call: ModelCall, at: int, *, withdrawn: bool, status: replies.StepStatus) -> None:
        self.work.cut_short(call, at, withdrawn=withdrawn)
        self.stream.cut_short(call, status, withdrawn=withdrawn)

    def _abandon_calls(self, at: int, *, withdrawn: bool) -> None:
        calls = [call for call in self.work.calls.values() if call.open]
        if self.subtotal and len(calls) > 1:
            raise r.NeedsWholeLog  # They close in the order of their first attempts.
        for call in calls:
            call.abandoned = True
            self._cut_short(call, at, withdrawn=withdrawn, status="cancelled")

    def _answer(self, tool: ToolStep, result: ToolResult, at: int) -> None:
        self.work.answer(tool, result, at)
        self.stream.answer(tool, self.plan.conversation_id)
        if self.detail != "whole":
            self.outputs.bound(tool)

    def _end(self, record: r.Ended, at: int) -> None:
        """Keep what was shown, and give every open call a result: a subagent's own calls before its parent's."""
        self.ended = record
        self._abandon_calls(at, withdrawn=False)
        for tool in sorted(self.work.tools.values(), key=lambda tool: -self.depths[tool.scope]):
            if tool.result is None and not (record.status == "complete" and self.is_for_client(tool)):
                self._answer(tool, CANCELLED, at)
        if record.status == "error" and record.error:
            self.stream.reply.fail(record.error.message)
