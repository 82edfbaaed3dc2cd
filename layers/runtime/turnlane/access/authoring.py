"""Agents written through the API. They choose among what is configured, and can name no URL, secret, price or code."""

from contextlib import suppress

from pydantic import ValidationError

from turnlane.access.account_fence import require_open
from turnlane.access.agents import EPHEMERAL, STORED, configured_for, definition_of, find_stored, pinned, select_agent
from turnlane.access.callers import Caller, require
from turnlane.access.once import Once
from turnlane.domain.base import Json, canonical, present, random_id
from turnlane.domain.config import Agent, Config
from turnlane.domain.config_rules import agent_problems, companions
from turnlane.domain.documents import describe_problems
from turnlane.domain.errors import Forbidden, Invalid, NotFound, TooLarge
from turnlane.domain.identity import Principal
from turnlane.domain.parameters import FOR_ANYONE
from turnlane.domain.run.envelope import Selection
from turnlane.domain.spelling import refuse_unknown_fields, suggestion
from turnlane.domain.variables import default_problems, schema_faults
from turnlane.store.kinds.accounts import Owned
from turnlane.store.kinds.agents import AgentVersion, Level, Sharing, StoredAgent
from turnlane.store.removal import Remover
from turnlane.store.rows import Delete
from turnlane.store.table import contended
from turnlane.wiring import Runtime

CONFIG_ONLY = frozenset({"graph", "interrupts", "store", "models", "roles", "tenants"})
MAX_DEFINITION = 100_000


def create_agent(runtime: Runtime, caller: Caller, copy_of: str | None, changes: Json, key: str | None) -> StoredAgent:
    """A repeat with the same idempotency `key` returns the same agent."""
    author, agent_id, now = caller.principal, random_id(STORED), runtime.clock.now()
    once = Once(runtime, author, f"agent:{copy_of or ''}", key, changes)

    @contended
    def create() -> StoredAgent:
        if earlier := once.made():
            return find_stored(runtime, author, earlier)
        if committed := StoredAgent.find(runtime.table, agent_id):
            return committed
        base = find_for(runtime, author, copy_of, "editor").definition if copy_of else None
        require(runtime, caller, "create_agents")
        definition = _checked(runtime, author, agent_id, base, changes)
        stored = StoredAgent(id=agent_id, author=author, definition=definition, created_at=now, updated_at=now)
        owned = Owned(owner=author.owner, kind="agent", id=agent_id)
        runtime.commit(stored, AgentVersion.of(stored), owned, *once.record(agent_id), require_open(runtime, author))
        return stored

    return create()


@contended
def revise_agent(runtime: Runtime, editor: Principal, agent_id: str, changes: Json) -> StoredAgent:
    """A change that changes nothing makes no version, so a repeat is harmless."""
    stored = find_for(runtime, editor, agent_id, "editor")
    definition = _checked(runtime, editor, agent_id, stored.definition, changes)
    if writable_fields(definition) == writable_fields(stored.definition):
        return stored
    revised = stored.but(definition=definition, version=stored.version + 1, updated_at=runtime.clock.now())
    runtime.commit(revised, AgentVersion.of(revised))
    return revised


def revert_agent(runtime: Runtime, editor: Principal, agent_id: str, version: int) -> StoredAgent:
    """The old definition becomes the newest version. A repeat changes nothing."""
    old = AgentVersion.find(runtime.table, find_for(runtime, editor, agent_id, "editor").id, version)
    if old is None:
        raise NotFound("VERSION_NOT_FOUND", "The agent has no version at that index.")
    return revise_agent(runtime, editor, agent_id, writable_fields(old.definition))


@contended
def share_agent(runtime: Runtime, owner: Principal, agent_id: str, sharing: Sharing) -> StoredAgent:
    """Replaces the agent's sharing, so a repeat changes nothing."""
    shared = find_for(runtime, owner, agent_id, "owner").but(sharing=sharing)
    runtime.commit(shared)
    return shared


def delete_agent(runtime: Runtime, owner: Principal, agent_id: str) -> None:
    """A repeat finds no agent. The inventory row goes last, so what a failure leaves is deleted with the account."""
    stored = find_for(runtime, owner, agent_id, "owner")
    runtime.commit(Delete(stored.key()))
    StoredAgent.erase(Remover(runtime.table), agent_id)
    runtime.commit(Delete(Owned.at(stored.author.owner, "agent", agent_id)))


def versions_of(runtime: Runtime, editor: Principal, agent_id: str) -> list[AgentVersion]:
    return AgentVersion.history(runtime.table, find_for(runtime, editor, agent_id, "editor").id)


