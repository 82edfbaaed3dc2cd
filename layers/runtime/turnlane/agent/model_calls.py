"""A journalled model call: reserved and stored before it is made, retried here and nowhere else, billed per attempt."""

from __future__ import annotations

import asyncio
import random
import re
import time
from dataclasses import replace
from functools import partial
from typing import Any

from turnlane.agent.execution import Execution, LoadedAgent, Waiting
from turnlane.agent.journal import Journal
from turnlane.agent.providers.contract import ArgumentsOf, Completion, DeltaKind, Prompt, UnusableReply
from turnlane.agent.providers.models import format_problem, is_structured
from turnlane.billing import reservations
from turnlane.domain.base import SECOND
from turnlane.domain.config import LONGEST_STEP_SECONDS
from turnlane.domain.errors import ProviderError
from turnlane.domain.messages import Message
from turnlane.domain.money import Cap, FundsHeld, OutputRange, Rates
from turnlane.domain.parameters import OUTPUT_LIMITS, default_output, output_limit, thinking_budget
from turnlane.domain.run.recipes import Recipe, Sent
from turnlane.domain.run.records import ArgumentsDelta, CallFailed, CallFinished, CallStarted, Received
from turnlane.domain.run.work import ModelCall, Work
from turnlane.wiring import Runtime

# A call that can be given no more than this is not worth its input.
LEAST_OUTPUT = 100
# What a reply is taken to need where its size must be guessed. It limits nothing.
USUAL_OUTPUT = 4096
_NAMES_THE_LIMIT = re.compile(r"max[a-z_ ]{0,20}tokens", re.IGNORECASE)
_TOO_HIGH = re.compile(r"too (large|big|high)|exceed|at most|less than|maximum|range|between|<=| > ", re.IGNORECASE)
# A count is stored each time that it has grown by this much and by a tenth, so a short call costs no write.
STEP_CHARACTERS = 2_000
MAX_ATTEMPTS = 5
LONGEST_WAIT_SECONDS = 120
# Pacing a stream can put off its end by a window, which is too much for a short one.
UNPACED_SECONDS = 1
FUNDS_POLL_SECONDS = 0.5
# No call that holds a reservation lasts longer.
FUNDS_WAIT = LONGEST_STEP_SECONDS * SECOND


async def call_model(
    execution: Execution,
    agent: LoadedAgent,
    key: str,
    prompt: Prompt,
    recipe: Recipe,
    estimate: int,
    *,
    shows_summary: bool = False,
) -> ModelCall:
    """The finished call under `key`, made now unless an earlier worker finished it."""
    limit, caps = OutputLimit(execution.runtime, agent, prompt, estimate), execution.caps_over(agent)
    start = CallStarted(
        key=key,
        agent_id=agent.id,
        provider=agent.definition.provider or "",
        model=agent.definition.model or "",
        context=agent.context,
        scope=agent.scope,
        visible=agent.visible,
        structured=is_structured(prompt.response_format),
        shows_summary=shows_summary,
        prompt_estimate=estimate,
        rates=Rates.of(agent.facts),
        recipe=recipe,
    )
    while not (finished := execution.state.work.finished(key)):
        call_ids = _ids_shown(execution.state.work, key)
        await _begin_when_covered(execution, start, caps, limit.range)
        start = start.but(recipe=recipe.but(parts={}))
        covered = execution.state.work.calls[key].start.reserved_output
        writer = OutputWriter(execution.journal, start)
        attempt = replace(limit.applied(covered), call_ids=call_ids)
        try:
            if completion := await _complete(execution, start, attempt, writer):
                _check_format(prompt, completion)
            finish_call(execution, writer, completion, withdrawn=_spoils_format(execution, prompt, completion))
        except ProviderError as error:
            if limit.drop_if_refused(covered, error):
                fail_call(execution, writer, CallFailed(key=key, refused=True))
            else:
                await _retry_or_raise(execution, writer, error)
    return finished


def _ids_shown(work: Work, key: str) -> tuple[str, ...]:
    """A stream cannot take back a tool call's id, so a retry keeps those of the attempts before it."""
    if key not in work.calls:
        return ()
    return max((call.call_ids for call in work.attempts if call.start.key == key), key=len, default=())


