"""A team from `subagents.graphs`, which works as one foreground subagent. Its members go in waves, along direct edges.

A member whose work is in the log makes no call again, so a new worker just starts from the first wave.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from turnlane.agent.execution import Execution, Waiting
from turnlane.domain.config import SubagentTeam
from turnlane.domain.edges import Arrival, Routes, Visit, prompt_for, wave_after
from turnlane.domain.run.envelope import Selection
from turnlane.domain.run.records import Said

# Runs a member under a thread's key, on the messages with the given keys. Returns those keys, and then its own.
RunMember = Callable[[Selection, str, list[str]], Awaitable[list[str]]]


@dataclass(frozen=True)
class TeamWork:
    execution: Execution
    team: SubagentTeam
    scope: str
    brief_key: str
    run_member: RunMember

    async def run(self) -> list[str]:
        """The keys of the result agent's last messages."""
        routes = Routes(
            self.team.entry_agent_id, [edge.model_copy(update={"edge_type": "direct"}) for edge in self.team.edges]
        )
        visits: list[Visit] = []
        while arrivals := routes.next_wave(visits):
            wave = [self._visit(arrival, place, visits) for place, arrival in enumerate(arrivals)]
            visits = [*visits, *_finished(await asyncio.gather(*wave, return_exceptions=True))]
        return next(visit["keys"] for visit in reversed(visits) if visit["agent"] == self.team.result_agent_id)

    async def _visit(self, arrival: Arrival, place: int, visits: list[Visit]) -> Visit:
        execution, wave = self.execution, wave_after(visits)
        thread, said = f"{self.scope}/{wave}-{arrival['agent']}", [key for visit in visits for key in visit["keys"]]
        given = [self.brief_key, *([] if arrival["exclude_results"] else said)]
        if arrival["prompt"]:
            given.append(key := f"{thread}/prompt")
            if key not in execution.state.work.said:
                names = {name: execution.versions.select(name).name for name in self.team.agent_ids}
                execution.journal.commit(Said(key=key, message=prompt_for(arrival, execution.state.work, said, names)))
        seen = await self.run_member(execution.versions.select(arrival["agent"]), thread, given)
        return Visit(
            agent=arrival["agent"], wave=wave, place=place, keys=seen[len(given) :], handoffs={}, calls_client=False
        )


def _finished(outcomes: list[Visit | BaseException]) -> list[Visit]:
    """A failure ends the team's work. Otherwise it waits for all that its members wait for."""
    for outcome in outcomes:
        if isinstance(outcome, BaseException) and not isinstance(outcome, Waiting):
            raise outcome
    if waits := [outcome for outcome in outcomes if isinstance(outcome, Waiting)]:
        raise Waiting([request for wait in waits for request in wait.requests])
    return [outcome for outcome in outcomes if not isinstance(outcome, BaseException)]