def find_for(runtime: Runtime, principal: Principal, agent_id: str, level: Level) -> StoredAgent:
    """A stored agent, for someone who must have that level of access to it."""
    if agent_id in runtime.config.agents:
        raise Forbidden("access_denied", "This agent is defined in turnlane.yaml, and is changed there.")
    stored = find_stored(runtime, principal, agent_id)
    if not stored.allows(principal, level):
        raise Forbidden("access_denied", f"Only the agent's {level} may do this.")
    return stored


def select_ephemeral(runtime: Runtime, caller: Caller, base_id: str | None, changes: Json) -> Selection:
    """An agent that exists only in its runs: these fields alone, or laid over another agent's."""
    require(runtime, caller, "create_agents")
    base = definition_of(runtime, select_agent(runtime, caller.principal, base_id)) if base_id else None
    if base and base.graph:
        raise _invalid("An agent that runs a graph cannot be changed by `ephemeralAgent`.")
    changes = {"mcp_servers" if name == "mcp" else name: value for name, value in changes.items()}
    agent = _checked(runtime, caller.principal, EPHEMERAL, base, changes)
    return pinned(runtime.config, EPHEMERAL, agent).but(name=agent.name or base_id or "Assistant")


def writable_fields(agent: Agent) -> Json:
    return agent.model_dump(mode="json", by_alias=True, exclude=set(CONFIG_ONLY))


def _checked(runtime: Runtime, author: Principal, agent_id: str, base: Agent | None, changes: Json) -> Agent:
    """`base` with `changes`, if that passes the checks that the config file does. A `spec` stands for its model."""
    if forbidden := sorted(CONFIG_ONLY & changes.keys()):
        raise _invalid(f"`{forbidden[0]}` can be set only in turnlane.yaml.")
    fields = (writable_fields(base) if base else {}) | _with_spec(runtime.config, changes)
    if len(canonical(fields)) > MAX_DEFINITION:
        raise TooLarge("AGENT_TOO_LARGE", f"An agent's definition can have {MAX_DEFINITION:,} characters.")
    prices = base.models if base and fields.get("provider") == base.provider else None
    given = present(**fields)
    try:
        refuse_unknown_fields(Agent, given)
        agent = Agent.model_validate(given | present(models=prices))
    except ValidationError as error:
        raise _invalid(describe_problems(error.errors())) from None
    if agent.retrieval and agent.retrieval.knowledge_base_id and not _is_offered(runtime, author, agent):
        raise _invalid(
            "`retrieval.knowledge_base_id` and `filter` must be those of a configured agent that you may use."
        )
    inherited = base.model_parameters if base else {}
    for name, value in agent.model_parameters.items():
        if name not in FOR_ANYONE and inherited.get(name) != value:
            raise _invalid(f"`model_parameters.{name}` can be set only in turnlane.yaml.")
    known = {agent_id, *_companions(runtime, author, agent)}
    of_variables = [*schema_faults(agent.variables)] or default_problems(agent.variables)
    if problems := [*agent_problems(runtime.config, agent, known), *of_variables]:
        raise _invalid(" ".join(problems))
    pinned(runtime.config, agent_id, agent)
    return agent


def _with_spec(config: Config, changes: Json) -> Json:
    if "spec" not in changes:
        return changes
    specs, name = {spec.name: spec for spec in config.model_specs.specs}, str(changes["spec"])
    if name not in specs:
        raise _invalid(f"There is no model spec named {name[:80]!r}. {suggestion(name, specs)}")
    others = {field: value for field, value in changes.items() if field != "spec"}
    return others | {"provider": specs[name].provider, "model": specs[name].model}


def _is_offered(runtime: Runtime, author: Principal, agent: Agent) -> bool:
    usable = configured_for(runtime, author).values()
    known = [(other.retrieval.knowledge_base_id, other.retrieval.filter) for other in usable if other.retrieval]
    return agent.retrieval is not None and (agent.retrieval.knowledge_base_id, agent.retrieval.filter) in known


def _companions(runtime: Runtime, author: Principal, agent: Agent) -> set[str]:
    """The configured agents that the author may use, and those of the named stored ones that the author can see."""
    known = set(configured_for(runtime, author))
    for agent_id in companions(agent) - known:
        with suppress(NotFound):
            known.add(find_stored(runtime, author, agent_id).id)
    return known


def _invalid(message: str) -> Invalid:
    return Invalid("INVALID_AGENT", message)
