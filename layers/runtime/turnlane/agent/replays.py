"""Putting a past call's prompt to another model, or under other instructions.

A replay is a run of the caller's, as only the worker can reach a provider. Its tools are a client's, so none is called.
"""

import asyncio

from turnlane.access.authoring import select_ephemeral
from turnlane.access.callers import Caller
from turnlane.agent.exact_requests import rebuild
from turnlane.agent.providers.contract import Prompt
from turnlane.domain.base import MINUTE, random_id
from turnlane.domain.errors import NotFound
from turnlane.domain.parameters import FOR_ANYONE
from turnlane.domain.run.envelope import Envelope, TurnInput
from turnlane.runs import inspection
from turnlane.runs.log import RunLog
from turnlane.runs.turns import Identity, Submission, conversation_id_for, submit
from turnlane.store.kinds.runs import Erasure, Run
from turnlane.wiring import Runtime

# A replay holds a copy of another user's content, which their own deletion would not reach.
LIFETIME = 15 * MINUTE


def replay(
    runtime: Runtime,
    caller: Caller,
    run_id: str,
    index: int,
    *,
    provider: str | None,
    model: str | None,
    instructions: str | None,
) -> Run:
    """What is None stays as it was. A repeat is another replay, and is billed again."""
    log = inspection.with_records(runtime, caller, run_id)
    prompt, start = asyncio.run(_prompt_of(log, index)), log.state.work.attempts[index].start
    chosen = {"provider": provider or start.provider, "model": model or start.model}
    selection = select_ephemeral(runtime, caller, None, chosen)
    assert selection.definition
    tail = prompt.tail.removeprefix("<context>\n\n").removesuffix("\n\n</context>")
    selection = selection.but(definition=selection.definition.model_copy(update={"turn_instructions": tail}))
    payload = TurnInput(
        messages=[message.but(file_ids=[]) for message in prompt.messages],
        standalone=True,
        instructions=prompt.instructions if instructions is None else instructions,
        parameters={name: value for name, value in prompt.parameters.items() if name in FOR_ANYONE},
        client_tools=prompt.tools,
        tool_choice=prompt.tool_choice,
        response_format=prompt.response_format,
    )
    identity, now = Identity(random_id("run_"), None, ""), runtime.clock.now()
    envelope = Envelope(
        protocol="internal", request_id=identity.run_id, received_at=now, principal=caller.principal, payload=payload
    )
    submission = Submission(
        identity.request(envelope, selection),
        conversation_id_for(caller.principal, None),
        create=True,
        temporary=True,
        listed=False,
        check=lambda _: [Erasure(run_id=identity.run_id, due_at=now + LIFETIME)],
    )
    return submit(runtime, identity, lambda: submission).run


async def _prompt_of(log: RunLog, index: int) -> Prompt:
    rebuilt = await anext(rebuild(log, index), None)
    if rebuilt is None or rebuilt.prompt is None:
        raise NotFound("NOT_FOUND", f"The run has no model call {index} whose request can be rebuilt.")
    return rebuilt.prompt
