import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.events import Source
from tests.support.model_server import call, fail
from tests.support.storage import bucket_refuses_deletion, stored, traces
from tests.support.world import World

HOUR = 3600
SCHEDULES = "/api/schedules"
HOURLY = {"name": "Digest", "agent_id": "assistant", "cadence": {"frequency": "hourly"}, "timezone": "Asia/Tokyo"}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    settings = {"permissions": {"create_schedules": ["user"], "create_agents": ["user"]}}
    with World(tmp_path_factory.mktemp("schedules"), settings) as own:
        yield own


@pytest.fixture
def user(world):
    """Whose schedules end with the test, at a minute from which the next tick is far off."""
    world.clock.advance((HOUR + 600 - world.clock.now() / 1000 % HOUR) % HOUR)
    yield (own := world.user())
    for made in own.get(SCHEDULES)["schedules"]:
        own.ok("DELETE", f"{SCHEDULES}/{made['id']}")


def schedule(user, prompt, **fields):
    made = user.ok("POST", SCHEDULES, HOURLY | {"prompt": prompt, "clientRequestId": "one"} | fields)
    return f"{SCHEDULES}/{made['id']}"


def long_prompt(marker):
    """Too large for the table, even when it is deflated."""
    return marker + "".join(chr(0x20000 + secrets.randbelow(40_000)) for _ in range(31_000))


def test_each_tick_makes_one_run_and_missed_ticks_make_one_between_them(world, user):
    path = schedule(user, text := world.model.script("Here it is."))
    world.pass_time(60)
    assert world.model.requests(text) == []
    world.clock.advance(HOUR)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: world.stack.sweep(), range(4)))
    world.pass_time(10 * HOUR)

    found = user.get(path)
    assert (found["runCount"], found["lastRun"]["status"], len(world.model.requests(text))) == (2, "success", 2)
    assert user.get(f"/api/messages/{found['lastRun']['conversationId']}")[1]["text"] == "Here it is."
    assert [run["origin"] for run in user.get("/api/runs")["runs"]] == ["schedule"] * 2


def test_a_tick_is_skipped_while_the_last_run_waits_and_deleting_aborts_that_run(world, user):
    path = schedule(user, world.model.script(call("refund", query="x")))
    assert user.ok("POST", f"{path}/run")["status"] == "started"
    world.pass_time(0)
    assert user.get(path)["lastRun"]["status"] == "requires_action"
    assert user.post(f"{path}/run").status_code == 409
    world.pass_time(HOUR)
    assert (user.get(path)["lastRun"]["status"], user.get(path)["runCount"]) == ("skipped_overlap", 1)

    assert user.request("DELETE", path).status_code == 202
    world.pass_time(HOUR)
    assert [run["status"] for run in user.get("/api/runs")["runs"]] == ["aborted"]
    assert user.post(SCHEDULES, HOURLY | {"prompt": "a", "clientRequestId": "one"}).status_code == 410


def test_five_failures_in_a_row_disable_it_until_it_is_enabled_again(world, user):
    path = schedule(user, world.model.script(fail(400)))
    for _ in range(6):
        world.pass_time(HOUR)
    found = user.get(path)
    assert (found["enabled"], found["disabledReason"], found["runCount"]) == (False, "too_many_failures", 5)
    assert user.request("PATCH", path, {"enabled": True, "expectedConfigRevision": 9}).status_code == 409
    assert user.ok("PATCH", path, {"enabled": True, "prompt": "Better."})["failureCount"] == 0
    world.pass_time(HOUR)
    assert user.get(path)["lastRun"]["status"] == "success"


def test_it_is_disabled_when_its_agent_is_deleted(world, user):
    agent_id = user.ok("POST", "/api/agents", {"provider": "main", "model": "test"})["id"]
    path = schedule(user, "a", agent_id=agent_id)
    user.ok("DELETE", f"/api/agents/{agent_id}")
    world.pass_time(HOUR)
    assert user.get(path)["disabledReason"] == "agent_deleted"


def test_creating_is_idempotent_and_needs_the_permission(world, user):
    assert schedule(user, "a") == schedule(user, "a")
    body = HOURLY | {"prompt": "b", "clientRequestId": "one"}
    assert [who.post(SCHEDULES, body).status_code for who in (user, world.user(role="guest"))] == [409, 403]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cadence": {"frequency": "cron", "expression": "0,30 9 * * *"}}, "60 minutes"),
        ({"cadence": {"frequency": "cron", "expression": "0 0 9 * * *"}}, "five fields"),
        ({"cadence": {"frequency": "cron", "expression": "0 9 31 2 *"}}, "never matches"),
        ({"cadence": {"frequency": "daily", "hour": 24}}, "cadence.hour"),
        ({"timezone": "Tokyo"}, "IANA"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(user, fields, cause):
    response = user.post(SCHEDULES, HOURLY | {"prompt": "a", "clientRequestId": "one"} | fields)
    assert response.status_code == 400 and cause in response.json()["error"]


def test_a_schedule_with_an_actor_ticks_that_actor_until_it_is_told_not_to(world, user):
    source = Source(user)
    source.outcome(first := source.send("Placed.", actorId="order"))
    path = schedule(user, "Check.", actorId="order")
    world.pass_time(HOUR)
    thread = user.ok("POST", f"{path}/run")["conversationId"]
    world.pass_time(0)
    assert source.inputs(first) == ["Placed.", "Check.", "Check."] and thread == source.actor(first)["threadId"]
    assert (user.get(path)["actorId"], user.get(path)["lastRun"]["status"]) == ("order", "success")

    assert user.ok("PATCH", path, {"actorId": ""})["target"] == "new"
    world.pass_time(HOUR)
    assert user.get(path)["lastRun"]["conversationId"] != thread and len(source.inputs(first)) == 3


def test_deleting_a_schedule_cancels_its_waiting_tick_and_spares_the_actors_own_run(world, user):
    source = Source(user)
    paused = source.send(world.model.script(call("refund", query="x")), actorId="order")
    user.ok("POST", f"{(path := schedule(user, 'Check.', actorId='order'))}/run")
    world.pass_time(0)
    user.ok("DELETE", path)
    [run] = user.get("/api/runs")["runs"]
    assert run["status"] == "requires_action"
    user.ok("POST", f"/api/runs/{run['id']}/abort")
    world.pass_time(0)
    assert len(source.inputs(paused)) == 1


def test_a_long_prompt_leaves_the_bucket_though_its_deletion_was_cut_short(world, user):
    marker = secrets.token_hex(8)
    path = schedule(user, long_prompt(marker))
    user.ok("PATCH", path, {"name": "Renamed"})
    with bucket_refuses_deletion():
        user.request("DELETE", path)
    assert user.request("GET", path).status_code == 404 and traces(world, marker)
    world.pass_time(61)
    assert traces(world, marker) == []


def test_a_long_prompt_has_one_copy_in_the_bucket_however_often_its_schedule_ticks(world, user):
    marker = secrets.token_hex(8)
    path = schedule(user, long_prompt(marker))
    for _ in range(2):
        world.pass_time(HOUR)
    world.pass_time(61)
    assert user.get(path)["runCount"] == 2 and user.get(path)["prompt"].startswith(marker)
    assert len([name for name, data in stored(world) if marker.encode() in data and b'"cadence"' in data]) == 1
