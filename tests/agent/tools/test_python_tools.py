import asyncio
from dataclasses import replace
from queue import Queue

import pytest

from tests.support.loopback import Gate
from turnlane.agent.tools.results import argument_problem
from turnlane.domain.errors import RunFailure
from turnlane.domain.messages import ToolSpec

CODE = '''
from __future__ import annotations

import os, socket, threading
from datetime import date
from typing import TYPE_CHECKING, Literal

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from pydantic import BaseModel

from turnlane.tools import Artifact

if TYPE_CHECKING:
    from turnlane.tools import ToolContext


class Guest(BaseModel, strict=True):
    name: str
    born: date | None = None


def book(day: date, guest: Guest, run: ToolContext, context: str = "", size: Literal[1, 2] = 2):
    """Book a table.

    Args:
        day: The day,
            in the restaurant's time zone.
    """
    return {"weekday": day.weekday(), "day": day, "guest": guest.name, "size": size, "by": run.principal.user_id}


async def relay(ctx):
    return (await ctx.call_tool("other", {"a": 1})).output


def relay_sync(context):
    return context.call_tool_sync("other", {"a": 1}).output


def straggle(context):
    context.event["gate"].pass_through()
    context.event["seen"].put(context.call_tool_sync("other", {}).status)


def export():
    return "Exported.", Artifact("rows.csv", "a,b")


def odd():
    return "a\\ud800\\0"


def crash(how: str):
    raise {"exit": SystemExit(1), "stop": StopIteration(), "leak": OSError(os.environ["TEST_DATABASE"])}[how]


meeting = threading.Barrier(12)


def meet():
    return meeting.wait(30)


@tool
def shout(text: str, config: RunnableConfig) -> str:
    """Shout."""
    return text.upper() + config["configurable"]["tool_context"].call_tool_sync("other", {}).output


def untyped(connection: socket.socket):
    pass
'''
NAMES = ["book", "relay", "relay_sync", "straggle", "export", "odd", "crash", "meet", "shout", "untyped"]
BOOKING = {"day": "2027-01-04", "guest": {"born": "1990-01-31", "name": "Zoë"}}


@pytest.fixture
def load(toolbox_for, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_DATABASE", "")
    (tmp_path / "tools.py").write_text(CODE)
    tools = {name: {"type": "python", "ref": f"tools:{name}"} for name in NAMES}
    toolbox = toolbox_for(tools=tools, env={"TEST_DATABASE": "postgres://shop:hunter2@db"})
    return lambda name: asyncio.run(toolbox.tool(name))


@pytest.fixture
def use(load, context_of):
    return lambda name, **args: asyncio.run(load(name).invoke(args, context_of()))


def test_the_schema_comes_from_the_signature_and_leaves_out_the_context(load):
    spec = load("book").spec
    assert spec.description == "Book a table."
    assert list(spec.parameters["properties"]) == ["day", "guest", "context", "size"]
    assert spec.parameters["required"] == ["day", "guest"]
    assert spec.parameters["properties"]["day"]["description"] == "The day, in the restaurant's time zone."
    assert argument_problem(spec, BOOKING) is None


def test_arguments_arrive_as_their_annotations_and_the_result_leaves_as_json(use):
    assert (
        use("book", **BOOKING).output == '{"weekday": 0, "day": "2027-01-04", "guest": "Zoë", "size": 2, "by": "ann"}'
    )


@pytest.mark.parametrize("change", [{"day": "someday"}, {"run": {"principal": "admin"}}])
def test_a_bad_value_or_a_forged_context_goes_back_to_the_model(use, change):
    result = use("book", **BOOKING | change)
    assert result.status == "invalid"
    assert f"{next(iter(change))}:" in result.output


@pytest.mark.parametrize("name", ["relay", "relay_sync"])
def test_a_tool_can_call_another(use, name):
    assert use(name).output == "other got {'a': 1}"


def test_a_thread_that_outlives_its_call_can_start_no_other(load, context_of):
    tool, gate, seen = load("straggle"), Gate(), Queue()

    async def time_out():
        task = asyncio.create_task(tool.invoke({}, replace(context_of(), event={"gate": gate, "seen": seen})))
        await asyncio.to_thread(gate.wait)
        task.cancel()
        await asyncio.wait([task])
        gate.open()
        return await asyncio.to_thread(seen.get, timeout=10)

    assert asyncio.run(time_out()) == "cancelled"


def test_a_langchain_tool_works_and_has_the_context(load, use):
    assert list(load("shout").spec.parameters["properties"]) == ["text"]
    assert use("shout", text="hey ").output == "HEY other got {}"


def test_an_artifact_is_attached_and_only_named_to_the_model(use):
    result = use("export")
    assert result.attachments == [{"filename": "rows.csv", "type": "text/csv", "data": "YSxi"}]
    assert result.output == "Exported.\n[The file rows.csv is attached for the user.]"


def test_any_text_can_be_stored(use):
    assert "a\ufffd\ufffd" in use("odd").model_dump_json()


@pytest.mark.parametrize("how", ["exit", "stop", "leak"])
def test_whatever_a_tool_raises_is_an_error_result_without_credentials(use, how):
    result = use("crash", how=how)
    assert result.status == "error"
    assert "hunter2" not in result.output


def test_blocking_tools_do_not_wait_for_each_other(load, context_of):
    tool = load("meet")

    async def together():
        return await asyncio.gather(*(tool.invoke({}, context_of()) for _ in range(12)))

    assert {result.output for result in asyncio.run(together())} == {str(place) for place in range(12)}


def test_a_parameter_that_json_cannot_express_is_named(load):
    with pytest.raises(RunFailure, match=r"untyped.*JSON types.*socket"):
        load("untyped")


def test_argument_problems_say_what_to_change_and_stay_short():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["order"]}
    spec = ToolSpec(name="refund", parameters=schema)
    problem = argument_problem(spec, {"n": "x" * 10_000})
    assert "'order' is a required property" in problem
    assert "n: ... is not of type 'integer'" in problem


def test_a_remote_reference_is_not_fetched(server):
    fetched = []
    server._listener.verify_request = lambda *_: fetched.append(True)
    spec = ToolSpec(name="odd", parameters={"$ref": server.url("schema.json")})
    assert "schema is broken" in argument_problem(spec, {})
    assert not fetched
