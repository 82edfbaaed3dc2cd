"""Which agents of a multi-agent run work next, and what each is told when it starts.

Agents work in waves. Everyone whom one wave leads to works in the next, in parallel.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple, TypedDict

from turnlane.domain.base import canonical
from turnlane.domain.config import Agent, Edge
from turnlane.domain.messages import Message
from turnlane.domain.run.work import Work

RESULTS = "{results}"
CHAIN_PROMPT = (
    f"Other agents have worked on the request so far:\n\n{RESULTS}\n\n"
    "Add what your own expertise and instructions call for. Build on their work rather than repeating it."
)
# Some providers refuse a history that ends with an assistant's message, and others would continue that message.
DIRECT_PROMPT = "It is your turn. Continue from the work above, as your instructions say."


class Visit(TypedDict):
    """One agent's finished work. `keys` name its messages, and `handoffs` maps each receiver to what it was told.

    `place` is its position among the wave's arrivals, which is the order in which later agents see their work.
    """

    agent: str
    wave: int
    place: int
    keys: list[str]
    handoffs: dict[str, str]
    calls_client: bool


class Arrival(TypedDict):
    agent: str
    prompt: str
    exclude_results: bool


class Link(NamedTuple):
    source: str
    to: str
    direct: bool


def ends(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


def is_direct(edge: Edge) -> bool:
    if edge.edge_type:
        return edge.edge_type == "direct"
    return len(ends(edge.source)) == 1 and len(ends(edge.to)) > 1


def chain(agent_id: str, agent: Agent) -> list[Edge]:
    """The edges that `agent_ids` stands for."""
    return [
        Edge.model_validate({"from": source, "to": to, "edgeType": "direct", "prompt": CHAIN_PROMPT})
        for source, to in pairwise(dict.fromkeys([agent_id, *agent.agent_ids]))
    ]


def wave_after(visits: Sequence[Visit]) -> int:
    return visits[-1]["wave"] + 1 if visits else 1


def prompt_for(arrival: Arrival, work: Work, said: list[str], names: dict[str, str]) -> Message:
    """Its edge's prompt, in which `RESULTS` stands for the messages `said`. `names` are the agents', by id."""
    return Message(role="user", content=arrival["prompt"].replace(RESULTS, _as_text(work, said, names)))


def _as_text(work: Work, keys: list[str], names: dict[str, str]) -> str:
    lines = []
    for key in keys:
        if not (call := work.calls.get(key)):
            lines += [f"User: {message.text}" for message in work.said[key]]
            continue
        name = names[call.start.agent_id]
        lines += [f"{name}: {call.message.text}"] if call.message and call.message.text else []
        lines += [
            f"{name} called {step.call.name}({canonical(step.call.args)}): {step.result.output}"
            for step in call.tools
            if step.result
        ]
    return "\n\n".join(lines)


@dataclass(frozen=True)
class Routes:
    first: str
    edges: Sequence[Edge]

    def leaving(self, agent_id: str) -> list[Edge]:
        return [edge for edge in self.edges if agent_id in ends(edge.source)]

    def handoffs(self, agent_id: str) -> dict[str, Edge]:
        """The first edge to each agent that this one may hand the conversation to."""
        return {to: edge for edge in reversed(self.leaving(agent_id)) if not is_direct(edge) for to in ends(edge.to)}

    def links(self) -> tuple[Link, ...]:
        """The edges, as pairs of agents."""
        return tuple(
            Link(source, to, is_direct(edge))
            for edge in self.edges
            for source in ends(edge.source)
            for to in ends(edge.to)
        )

    def next_wave(self, visits: Sequence[Visit]) -> list[Arrival]:
        """Nobody, once the run is over. That includes a call that the client must make."""
        if not visits:
            return [Arrival(agent=agent, prompt="", exclude_results=False) for agent in self.starters()]
        last = [visit for visit in visits if visit["wave"] == visits[-1]["wave"]]
        if any(visit["calls_client"] for visit in last):
            return []
        followed = [edge for edge in self.edges if is_direct(edge) and _is_due(edge, visits)]
        arrivals = {arrival["agent"]: arrival for arrival in _direct_arrivals(followed)}
        for receiver in dict.fromkeys(receiver for visit in last for receiver in visit["handoffs"]):
            told = "\n\n".join(filter(None, (visit["handoffs"].get(receiver) for visit in last)))
            arrivals[receiver] = Arrival(agent=receiver, prompt=told, exclude_results=False)
        return list(arrivals.values())

    def starters(self) -> tuple[str, ...]:
        """The first agent, and any that a join waits for although nothing leads to it."""
        led_to = {to for edge in self.edges for to in ends(edge.to)}
        joins = [ends(edge.source) for edge in self.edges if is_direct(edge) and len(ends(edge.source)) > 1]
        unreached = [source for join in joins for source in join if source not in led_to]
        return tuple(dict.fromkeys([self.first, *unreached]))


def _is_due(edge: Edge, visits: Sequence[Visit]) -> bool:
    """Whether the last wave completed the edge's sources. One that handed off does not count."""
    sources = set(ends(edge.source))
    waiting = set(sources)
    for _, wave in groupby(visits, key=lambda visit: visit["wave"]):
        waiting = (waiting or sources) - {visit["agent"] for visit in wave if not visit["handoffs"]}
    return not waiting


def _direct_arrivals(edges: list[Edge]) -> Iterator[Arrival]:
    for agent in dict.fromkeys(to for edge in edges for to in ends(edge.to)):
        incoming = [edge for edge in edges if agent in ends(edge.to)]
        edge = next((edge for edge in incoming if edge.prompt), incoming[0])
        prompt = edge.prompt or DIRECT_PROMPT
        exclude = RESULTS in prompt if edge.exclude_results is None else edge.exclude_results
        yield Arrival(agent=agent, prompt=edge.prompt or ("" if exclude else prompt), exclude_results=exclude)
