"""Taking the result that another system posts for a tool call. It is a write to the log, whatever the run is doing."""

from turnlane.domain.base import digest
from turnlane.domain.errors import Conflict, NotFound
from turnlane.domain.run.callbacks import Report
from turnlane.domain.run.records import CallbackTaken, ToolFinished
from turnlane.domain.run.state import RunState
from turnlane.domain.run.work import ToolStep
from turnlane.runs.control import going_on
from turnlane.runs.log import RunLog
from turnlane.store.kinds.runs import Decision
from turnlane.store.rows import Erased
from turnlane.wiring import Runtime


def take(runtime: Runtime, run_id: str, secret: str, report: Report) -> bool:
    """Make the report its call's result. The same report again changes nothing, and returns False."""
    try:
        return _take(RunLog.open(runtime, run_id), digest(secret), report)
    except (NotFound, Erased):
        raise _no_such_callback() from None


def _take(log: RunLog, secret_hash: str, report: Report) -> bool:
    def decide(state: RunState) -> Decision:
        steps = state.work.tools.values()
        step = next((each for each in steps if each.callback and secret_hash in each.callback.secret_hashes), None)
        if not (step and step.callback):
            raise _no_such_callback()
        result, fingerprint = report.tool_result(), report.fingerprint()
        if step.callback.taken == fingerprint:
            return []
        if step.callback.taken:
            raise Conflict("CALLBACK_ANSWERED", "This callback has been given a different answer, which stands.")
        if step.result or step.callback.expires_at <= log.runtime.clock.now():
            raise Conflict(
                "CALLBACK_CLOSED", "The call waits no more: it expired, was aborted, or was answered at once."
            )
        if result.failed:
            result = result.but(output=log.runtime.project.redact(result.output))
        taken = CallbackTaken(key=step.key, fingerprint=fingerprint)
        return [taken, ToolFinished(key=step.key, result=result), *_resuming(log, step)]

    return log.append(decide)


def _resuming(log: RunLog, step: ToolStep) -> Decision:
    """The run goes on once an agent has all the results that it waits for. A pause for anything else stays."""
    pause, steps = log.state.pause, log.state.work.tools
    if pause is None or step.key not in pause.request.subjects.values():
        return []
    others = (steps[key] for key in pause.request.subjects.values() if key != step.key)
    if any(other.author is step.author and other.result is None for other in others):
        return []
    return going_on(log, pause.request.action_id)


def _no_such_callback() -> NotFound:
    return NotFound("CALLBACK_NOT_FOUND", "There is no such callback. Its run may have been deleted.")