async def _begin_when_covered(execution: Execution, start: CallStarted, caps: list[Cap], output: OutputRange) -> None:
    wait_until = execution.runtime.clock.now() + FUNDS_WAIT
    while not execution.out_of_time:
        if begin_call(execution, start, caps, output, wait_until):
            return
        await asyncio.sleep(FUNDS_POLL_SECONDS)
    raise Waiting


def begin_call(execution: Execution, start: CallStarted, caps: list[Cap], output: OutputRange, wait_until: int) -> bool:
    """Store the intent, with its reservation. Raises `RunFailure` if a cap or the balance cannot cover it.

    Before `wait_until`, it returns False instead if other calls have reserved the money and may give it back.
    """
    runtime, may_wait = execution.runtime, execution.runtime.clock.now() < wait_until
    if len(execution.state.attempts) > 1:
        execution.journal.offer(partial(reservations.release_abandoned, runtime))
    try:
        execution.journal.decide(
            lambda state: reservations.reserve(runtime, state, start, caps, output, may_wait=may_wait), push_later=True
        )
    except FundsHeld:
        return False
    return True


def finish_call(
    execution: Execution, writer: OutputWriter, completion: Completion | None, *, withdrawn: bool = False
) -> None:
    """With no completion, the call was preempted, and its message is what it had streamed."""
    call = execution.journal.so_far(writer.key)
    message = completion.message if completion else Message(role="assistant", content=call.text)
    as_streamed = message.content == call.text
    finished = CallFinished(
        key=writer.key,
        message=message.but(content="") if as_streamed else message,
        tokens=completion.tokens if completion else None,
        stop=completion.stop if completion else "preempted",
        as_streamed=as_streamed,
        withdrawn=withdrawn,
    )
    _close(execution, writer, finished, replace(call, finish=finished, message=message))


def fail_call(execution: Execution, writer: OutputWriter, failed: CallFailed) -> None:
    _close(execution, writer, failed, replace(execution.journal.so_far(failed.key), refused=failed.refused))


def _close(execution: Execution, writer: OutputWriter, record: CallFinished | CallFailed, closed: ModelCall) -> None:
    """Settle the call's reservation in the write that closes it. `closed` is the call as that write will leave it."""
    closed = replace(closed, unshown=writer.unshown, reported=record.tokens)
    if closed.estimated and writer.unshown:
        execution.journal.stage(Received(key=writer.key, unshown=writer.unshown))
    execution.journal.commit(
        record.but(sent=writer.sent), *reservations.release(execution.runtime, execution.state, [closed])
    )


async def _complete(
    execution: Execution, start: CallStarted, prompt: Prompt, writer: OutputWriter
) -> Completion | None:
    """None if a steer preempted the call. Only the reply that a person is watching can be preempted."""
    completing = execution.models.complete(start.provider, start.model, prompt, writer, writer.note_sent, writer.pace)
    if start.scope or not start.visible:
        return await completing
    call = asyncio.create_task(completing)
    preempted = execution.journal.when(lambda state: state.steering.wants_preemption)
    either: list[asyncio.Future[Any]] = [call, preempted]
    try:
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        return call.result() if call.done() else None
    finally:
        call.cancel()
        preempted.cancel()


def _check_format(prompt: Prompt, completion: Completion) -> None:
    """Only an answer is checked: not a reply that calls tools, nor one that is already known to be cut."""
    if completion.stop != "stop" or completion.message.tool_calls:
        return
    if problem := format_problem(prompt.response_format, completion.message.text):
        message = f"The model's reply does not fit the response format: {problem}."
        raise UnusableReply("invalid_structured_output", message, completion.tokens)


def _spoils_format(execution: Execution, prompt: Prompt, completion: Completion | None) -> bool:
    """Whether this is a remark on the way to a structured answer, which would not be JSON with that in front of it."""
    if not (completion and is_structured(prompt.response_format) and completion.message.text.strip()):
        return False
    asked = {call.name for call in completion.message.tool_calls}
    return bool(asked) and asked.isdisjoint(tool.name for tool in execution.state.envelope.payload.client_tools)


