"""Traces, as an OTLP receiver on loopback decodes them. tests/tracing sends one to a real server."""

import json

import pytest

from tests.support.deployments import deploy
from tests.support.events import EVENTS, Source, event
from tests.support.mcp_server import McpServer
from tests.support.model_server import call
from tests.support.subagents import detach
from tests.support.traces import AGENTS, FAMILY, PARENT, ROOT, TRACE, Collector, eventful_run, family_of, start
from tests.support.world import World
from turnlane.domain.run.trace_context import TraceContext


@pytest.fixture(scope="module")
def collector():
    with Collector() as made:
        yield made


@pytest.fixture(scope="module")
def world(tmp_path_factory, collector):
    with World(tmp_path_factory.mktemp("traces"), {"telemetry": collector.settings, "agents": AGENTS}) as made:
        yield made


def test_a_run_that_was_killed_paused_and_had_a_subagent_is_one_whole_trace(world, collector):
    key = eventful_run(world)
    spans = {span.span_id.hex(): span for span in collector.spans}
    assert {span.trace_id.hex() for span in spans.values()} == {TRACE}
    assert family_of(spans.values()) == FAMILY
    assert [span.name for span in spans.values() if span.status.code] == ["chat test"]
    assert spans[world.tools.calls(key)[0].headers["traceparent"].split("-")[2]].name == "execute_tool refund"
    assert "private" not in str(collector.spans) and key not in str(collector.spans)


def test_an_event_joins_the_trace_that_it_first_came_with_over_https_or_sqs(world, collector):
    def header(digit):
        return f"00-{digit * 32}-{PARENT}-01"

    source, collector.spans = Source(world.user()), []
    source.become_producer()
    posted, queued = event(world.model.script("Done."), delaySeconds=30), event(world.model.script("Done."))
    first, retry = (
        source.user.ok("POST", EVENTS, posted, headers={"Idempotency-Key": "once", "traceparent": header(digit)})
        for digit in "12"
    )
    world.stack.client("sqs").send_message(
        QueueUrl=world.stack.trigger_queue_url,
        MessageBody=json.dumps(queued | {"idempotencyKey": "queued"}),
        MessageGroupId="group",
        MessageAttributes={"traceparent": {"DataType": "String", "StringValue": header("3")}},
    )
    world.pass_time(61)
    world.pass_time(61)
    roots = [
        f"00-{each.trace_id.hex()}-{each.parent_span_id.hex()}-01" for each in collector.spans if each.name == ROOT
    ]
    assert sorted(roots) == [header("1"), header("3")] and first["id"] == retry["id"]


def test_a_background_subagent_is_in_its_parents_trace(world, collector):
    collector.spans = []
    start(world.user(), world.model.script(detach(world.model.script("Found."), kind="self"), "Begun.")).finish()
    world.pass_time(61)
    world.pass_time(61)
    family = family_of([span for span in collector.spans if span.trace_id.hex() == TRACE])
    assert [parent for parent, name in family if name == ROOT] == ["caller", ROOT]


def test_an_mcp_server_is_told_the_span_of_each_call(world, collector):
    with McpServer() as server:
        deploy(world, {"mcp_servers": {"crm": {"url": server.url}}, "agents": {"assistant": {"mcp_servers": ["crm"]}}})
        start(world.user(), world.model.script(call("add_mcp_crm", a=1, b=2), "Three.")).finish()
    world.pass_time(61)
    names = {f"00-{TRACE}-{span.span_id.hex()}-01": span.name for span in collector.spans}
    [(_, headers)], [meta] = server.calls, server.metas
    assert (names[headers["traceparent"]], names[meta["traceparent"]]) == (ROOT, "execute_tool add_mcp_crm")


def test_a_collector_that_was_down_gets_the_trace_later_and_with_content_if_asked(world, collector):
    deploy(world, {"telemetry": {"content": True}})
    collector.down, collector.spans = True, []
    assert "error" not in world.user().start(world.model.script("Quite so.")).finish()
    start(world.user(), world.model.script("Not sampled."), "00").finish()
    world.pass_time(61)
    collector.down = False
    world.pass_time(200)
    world.pass_time(200)
    assert [span.name for span in collector.spans].count("invoke_agent assistant") == 1
    assert "Quite so." in str(collector.spans)


def test_secrets_that_were_stored_with_a_line_end_reach_the_collector(world, collector):
    for name, value in {"/otlp/url": collector.origin, "/otlp/key": "collector-key"}.items():
        world.stack.runtime.client("ssm").put_parameter(Name=name, Value=f"{value}\r\n", Type="String")
    deploy(
        world, {"telemetry": {"otlp_endpoint": "ssm:/otlp/url", "headers": {"Authorization": "Bearer ssm:/otlp/key"}}}
    )
    collector.spans = []
    world.user().start(world.model.script("Done.")).finish()
    world.pass_time(61)
    assert ROOT in [span.name for span in collector.spans]


@pytest.mark.parametrize("header", ["", "x", f"00-{'0' * 32}-{PARENT}-01", f"ff-{TRACE}-{PARENT}-01"])
def test_a_traceparent_that_is_not_valid_is_ignored(header):
    assert TraceContext.of("run", header) == TraceContext.of("run", None)
