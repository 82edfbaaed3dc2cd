"""Timers that an agent sets for itself."""

import re
from datetime import UTC, datetime

import pytest

from tests.support.events import Source
from tests.support.interception import intercepting
from tests.support.model_server import Gate, call, hold
from tests.support.storage import stored
from tests.support.world import World, tool_outputs
from turnlane.client import Client, Event
from turnlane.domain.base import iso
from turnlane.events import due
from turnlane.local.calls import Response

HOUR, DAY = 3600, 86_400
TIMERS = "/api/timers"
TOOLS = {"tools": ["set_timer", "cancel_timer"]}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    settings = {
        "agents": {
            "assistant": TOOLS | {"variables": {"city": {"default": "Oslo"}}, "instructions": "In {{variables.city}}."}
        },
        "limits": {"timers": 3, "wake_up_hops": 2},
        "actors": {"idle_days": 1},
        "permissions": {"create_agents": ["user"]},
    }
    with World(tmp_path_factory.mktemp("timers"), settings) as own:
        yield own


def timer(name, seconds=HOUR, note="Look again."):
    return call("set_timer", name=name, seconds=seconds, note=note)


def outputs(turn):
    return tool_outputs(turn.finish()["responseMessage"])


def asked(turn):
    return [message["text"] for message in turn.messages() if message["isCreatedByUser"]]


def test_a_timer_wakes_its_conversation_once_with_its_name_and_note_and_needs_no_sweep_if_it_is_near(world, user):
    turn = user.start(world.model.script(timer("tea", 600, "Pour it."), "Set."), variables={"city": "Lyon"})
    [said] = outputs(turn)
    [listed] = user.get(TIMERS)["timers"]
    assert (listed["name"], listed["note"], listed["conversationId"]) == ("tea", "Pour it.", turn.conversation_id)
    assert listed["dueAt"] in said
    world.pass_time(480)
    assert len(asked(turn)) == 1
    world.clock.advance(121)
    world.stack.idle()
    assert asked(turn)[1].endswith('{"name":"tea","note":"Pour it."}')
    assert "In Lyon." in world.model.log[-1].messages[0]["content"]
    world.pass_time(HOUR)
    assert len(asked(turn)) == 2 and user.get(TIMERS)["timers"] == []


def test_timers_are_moved_and_fire_in_order_and_keep_their_actor_from_being_idle(world, source):
    at = call("set_timer", name="second", at=iso(world.clock.now() + 4 * DAY * 1000))
    steps = timer("third"), at, timer("first", 3 * DAY), timer("third", 5 * DAY), "Set."
    source.outcome(sent := source.send(world.model.script(*steps), actorId="order"))
    page = source.user.get(TIMERS, limit=2)
    listed = page["timers"] + source.user.get(TIMERS, cursor=page["nextCursor"])["timers"]
    assert [(each["name"], each["actorId"]) for each in listed] == [(n, "order") for n in ("first", "second", "third")]
    world.pass_time(2 * DAY)
    assert len(source.inputs(sent)) == 1
    world.pass_time(4 * DAY)
    assert [text.split('"')[3] for text in source.inputs(sent)[1:]] == ["first", "second", "third"]


def test_a_delayed_event_keeps_its_actor_from_being_idle(world, source):
    source.outcome(source.send("Placed.", actorId="order"))
    later = source.send("Later.", actorId="order", delaySeconds=3 * DAY)
    world.pass_time(2 * DAY)
    world.pass_time(DAY + 1)
    assert source.inputs(later) == ["Placed.", "Later."]


def test_timers_and_delayed_events_that_one_sweep_finds_keep_the_order_of_their_times(world, source):
    steps = [timer(f"hour {hour}", hour * HOUR) for hour in (5, 1, 3)]
    source.outcome(sent := source.send(world.model.script(*steps, "Set."), actorId="order"))
    for hour in (6, 2, 4):
        source.send(f"hour {hour}", actorId="order", delaySeconds=hour * HOUR)
    world.pass_time(7 * HOUR)
    assert re.findall(r"hour (\d)", "".join(source.inputs(sent))) == list("123456")


def test_a_timer_passes_no_delayed_event_that_lies_beyond_the_page_that_was_read(world, source, monkeypatch):
    monkeypatch.setattr(due, "DELAYS_AT_ONCE", 2)
    steps = [timer(f"hour {hour}", hour * HOUR) for hour in (8, 1, 5)]
    source.outcome(sent := source.send(world.model.script(*steps, "Set."), actorId="order"))
    for hour in (7, 3, 6, 2, 4):
        source.send(f"hour {hour}", actorId="order", delaySeconds=hour * HOUR)
    world.pass_time(9 * HOUR)
    assert re.findall(r"hour (\d)", "".join(source.inputs(sent))) == list("12345678")


def test_a_timer_that_is_due_is_still_cancelled_by_the_turn_ahead_of_it(world, source):
    source.outcome(placed := source.send(world.model.script(timer("reminder", 1000), "Set."), actorId="order"))
    gate = Gate()
    world.clock.advance(980)
    paid = source.send(world.model.script(hold(gate, call("cancel_timer", name="reminder")), "Paid."), actorId="order")
    gate.wait()
    world.clock.advance(21)
    world.stack.sweep()
    [due] = source.user.get(TIMERS)["timers"]
    gate.open()
    source.outcome(paid)
    world.pass_time(HOUR)
    assert len(source.inputs(placed)) == 2 and source.inspect(due["deliveryId"])["status"] == "cancelled"