async def _retry_or_raise(execution: Execution, writer: OutputWriter, error: ProviderError) -> None:
    """Failures are counted in the log, so the bound holds from one worker to the next."""
    failures = sum(call.start.key == writer.key and not call.abandoned for call in execution.state.work.attempts)
    # Rate limits are mostly by the minute, so the waits after one add up to more than that.
    backoff = 2 ** (failures + 2 if error.code == "provider_rate_limited" else failures - 2)
    wait = random.uniform(0.5, 1) * backoff if error.retry_after is None else error.retry_after
    again = error.retryable and failures < MAX_ATTEMPTS and wait <= LONGEST_WAIT_SECONDS
    tokens = error.tokens if isinstance(error, UnusableReply) else None
    fail_call(execution, writer, CallFailed(key=writer.key, refused=error.refused, withdrawn=again, tokens=tokens))
    if not again:
        raise error
    await execution.runtime.clock.sleep(wait)


class OutputLimit:
    """The output limit that a call is sent. Money lowers it only when there is too little for more.

    A limit that the request or the agent set must be covered whole. Without one, a call has what is covered.
    So does a title, whose limit is far above its need, and must not make the reply beside it shorter.
    """

    def __init__(self, runtime: Runtime, agent: LoadedAgent, prompt: Prompt, estimate: int) -> None:
        asked = output_limit(prompt.parameters) or prompt.max_output_tokens
        thinking = thinking_budget(prompt.parameters)
        parameters = {name: value for name, value in prompt.parameters.items() if name not in OUTPUT_LIMITS}
        self._prompt = replace(prompt, parameters=parameters, max_output_tokens=asked or agent.facts.max_output_tokens)
        traits = runtime.config.traits(agent.definition.provider, agent.definition.model or "")
        default = default_output(traits.default_output_tokens, prompt.parameters)
        unset = default or max(agent.facts.context_window - estimate, LEAST_OUTPUT)
        most = self._prompt.max_output_tokens or unset
        whole = asked and agent.context != "title"
        self.range = OutputRange(most if whole else min(most, LEAST_OUTPUT + thinking), most)
        self._may_drop = not (default or self._prompt.max_output_tokens)
        self._dropped = False

    def applied(self, covered: int | None) -> Prompt:
        """The prompt for an attempt whose reservation covers that many tokens, or that needed none."""
        limit = covered if self._binds(covered) else self._prompt.max_output_tokens
        return replace(self._prompt, max_output_tokens=limit, reserved_output=covered)

    def drop_if_refused(self, covered: int | None, error: ProviderError) -> bool:
        """Whether to try again with no limit, because the provider found ours too high.

        The model then cannot write as much as was covered, so its own maximum keeps it within the reservation.
        That may be so only for a prompt as long as this one, so it says nothing about any other call.
        """
        if not (covered and error.refused and self._may_drop and self._binds(covered)):
            return False
        too_high = error.code == "provider_rejected" and all(
            way.search(error.message) for way in (_NAMES_THE_LIMIT, _TOO_HIGH)
        )
        self._dropped = too_high or error.code == "context_length_exceeded"
        return self._dropped

    def _binds(self, covered: int | None) -> bool:
        return covered is not None and covered < self.range.most and not self._dropped


class OutputWriter:
    """Puts one attempt's output in the journal as it arrives: what is shown as deltas, and the rest as a count.

    `unshown` counts the output of a hidden call, which is billed if it breaks off.
    """

    def __init__(self, journal: Journal, start: CallStarted) -> None:
        self.key = start.key
        self.unshown = 0
        self.sent: Sent | None = None
        self._journal = journal
        self._start = start
        self._stored = 0
        self._first_shown: float | None = None

    @property
    def paced(self) -> bool:
        """Output that has been shown for a while is read only as often as it is stored."""
        return self._first_shown is not None and time.monotonic() - self._first_shown > UNPACED_SECONDS

    async def pace(self) -> None:
        if self.paced:
            await self._journal.intake.wait()

    def note_sent(self, sent: Sent) -> None:
        self.sent = sent

    def __call__(self, kind: DeltaKind, text: str) -> None:
        if isinstance(kind, ArgumentsOf):
            if self._start.visible:
                self._first_shown = self._first_shown or time.monotonic()
                self._journal.stream_arguments(
                    ArgumentsDelta(key=self.key, call_id=kind.call_id, name=kind.name, text=text)
                )
                return
        elif kind != "unshown" and (self._start.visible or (self._start.shows_summary and kind == "text")):
            self._first_shown = self._first_shown or time.monotonic()
            self._journal.stream(self.key, kind, text)
            return
        self.unshown += len(text)
        if self.unshown - self._stored >= max(STEP_CHARACTERS, self._stored // 10):
            self._stored = self.unshown
            self._journal.commit(Received(key=self.key, unshown=self.unshown))
