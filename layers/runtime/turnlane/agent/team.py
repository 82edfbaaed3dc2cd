"""The run's own agent and the others that its edges lead to, as a LangGraph graph with a node for each.

A wave of agents is one step of that graph, and each node runs the graph of `graph.py`. An agent with no edges runs
that graph alone. A new worker reads the finished waves from the log, where a thread's key is `ROUND/WAVE-AGENT`.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Annotated, Any, Self, TypedDict, cast

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime as GraphRuntime
from langgraph.types import Command, Send

from turnlane.access.agents import definition_of, select_agent
from turnlane.agent.execution import BuiltIn, LoadedAgent, Waiting
from turnlane.agent.graph import AGENT, UNLIMITED, StepLimit, Thread, calls_client, goes_on, logged_steps, run_agent
from turnlane.agent.loading import AgentLoader
from turnlane.agent.user_graph.source import Graph, load_graph
from turnlane.domain.base import Json, digest
from turnlane.domain.config import Agent, Edge
from turnlane.domain.edges import Arrival, Link, Routes, Visit, chain, ends, prompt_for, wave_after
from turnlane.domain.errors import Forbidden, NotFound, RunFailure
from turnlane.domain.identity import Principal
from turnlane.domain.messages import Message, ToolResult, ToolSpec
from turnlane.domain.run.envelope import Selection
from turnlane.domain.run.records import Announced, Replied, Said
from turnlane.domain.run.work import ModelCall, ToolStep
from turnlane.schemas.frame_data import AgentHidden, AgentShown
from turnlane.wiring import Runtime

MAX_TOOL_NAME = 64
_RESERVED_BY_LANGGRAPH = re.compile(r"__.*|configurable|checkpoint_(id|ns|map)")


async def graph_of(
    runtime: Runtime, principal: Principal, agent_id: str, config: RunnableConfig | None = None
) -> Graph:
    """The compiled graph that a run of the agent executes, to draw or inspect. `config` is for a user's factory."""
    select, definition = partial(select_agent, runtime, principal), partial(definition_of, runtime)
    lead = select(agent_id)
    if ref := definition(lead).graph:
        return await load_graph(runtime, ref, config or {"configurable": {}})
    return Team.gather(lead, select, definition).graph


@dataclass(frozen=True)
class Team:
    members: dict[str, Selection]
    routes: Routes

    @classmethod
    def gather(
        cls, lead: Selection, select: Callable[[str], Selection], definition: Callable[[Selection], Agent]
    ) -> Self:
        """Select every agent that the lead's edges name, and take in its own edges too."""
        members, edges = {lead.agent_id: lead}, [*definition(lead).edges, *chain(lead.agent_id, definition(lead))]
        for edge in edges:
            for agent_id in [*ends(edge.source), *ends(edge.to)]:
                if agent_id in members:
                    continue
                try:
                    members[agent_id] = select(agent_id)
                except (Forbidden, NotFound) as error:
                    message = f"An edge leads to an agent that cannot be used. {error.message}"
                    raise RunFailure(error.code, message) from None
                edges += [own for own in definition(members[agent_id]).edges if own not in edges]
        return cls(members, Routes(lead.agent_id, edges))

    @property
    def graph(self) -> Graph:
        routes = self.routes
        return _team_graph(tuple(self.members), routes.starters(), routes.links()) if routes.edges else AGENT


def _in_order(visits: list[Visit], more: list[Visit]) -> list[Visit]:
    return sorted([*visits, *more], key=operator.itemgetter("wave", "place"))


class TeamState(TypedDict):
    """`visits` is the work that agents have finished. `waiting` has the agents that cannot finish in this attempt."""

    visits: Annotated[list[Visit], _in_order]
    waiting: Annotated[dict[str, Waiting], operator.or_]


