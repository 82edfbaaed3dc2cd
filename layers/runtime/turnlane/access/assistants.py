"""Finding and saving assistants. Each agent is one, under its own id, and a user may save configurations of it."""

import uuid
from collections.abc import Callable

from turnlane.access.account_fence import require_open
from turnlane.access.agents import STORED, definition_of, select_agent, usable_agents
from turnlane.domain.config import Agent
from turnlane.domain.errors import Conflict, Forbidden, NotFound, TooLarge
from turnlane.domain.identity import Principal
from turnlane.store.format import delete_bodies
from turnlane.store.kinds.accounts import Tally
from turnlane.store.kinds.assistants import Assistant, AssistantVersion
from turnlane.store.rows import Delete
from turnlane.store.table import contended
from turnlane.wiring import Runtime

# LangGraph's server derives a graph's assistant id from its name in this namespace, and programs have stored those ids.
GRAPH_IDS = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
MOST_SAVED = 100
VERSIONS_KEPT = 25
VERSION_BYTES = 64 * 1024


def unaliased(runtime: Runtime, assistant_id: str) -> str:
    """The agent's id in place of the UUID that LangGraph's server would give its graph. Any other id is unchanged."""
    agents = runtime.config.agents
    aliased = (name for name in agents if str(uuid.uuid5(GRAPH_IDS, name)) == assistant_id)
    return assistant_id if assistant_id in agents else next(aliased, assistant_id)


def get_assistant(runtime: Runtime, principal: Principal, assistant_id: str) -> Assistant:
    if _names_agent(runtime, assistant_id):
        selection = select_agent(runtime, principal, unaliased(runtime, assistant_id))
        return _of_agent(principal, selection.agent_id, definition_of(runtime, selection))
    if saved := Assistant.find(runtime.table, principal.owner, assistant_id):
        return saved
    raise NotFound("ASSISTANT_NOT_FOUND", f"There is no assistant {assistant_id[:80]!r}.")


def assistants_of(runtime: Runtime, principal: Principal) -> list[Assistant]:
    agents = [_of_agent(principal, *each) for each in usable_agents(runtime, principal).items()]
    return [*agents, *Assistant.all_of(runtime.table, principal.owner)]


@contended
def create(
    runtime: Runtime, principal: Principal, assistant_id: str, version: AssistantVersion, *, may_exist: bool
) -> Assistant:
    """A repeat is a conflict, unless the assistant `may_exist`. It is then returned as it stands."""
    owner, now = principal.owner, runtime.clock.now()
    tally = Tally.begin(runtime.table, owner, "assistants")
    saved = Assistant.all_of(runtime.table, owner)
    if _names_agent(runtime, assistant_id) or any(each.id == assistant_id for each in saved):
        if may_exist:
            return get_assistant(runtime, principal, assistant_id)
        raise Conflict("ASSISTANT_EXISTS", "There is already an assistant with that id.")
    if len(saved) >= MOST_SAVED:
        raise Conflict("TOO_MANY_ASSISTANTS", f"A user can have {MOST_SAVED} assistants.")
    versions = [_checked(runtime, principal, version)]
    assistant = Assistant(owner=owner, id=assistant_id, versions=versions, created_at=now, updated_at=now)
    runtime.commit(assistant, tally, require_open(runtime, principal))
    return assistant


@contended
def revise(
    runtime: Runtime, principal: Principal, assistant_id: str, edit: Callable[[AssistantVersion], AssistantVersion]
) -> Assistant:
    """Add a version, and use it. A repeat changes nothing, and so adds none."""
    before = _saved(runtime, principal, assistant_id)
    if (edited := edit(before.current)) == before.current:
        return before
    version = _checked(runtime, principal, edited.but(number=before.versions[-1].number + 1))
    versions = [*before.versions, version][-VERSIONS_KEPT:]
    after = before.but(versions=versions, number=version.number, updated_at=version.created_at)
    runtime.commit(after)
    return after


@contended
def use_version(runtime: Runtime, principal: Principal, assistant_id: str, number: int) -> Assistant:
    """A repeat chooses the same version again."""
    before = _saved(runtime, principal, assistant_id)
    if all(version.number != number for version in before.versions):
        raise NotFound("VERSION_NOT_FOUND", f"The assistant has no such version. Its last {VERSIONS_KEPT} are kept.")
    after = before.but(number=number, updated_at=runtime.clock.now())
    runtime.commit(after)
    return after


@contended
def delete(runtime: Runtime, principal: Principal, assistant_id: str) -> None:
    """A repeat finds no assistant."""
    assistant = _saved(runtime, principal, assistant_id)
    runtime.commit(Delete(assistant))
    delete_bodies(runtime.objects, assistant.key())


def _names_agent(runtime: Runtime, assistant_id: str) -> bool:
    return unaliased(runtime, assistant_id) in runtime.config.agents or assistant_id.startswith(STORED)


def _of_agent(principal: Principal, agent_id: str, agent: Agent) -> Assistant:
    """It is never stored."""
    version = AssistantVersion(
        agent_id=agent_id,
        name=agent.name or agent_id,
        description=agent.description or None,
        metadata={"created_by": "system"},
    )
    return Assistant(owner=principal.owner, id=agent_id, versions=[version])


def _saved(runtime: Runtime, principal: Principal, assistant_id: str) -> Assistant:
    if (assistant := get_assistant(runtime, principal, assistant_id)).revision:
        return assistant
    raise Forbidden("FORBIDDEN", "This assistant is an agent itself. Create one with its id as the `graph_id`.")


def _checked(runtime: Runtime, principal: Principal, version: AssistantVersion) -> AssistantVersion:
    select_agent(runtime, principal, version.agent_id)
    if len(version.model_dump_json().encode()) > VERSION_BYTES:
        raise TooLarge("BODY_TOO_LARGE", f"An assistant's settings can have {VERSION_BYTES:,} bytes.")
    return version.but(created_at=runtime.clock.now())
