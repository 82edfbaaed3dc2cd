"""The requests of a run's model calls, built again by the code that built them, and checked against their hashes."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from turnlane.agent.context import recipes
from turnlane.agent.context.prompts import Prompts
from turnlane.agent.context.summaries import summary_prompt
from turnlane.agent.execution import Execution, LoadedAgent
from turnlane.agent.journal import Journal
from turnlane.agent.providers import Models
from turnlane.agent.providers.bodies import hash_of
from turnlane.agent.providers.contract import Prompt
from turnlane.agent.tools.toolbox import Toolbox
from turnlane.domain.base import Json
from turnlane.domain.config import Agent
from turnlane.domain.errors import NotFound, ProviderError
from turnlane.domain.run.envelope import Selection, TurnInput
from turnlane.domain.run.records import CallStarted
from turnlane.domain.run.work import ModelCall
from turnlane.runs.log import RunLog
from turnlane.wiring import Runtime


@dataclass(frozen=True)
class Rebuilt:
    """A call has no `prompt` if a user's graph made it, or a release that stored no recipe."""

    call: ModelCall
    prompt: Prompt | None = None
    body: Json | None = None

    @property
    def exact(self) -> bool:
        return bool(self.body and self.call.sent and self.call.sent.hash == hash_of(self.body))


async def rebuild(log: RunLog, first: int = 0) -> AsyncIterator[Rebuilt]:
    """Each attempt at a call, from the one numbered `first` on. The log must have been opened with its records.

    The records are folded once more, so that each prompt is built from the run as it stood then.
    """
    runtime, then = log.runtime, RunLog(log.runtime, log.state.id, "whole")
    execution = Execution(runtime, Journal(then), Models(runtime), Toolbox(runtime), yield_at=0, base_url=None)
    prompts, parts_of = Prompts(execution), cache(partial(_parts_of, runtime))
    for record in log.state.records:
        then.state.apply(record, 0)
        if not isinstance(record, CallStarted) or (number := len(then.state.work.attempts) - 1) < first:
            continue
        call = log.state.work.attempts[number]
        if not (recipe := record.recipe):
            yield Rebuilt(call)
            continue
        window = await prompts.window_of(_agent_of(runtime, record), recipe)
        if recipe.cut:
            prompt = summary_prompt(window, recipe.cut, recipe.whole)
        else:
            parts = recipes.parts_in(then.state.work) | (parts_of(recipe.setup_in) if recipe.setup_in else {})
            request = TurnInput() if record.scope else then.state.envelope.payload
            base = recipes.base_of(recipe, parts, request, _configured(execution, record.agent_id))
            prompt = replace(base, messages=window.squeezed().messages())
        prompt, body = replace(prompt, max_output_tokens=call.sent.max_output_tokens if call.sent else None), None
        with suppress(ProviderError):
            body = execution.models.request(record.provider, record.model, prompt, call.sent)
        yield Rebuilt(call, prompt, body)


def _agent_of(runtime: Runtime, start: CallStarted) -> LoadedAgent:
    """As much of the agent as choosing its messages needs."""
    agent = Agent(provider=start.provider, model=start.model)
    selection = Selection(agent_id=start.agent_id, name=start.agent_id)
    return LoadedAgent(selection, agent, runtime.config.facts(agent, start.model), start.scope)


def _configured(execution: Execution, agent_id: str) -> Json:
    lead = execution.state.accepted.selection
    agent = (lead.definition if lead.agent_id == agent_id else None) or execution.runtime.config.agents.get(agent_id)
    return agent.model_parameters if agent else {}


def _parts_of(runtime: Runtime, run_id: str) -> dict[str, Json]:
    with suppress(NotFound):
        return recipes.parts_in(RunLog.open(runtime, run_id).state.work)
    return {}