@dataclass
class TeamProgram:
    """Each round starts with the run's own agent, which sees all that the run has said so far."""

    loader: AgentLoader
    context: str

    def __post_init__(self) -> None:
        self._execution, self._state = self.loader.execution, self.loader.execution.state
        versions, lead = self._execution.versions, self._state.accepted.selection
        self._lead = versions.definition(lead)
        self.team = Team.gather(lead, versions.select, versions.definition)

    async def advance(self) -> None:
        if not self.team.routes.edges:
            agent = await self.loader.load(self._state.accepted.selection, context=self.context)
            thread = Thread(self._execution, self.loader.prompts, agent, self._round, self._limit)
            await run_agent(thread, self._earlier_rounds())
            return
        start = TeamState(visits=self._finished_waves(), waiting={})
        final = await self.team.graph.ainvoke(start, UNLIMITED, context=self)
        if waiting := final["waiting"]:
            raise Waiting([request for agent_id in sorted(waiting) for request in waiting[agent_id].requests])
        self._reveal(final["visits"])

    async def visit(self, arrival: Arrival, place: int, visits: list[Visit]) -> Visit:
        """One agent's work in the wave that follows `visits`."""
        self._refuse_cut_work(visits)
        agent_id, wave = arrival["agent"], wave_after(visits)
        key, handoffs = self._thread_key(wave, agent_id), self._handoffs(agent_id)
        if not self._is_over(key, agent_id, handoffs):
            hidden = self._lead.hide_sequential_outputs and bool(self.team.routes.leaving(agent_id))
            context = "sequential" if hidden else self.context
            agent = await self.loader.load(self.team.members[agent_id], context=context, visible=not hidden)
            agent.add(*handoffs.tools)
            self._announce(agent, key)
            thread = Thread(self._execution, self.loader.prompts, agent, key, self._limit, handoffs.made_in)
            await run_agent(thread, self._given(arrival, key, [said for visit in visits for said in visit["keys"]]))
        return self._logged_visit(wave, place, agent_id)

    @property
    def _round(self) -> str:
        return str(self._state.steering.continuations)

    @property
    def _limit(self) -> StepLimit:
        return StepLimit(self._round, "", self._lead.recursion_limit)

    def _thread_key(self, wave: int, agent_id: str) -> str:
        return f"{self._round}/{wave}-{agent_id}"

    def _handoffs(self, agent_id: str) -> "Handoffs":
        return Handoffs(self.team, agent_id, self._execution.versions.definition)

    # What the log says of the round

    def _finished_waves(self) -> list[Visit]:
        """Every wave in the log but the last, which may still have work to do."""
        first_call = re.compile(rf"{self._round}/(\d+)-(.+)/1")
        found = (first_call.fullmatch(key) for key, call in self._state.work.calls.items() if not call.start.scope)
        waves: dict[int, list[str]] = defaultdict(list)
        for match in filter(None, found):
            waves[int(match[1])].append(match[2])
        visits: list[Visit] = []
        for wave in sorted(waves)[:-1]:
            places = {arrival["agent"]: place for place, arrival in enumerate(self.team.routes.next_wave(visits))}
            visits = _in_order(visits, [self._logged_visit(wave, places.get(each, 0), each) for each in waves[wave]])
        return visits

    def _logged_visit(self, wave: int, place: int, agent_id: str) -> Visit:
        keys = [key for step in logged_steps(self._state.work, self._thread_key(wave, agent_id)) for key in step]
        last = self._state.work.calls[keys[-1]]
        handoffs = self._handoffs(agent_id).of(last)
        return Visit(
            agent=agent_id,
            wave=wave,
            place=place,
            keys=keys,
            handoffs=handoffs,
            calls_client=calls_client(self._state, last),
        )

    def _is_over(self, thread: str, agent_id: str, handoffs: "Handoffs") -> bool:
        """An agent that finished while another of its wave waited is not loaded again."""
        steps = logged_steps(self._state.work, thread)
        last = self._state.work.finished(steps[-1][-1]) if steps else None
        if not last or last.cut or not all(step.result or self._state.is_for_client(step) for step in last.tools):
            return False
        agent = self._execution.versions.definition(self.team.members[agent_id])
        return not goes_on(self._state, agent, last, handoffs.made_in)

    def _refuse_cut_work(self, visits: list[Visit]) -> None:
        """No agent goes on from a reply that was cut, since it would take that for the whole."""
        for visit in visits:
            if cut := self._state.work.calls[visit["keys"][-1]].cut:
                raise cut.failure(f"The reply of {self.team.members[visit['agent']].name}")

    # What an agent is shown

    def _earlier_rounds(self) -> list[str]:
        own = f"{self._round}/"
        return [key for key in self._state.work.kept if not key.startswith(own) or key == f"{own}steers"]

    def _given(self, arrival: Arrival, thread: str, said: list[str]) -> list[str]:
        """`said` has the keys of what the agents before it said in this round."""
        work, key = self._state.work, f"{thread}/prompt"
        if arrival["prompt"] and key not in work.said:
            names = {name: member.name for name, member in self.team.members.items()}
            self._execution.journal.commit(Said(key=key, message=prompt_for(arrival, work, said, names)))
        shown = [each for each in said if each in work.said or not arrival["exclude_results"]]
        return [*self._earlier_rounds(), *shown, *([key] if arrival["prompt"] else [])]

    # What the user is shown

    def _announce(self, agent: LoadedAgent, thread: str) -> None:
        state = self._state
        if self._execution.out_of_time or any(key.startswith(f"{thread}/") for key in state.work.calls):
            return
        shown = AgentShown(
            agent_update={"index": len(state.stream.reply.content), "runId": state.id, "agentId": agent.id}
        )
        hidden = AgentHidden(runId=state.id, message=f"{agent.selection.name} is working.")
        self._execution.journal.stage(
            Announced.of({"event": "on_agent_update", "data": shown if agent.visible else hidden})
        )

    def _reveal(self, visits: list[Visit]) -> None:
        """An agent that was hidden because another might follow it is shown after all, if it had the last word."""
        calls = self._state.work.calls
        for visit in visits:
            call, key = calls[visit["keys"][-1]], f"{visit['keys'][-1]}/revealed"
            if visit["wave"] == visits[-1]["wave"] and not call.start.visible and key not in calls:
                assert call.message
                spoken = Message(role="assistant", content=call.message.text)
                stop = call.finish.stop if call.finish and call.finish.stop != "preempted" else "stop"
                self._execution.journal.stage(Replied(key=key, agent_id=visit["agent"], message=spoken, stop=stop))


