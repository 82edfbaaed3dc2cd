"""Approvals that are asked for only sometimes, and what approvers and tools are told."""

import json

import pytest

from tests.support.events import Source, notices
from tests.support.model_server import call
from tests.support.tool_server import Gate, answer
from tests.support.world import World, decisions, eventually, tool_outputs
from turnlane.runs.log import RunLog

CODE = """
import sys
import time
from pathlib import Path


def over_limit(arguments, context):
    assert context.principal.user_id
    return arguments.pop("amount") > 100


async def over_limit_later(arguments, context):
    return over_limit(arguments, context)


def exits(arguments, context):
    sys.exit()


def hangs(arguments, context):
    time.sleep(3)
    return False


def only_at_first(arguments, context):
    seen = Path(arguments["path"])
    asked_before = seen.exists()
    seen.touch()
    return asked_before != arguments["first"]


def is_strict(arguments, context):
    return context.variables.get("strict")


def whoami(context):
    return f"approved by {context.approved_by}"
"""


def guarded(when, **settings):
    approval = {"when": f"conditions:{when}", "roles": ["supervisor"]}
    return {"type": "http", "approval": approval, "headers": {"X-Approver": "{{APPROVED_BY}}"}} | settings


TOOLS = {
    "limited": guarded("over_limit"),
    "limited_later": guarded("over_limit_later"),
    "exits": guarded("exits"),
    "hangs": guarded("hangs", timeout_seconds=0.1),
    "fickle": guarded("only_at_first", idempotent=True),
    "wipe": guarded("is_strict"),
    "whoami": {"type": "python", "ref": "conditions:whoami", "approval": "ask"},
}
AGENT = {"tools": [*TOOLS, "ask_user_question"], "tool_options": {"whoami": {"run_in_background": True}}}
MODEL = {"provider": "main", "model": "test"}
AGENTS = {
    "assistant": AGENT,
    "lead": MODEL | {"subagents": {"enabled": True, "agent_ids": ["clerk"]}},
    "clerk": MODEL | {"tools": ["wipe"], "variables": {"strict": {"default": True}}},
}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    directory = tmp_path_factory.mktemp("conditions")
    (directory / "conditions.py").write_text(CODE)
    with World(directory, {"tools": TOOLS, "agents": AGENTS}) as own:
        yield own


@pytest.mark.parametrize("tool", ["limited", "limited_later"])
def test_only_a_call_over_the_limit_waits_and_its_tool_learns_who_approved(world, tool):
    user, supervisor, key = world.user(tenant=tool), world.user(tenant=tool, role="supervisor"), world.tools.script()
    text = "Refund both. " + world.model.script(
        call(tool, key=key, amount=100) + call(tool, key=key, amount=101), "Done."
    )
    turn = user.start(text)
    action = turn.paused()
    assert [(made.args["amount"], made.headers["X-Approver"]) for made in world.tools.calls(key)] == [(100, "")]

    ids = {"runId": turn.run_id, "conversationId": turn.conversation_id, "actionId": action["actionId"]}
    whose = {"type": "tool_approval", "userId": user.name, "tenantId": tool, "roles": ["supervisor"]}
    assert eventually(lambda: notices(world, runId=turn.run_id)) == [ids | whose]
    [item] = supervisor.get("/api/approvals")["approvals"]
    assert (item["requestedBy"], item["agentId"]) == (user.name, "assistant")
    assert item["request"] == {"text": text, "origin": "user"}

    supervisor.ok("POST", f"/api/approvals/{action['actionId']}", {"decisions": decisions(action, "approve")})
    turn.finish()
    made = world.tools.calls(key)[1]
    assert (made.args["amount"], made.headers["X-Approver"]) == (101, supervisor.name)


def test_a_function_that_raises_exits_or_hangs_means_ask(world, user):
    names = ["limited", "exits", "hangs"]
    action = user.start(world.model.script(call("limited") + call("exits") + call("hangs"))).paused()
    assert [each["name"] for each in action["payload"]["action_requests"]] == names


def test_a_function_has_the_default_variables_of_the_agent_that_made_the_call(world, user):
    clerk = call("subagent", subagent_type="clerk", description=world.model.script(call("wipe"), "Wiped."))
    action = user.start(world.model.script(clerk, "Done."), agent_id="lead").paused()
    assert [each["name"] for each in action["payload"]["action_requests"]] == ["wipe"]


def test_a_verdict_outlasts_its_worker(world, user, tmp_path):
    key = world.tools.script(answer(gate=(gate := Gate())), "done")
    calls = [call("fickle", key=key, path=str(tmp_path / str(first)), first=first) for first in (True, False)]
    turn = user.start(world.model.script(calls[0] + calls[1], "Done."))
    runtime = world.stack.runtime
    eventually(lambda: len(verdicts(runtime, turn)) == 2 and world.tools.calls(key))
    world.stack.crash()
    gate.open()
    world.pass_time(200)
    assert [each["arguments"]["first"] for each in turn.paused()["payload"]["action_requests"]] == [True]
    assert [made.args["first"] for made in world.tools.calls(key)] == [False, False]


def verdicts(runtime, turn):
    return [step for step in RunLog.open(runtime, turn.run_id).state.work.tools.values() if step.conditions]


@pytest.mark.parametrize("background", [False, True])
def test_a_python_tool_learns_who_approved(world, user, background):
    turn = user.start(world.model.script(call("whoami", run_in_background=background), "Done."))
    turn.decide(turn.paused(), "approve")
    assert ("approved by" in tool_outputs(turn.finish()["responseMessage"])[0]) != background
    eventually(lambda: f"approved by {user.name}" in json.dumps(turn.messages()))


def test_an_approver_sees_the_actor_and_a_bounded_part_of_its_event(world):
    source, supervisor = Source(world.user(tenant="shop")), world.user(tenant="shop", role="supervisor")
    source.send("Start. " + "x" * 20_000 + world.model.script(call("limited", amount=500)), actorId="order-7")
    [item] = eventually(lambda: supervisor.get("/api/approvals")["approvals"])
    request = item["request"]
    assert (request["origin"], request["actorId"]) == ("event", "order-7")
    assert request["text"].startswith("Start.") and len(request["text"]) < 8_100


def test_a_question_is_announced_too(world, user):
    turn = user.start(world.model.script(call("ask_user_question", question="Which one?")))
    [notice] = eventually(lambda: notices(world, runId=turn.run_id))
    assert notice["type"] == "ask_user_question" and "roles" not in notice and "Which" not in json.dumps(notice)