def test_a_user_or_an_admin_cancels_a_timer_and_an_admin_sees_no_note(world):
    user = world.user(tenant="shop")
    turn = user.start(world.model.script(timer("one"), timer("two"), "Set."))
    turn.finish()
    one, two = user.get(TIMERS, conversationId=turn.conversation_id)["timers"]
    admin, stranger = world.user(tenant="shop", role="admin"), world.user(tenant="other", role="admin")
    assert [(each["name"], "note" in each) for each in admin.get("/api/admin/timers")["timers"]] == [
        ("one", False),
        ("two", False),
    ]
    assert stranger.get("/api/admin/timers")["timers"] == []
    assert stranger.request("DELETE", f"/api/admin/timers/{two['id']}").status_code == 404
    assert [user.request("DELETE", f"{TIMERS}/{one['id']}").status_code for _ in range(2)] == [204, 404]
    admin.ok("DELETE", f"/api/admin/timers/{two['id']}")
    world.pass_time(2 * HOUR)
    assert len(asked(turn)) == 1


@pytest.mark.parametrize(("code", "status"), [("InternalServerError", 500), ("TransactionInProgressException", 400)])
def test_a_cancellation_that_the_table_took_without_saying_so_succeeds(world, user, code, status):
    turn = user.start(world.model.script(timer("one"), "Set."))
    turn.finish()
    [one], lost = user.get(TIMERS, conversationId=turn.conversation_id)["timers"], []

    def lose_the_reply(call, proceed):
        response = proceed()
        if lost or call.function != "ApiFunction" or call.operation not in ("DeleteItem", "TransactWriteItems"):
            return response
        lost.append(call)
        return Response.error(call.service, code, status=status)

    with intercepting(world, lose_the_reply):
        assert user.request("DELETE", f"{TIMERS}/{one['id']}").status_code == 204
    assert lost and user.get(TIMERS, conversationId=turn.conversation_id)["timers"] == []


def test_the_model_is_told_why_a_timer_was_not_set(world, user):
    wrong = {
        "either": {},
        "in the past": {"at": "2020-01-01T00:00:00Z"},
        "epoch seconds": {"at": 1_900_000_000},
        "a year ahead": {"at": "2999-01-01T00:00:00Z"},
    }
    steps = [call("set_timer", name="x", **args) for args in wrong.values()] + [timer(name) for name in "abcd"]
    turn = user.start(world.model.script(*steps, call("cancel_timer", name="x"), "Done."))
    causes = [*wrong, *["is set for"] * 3, "can have 3 timers", "not set"]
    assert [said for cause, said in zip(causes, outputs(turn), strict=True) if cause not in said] == []
    user.ok("DELETE", f"/api/convos/{turn.conversation_id}")


def test_a_chain_of_timers_is_bounded_until_someone_else_speaks(world, user):
    note = "The end."
    for _ in range(3):
        note = world.model.script(timer("again", note=note), "Set.")
    turn = user.start(note)
    turn.finish()
    for _ in range(3):
        world.pass_time(HOUR + 1)
    assert len(asked(turn)) == 3 and "2 times in a row" in tool_outputs(turn.messages()[-1])[0]
    assert "is set for" in outputs(turn.next(world.model.script(timer("again"), "Set.")))[0]


def test_a_timer_whose_agent_has_gone_is_a_dead_letter_and_timers_go_with_their_thread(world, user):
    secret, made = (
        f"secret-of-{user.name}",
        user.ok("POST", "/api/agents", TOOLS | {"provider": "main", "model": "test"}),
    )
    script = world.model.script(timer("near", note=secret), timer("far", DAY, secret), "Set.")
    (turn := user.start(script, agent_id=made["id"])).finish()
    user.ok("DELETE", f"/api/agents/{made['id']}")
    world.pass_time(HOUR + 1)
    [letter] = [
        each for each in world.admin.get("/api/admin/dead-letters")["deadLetters"] if each["userId"] == user.name
    ]
    assert Source(user).inspect(letter["id"])["source"]["type"] == "timer"
    assert [each["name"] for each in user.get(TIMERS)["timers"]] == ["far"]
    user.ok("DELETE", f"/api/convos/{turn.conversation_id}")
    world.pass_time(HOUR)
    assert user.get(TIMERS)["timers"] == [] and secret not in str(dict(stored(world)))


def test_the_python_client_delays_and_cancels_events_and_lists_and_cancels_timers(world, user):
    with Client(world.stack.base_url, user.key) as client:
        at = datetime.fromtimestamp(world.clock.now() // 1000 + DAY, UTC)
        delayed = client.events.send(Event.fire("assistant", "Later.", available_at=at))
        assert (delayed.available_at, client.events.cancel(delayed).status) == (at, "cancelled")
        assert client.events.wait(delayed).status == "cancelled"
        text = world.model.script(timer("tea"), "Set.")
        sent = client.events.send(Event.for_actor("assistant", "pot", text, delay_seconds=0, include_payload=True))
        client.events.wait(sent)
        [listed] = client.timers.list()
        assert (listed.name, listed.actor) == ("tea", "pot")
        client.timers.cancel(listed.id)
        assert list(client.timers.list(listed.conversation_id)) == []