@lru_cache(maxsize=128)
def _team_graph(agent_ids: tuple[str, ...], starters: tuple[str, ...], links: tuple[Link, ...]) -> Graph:
    graph = StateGraph(TeamState, context_schema=TeamProgram)
    for agent_id in agent_ids:
        leaving = [link for link in links if link.source == agent_id]
        labels = {_node(link.to): "direct" if link.direct else "handoff" for link in leaving}
        direct = [link.to for link in leaving if link.direct]
        destinations = labels if direct else labels | {END: END}
        graph.add_node(_node(agent_id), _agent_node(agent_id, direct), destinations=destinations)
    graph.add_conditional_edges(START, _first_wave, list(map(_node, starters)))
    compiled = graph.compile(name="team", checkpointer=False)
    for agent_id in agent_ids:  # LangGraph finds a subgraph by itself only if the node's own function names it.
        compiled.nodes[_node(agent_id)].subgraphs = [cast(Graph, AGENT)]
    return compiled


def _node(agent_id: str) -> str:
    return f"agent {agent_id}" if _RESERVED_BY_LANGGRAPH.fullmatch(agent_id) else agent_id


async def _first_wave(state: TeamState, runtime: GraphRuntime[TeamProgram]) -> list[Send]:
    """The agents that start the round or, for a new worker, those of the wave that the log has reached."""
    routes = runtime.context.team.routes
    return [Send(_node(arrival["agent"]), state) for arrival in routes.next_wave(state["visits"])]


def _agent_node(agent_id: str, direct: list[str]) -> Any:
    async def work(state: TeamState, runtime: GraphRuntime[TeamProgram]) -> Command[str]:
        """An edge only wakes the node. Whether its agent works depends on the whole wave before, as for a join."""
        arrivals = {each["agent"]: each for each in runtime.context.team.routes.next_wave(state["visits"])}
        if agent_id not in arrivals or state["waiting"]:
            return Command()
        try:
            visit = await runtime.context.visit(arrivals[agent_id], list(arrivals).index(agent_id), state["visits"])
        except Waiting as waiting:  # Raising it would cancel the wave's other agents.
            return Command(update={"waiting": {agent_id: waiting}})
        return Command(update={"visits": [visit]}, goto=list(map(_node, visit["handoffs"] or direct)))

    return work


class Handoffs:
    """A tool for each agent that one may hand the conversation to, and what it did with them."""

    def __init__(self, team: Team, agent_id: str, definition: Callable[[Selection], Agent]) -> None:
        self.tools: list[BuiltIn] = []
        self._receivers: dict[str, tuple[str, Edge]] = {}
        for receiver, edge in sorted(team.routes.handoffs(agent_id).items()):
            tool = _transfer_tool(team.members[receiver], edge, definition(team.members[receiver]).description)
            self._receivers[tool.spec.name] = receiver, edge
            self.tools.append(tool)

    def of(self, call: ModelCall) -> dict[str, str]:
        """Each agent that the call handed off to, and what it told them."""
        made = {}
        for step in call.tools:
            if step.call.name in self._receivers and step.result and not step.result.failed:
                (receiver, edge), args = self._receivers[step.call.name], step.call.args
                made[receiver] = str(args.get(edge.prompt_key, "")) if isinstance(args, dict) else ""
        return made

    def made_in(self, call: ModelCall) -> bool:
        return bool(self.of(call))


def _transfer_tool(receiver: Selection, edge: Edge, about: str) -> BuiltIn:
    async def transfer(args: Json, step: ToolStep) -> ToolResult:
        return ToolResult(output=f"Transferred to {receiver.name}.")

    name = f"lc_transfer_to_{receiver.agent_id}"
    if len(name) > MAX_TOOL_NAME:
        name = f"{name[: MAX_TOOL_NAME - 9]}_{digest(name)[:8]}"
    properties = {edge.prompt_key: {"type": "string", "description": edge.prompt}} if edge.prompt else {}
    description = edge.description or f"Hand the conversation to {receiver.name}. {about}".strip()
    parameters = {"type": "object", "properties": properties}
    return BuiltIn(ToolSpec(name=name, description=description, parameters=parameters), transfer)
