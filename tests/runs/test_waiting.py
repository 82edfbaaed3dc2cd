"""Requests that wait for a run: they leave it room to run, and hold no function for longer than is useful."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice

import openai
import pytest
from botocore.exceptions import ConnectionClosedError

from tests.support.front_ends import ag_ui_request, ai_sdk_request, new_id, words
from tests.support.model_server import Gate, call, hold, say
from tests.support.openai_clients import V1, client_of
from tests.support.world import World, eventually, sse
from turnlane.billing import permits
from turnlane.client import Client, Disconnected, Finished, Paused
from turnlane.local.calls import Response
from turnlane.store.kinds.billing import Waiter
from turnlane.store.rows import Overwrite

STREAM = "StreamFunction"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with World(tmp_path_factory.mktemp("small")) as world:
        world.stack.functions.concurrency = 10
        yield world


@pytest.fixture
def world(small):
    """A new account, under default settings."""
    yield small
    small.stack.gateway.reports_disconnects = True
    small.stack.interceptors.clear()
    small.pass_time(600)
    small.stack.functions.throttles.clear()


def streaming(turn, **params):
    return turn.user.stream("GET", f"/api/agents/chat/stream/{turn.run_id}", params=params)


def completion(text, **fields):
    return {"model": "assistant", "messages": [{"role": "user", "content": text}]} | fields


def held(world, beyond=0):
    """How many permits are leased for more than `beyond` seconds from now."""
    rows = world.stack.runtime.table.get_many(Waiter, map(Waiter.at, range(4)))
    return sum(row.until > world.clock.now() + beyond * 1000 for row in rows)


def listen(world, turn, count, connections):
    """Open streams, each once the last has its permit."""
    for opened in range(1, count + 1):
        connections.enter_context(streaming(turn))
        eventually(lambda opened=opened: held(world) == opened)


def fill(world, turn, connections):
    """Streams take their two permits, and other requests have the rest."""
    listen(world, turn, 2, connections)
    for number in (2, 3):
        world.stack.runtime.commit(Overwrite(Waiter(number=number, until=world.clock.now() + permits.LEASE)))


def ask(client, text, way):
    match way:
        case 0:
            return client.chat.completions.create(**completion(text)).choices[0].message.content
        case 1:
            chunks = client.chat.completions.create(**completion(text, stream=True))
            return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
        case 2:
            return client.responses.create(model="assistant", input=text).output_text
    return list(client.responses.create(model="assistant", input=text, stream=True))[-1].response.output_text


@pytest.mark.slow
@pytest.mark.parametrize(("count", "retries"), [(10, openai.DEFAULT_MAX_RETRIES), (30, 30)])
def test_simultaneous_openai_requests_are_each_answered_once_in_a_new_account(world, user, monkeypatch, count, retries):
    """Ten need nothing of the stock client. Thirty get more retries, with the pauses cut to a tenth."""
    if count > 10:
        sleep = time.sleep
        monkeypatch.setattr(time, "sleep", lambda seconds: sleep(seconds / 10 if seconds >= 2 else seconds))
    texts = [world.model.script(f"Reply {number}.") for number in range(count)]
    with client_of(user).with_options(max_retries=retries) as client, ThreadPoolExecutor(count) as pool:
        replies = list(pool.map(lambda number: ask(client, texts[number], number % 4), range(count)))

    assert replies == [f"Reply {number}." for number in range(count)]
    assert [len(world.model.requests(text)) for text in texts] == [1] * count
    assert held(world) == 0


def test_without_permits_ten_waiting_requests_starve_their_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(permits, "WAITING_SHARE", 1)
    monkeypatch.setattr(permits, "SPARE_SHARE", 0)
    with World(tmp_path) as world, ExitStack() as connections:
        user, functions = world.user(), world.stack.functions
        functions.concurrency = 10
        functions.deactivate("WorkerFunction", 150)
        for _ in range(10):
            connections.enter_context(user.stream("POST", f"{V1}/chat/completions", completion("Hi.", stream=True)))
        world.clock.advance(150)

        eventually(lambda: functions.throttles["WorkerFunction"] >= 10)
        assert not world.model.requests("Hi.")


def test_past_the_share_an_openai_request_is_refused_before_it_starts_a_run(world, user):
    gate, text = Gate(), world.model.script("Later.")
    turn = user.start(world.model.script(hold(gate)))
    with ExitStack() as connections, client_of(user).with_options(max_retries=0) as client:
        fill(world, turn, connections)
        for way in range(4):
            with pytest.raises(openai.RateLimitError) as refused:
                ask(client, text, way)
            assert refused.value.code == "WAITING_LIMIT" and refused.value.response.headers["Retry-After"]
        assert len(user.get("/api/runs")["runs"]) == 1
        assert client.responses.create(model="assistant", input=text, background=True).id
    gate.open()
    turn.finish()

    assert not world.stack.functions.throttles


@pytest.mark.parametrize("path", ["chat/completions", "responses"])
def test_a_retried_openai_request_needs_a_permit_only_while_its_run_goes_on(world, user, path):
    def send(text, key):
        body = completion(text) if path == "chat/completions" else {"model": "assistant", "input": text}
        return user.post(f"{V1}/{path}", body, headers={"Idempotency-Key": key})

    gate = Gate()
    over, going = world.model.script("Over."), world.model.script(hold(gate, say("Done.")))
    assert send(over, "over").is_success
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(send, going, "going")
        gate.wait()
        for number in range(4):
            world.stack.runtime.commit(Overwrite(Waiter(number=number, until=world.clock.now() + permits.LEASE)))
        assert send(going, "going").json()["error"]["code"] == "WAITING_LIMIT"
        assert "Over." in send(over, "over").text
        gate.open()
        assert "Done." in first.result().text


def test_a_page_that_comes_back_to_a_reply_needs_a_permit_as_its_first_request_did(world, user):
    gate, sent = Gate(), ai_sdk_request(chat_id := new_id(), world.model.script("Over."))
    assert user.post("/api/ai-sdk/assistant", sent).is_success
    world.stack.idle()
    turn = user.start(world.model.script(hold(gate, say("Done."))), conversationId=chat_id)
    gate.wait()
    resume = f"/api/ai-sdk/assistant/{chat_id}/stream"
    with ExitStack() as connections:
        listen(world, turn, 2, connections)
        resumed = connections.enter_context(user.stream("GET", resume))
        assert held(world) == 3
        refused = user.request("GET", resume), user.post("/api/ag-ui/assistant", ag_ui_request(chat_id))
        assert [(each.status_code, each.json()["code"]) for each in refused] == [(429, "WAITING_LIMIT")] * 2
        assert "Over." in user.post("/api/ai-sdk/assistant", sent).text
        gate.open()
        assert words(sse(resumed)) == "Done."


def test_one_users_streams_and_requests_leave_a_permit_for_another_user(world, user):
    gate, path = Gate(), f"{V1}/chat/completions"
    turn = user.start(world.model.script(hold(gate)))
    with ExitStack() as connections, client_of(world.user(tenant="other")).with_options(max_retries=0) as other:
        listen(world, turn, 2, connections)
        assert user.request("GET", f"/api/agents/chat/stream/{turn.run_id}").text.endswith("retry: 1000\n\n")
        slow = completion(world.model.script(hold(gate)), stream=True)
        assert connections.enter_context(user.stream("POST", path, slow)).status_code == 200
        assert user.post(path, completion("More.")).status_code == 429
        assert held(world) == 3
        assert ask(other, world.model.script("Served."), 0) == "Served."
        gate.open()
    turn.finish()
    eventually(lambda: not held(world))


def test_past_the_share_a_stream_gives_what_is_stored_and_the_client_still_follows(world, user):
    gate = Gate()
    turn = user.start(world.model.script(hold(gate, say("Done."))))
    gate.wait()
    with ExitStack() as connections, Client(world.stack.base_url, user.key) as client:
        listen(world, turn, 2, connections)
        text = user.request("GET", f"/api/agents/chat/stream/{turn.run_id}").text
        assert '"created":true' in text and text.endswith("retry: 1000\n\n")
        events = iter(watched := client.runs.watch(turn.run_id))
        next(events)
        gate.open()
        assert not [event for event in events if isinstance(event, Disconnected)]

    assert watched.text == "Done."


def test_with_the_usual_quota_the_default_number_of_runs_and_every_waiter_fit(tmp_path, monkeypatch):
    with World(tmp_path) as world:
        runtime = world.stack.runtime
        runtime.env = world.stack.environment(STREAM)
        now = world.clock.now()
        monkeypatch.setattr(world.clock, "now", lambda: now)
        monkeypatch.setattr(permits, "PERMITS_TRIED", 1000)
        for number in range(395):
            runtime.commit(Waiter(number=number, until=now + 1))

        assert [permits.Permit(runtime).take(owner) for owner in "abcdef"] == [True] * 5 + [False]
        assert 400 + runtime.config.limits.runs_per_tenant < world.stack.functions.concurrency


def test_a_reservation_caps_streams_with_no_permits(tmp_path):
    with World(tmp_path, parameters={"StreamConcurrency": 1}) as world:
        gate, user = Gate(), world.user()
        turn = user.start(world.model.script(hold(gate)))
        with streaming(turn) as first, streaming(turn) as second:
            assert (first.status_code, second.status_code) == (200, 503)
            gate.open()
            assert list(sse(first))[-1]["final"]
        assert "lambda:GetAccountSettings" not in {rule.action for rule in world.stack.permissions.used[STREAM]}


def test_a_quota_that_cannot_be_read_is_taken_for_a_new_accounts(tmp_path):
    with World(tmp_path) as world, ExitStack() as connections:
        world.stack.interceptors.append(
            lambda call, proceed: Response.error("lambda", "AccessDenied") if call.service == "lambda" else proceed()
        )
        gate, user = Gate(), world.user()
        fill(world, user.start(world.model.script(hold(gate))), connections)

        assert user.post(f"{V1}/chat/completions", completion("Hi.")).status_code == 429
        gate.open()


def test_a_permit_lasts_as_long_as_its_request_and_a_dead_functions_does_not(world, user):
    gate, invocations = Gate(), set()

    def note(call, proceed):
        if call.function == STREAM:
            invocations.add(call.invocation)
        return proceed()

    world.stack.interceptors.append(note)
    with user.stream("POST", f"{V1}/chat/completions", completion(world.model.script(hold(gate)), stream=True)):
        for _ in range(2):
            world.clock.advance(40)
            eventually(lambda: held(world, beyond=30))
        invocations.pop().kill()
        assert held(world) == 1
        world.clock.advance(61)
        assert held(world) == 0
    gate.open()


@pytest.mark.parametrize("operation", ["PutItem", "DeleteItem"])
@pytest.mark.parametrize("fault", ["lost response", "outage"])
def test_a_fault_in_a_permits_write_costs_no_answer_and_no_permit(world, user, operation, fault):
    struck = []

    def strike(call, proceed):
        aimed = call.operation == operation and "waiter#" in str(call.params)
        if not aimed or len(struck) >= (1 if fault == "lost response" else 4):
            return proceed()
        struck.append(call)
        if fault == "outage":
            return Response.error("dynamodb", "InternalServerError", "", 500)
        proceed()
        raise ConnectionClosedError(endpoint_url="dynamodb")

    world.stack.interceptors.append(strike)
    with client_of(user) as client:
        assert ask(client, text := world.model.script("Done."), 0) == "Done."

    assert struck and len(world.model.requests(text)) == 1
    assert held(world, beyond=60 if fault == "outage" else 0) == 0


def test_a_stream_ends_in_a_pause_and_is_asked_back_less_and_less_often(world, user):
    turn = user.start(world.model.script(call("refund", query="1"), say("Done.")))
    with streaming(turn) as response:
        action = turn.paused()
        world.clock.advance(5)
        assert list(sse(response))[-1]["event"] == "on_pending_action"
    eventually(lambda: not world.stack.functions.running())
    world.clock.advance(3600)
    queued = turn.next("And then?", onBusy="queue")

    for waiting in (turn, queued):
        assert user.request("GET", f"/api/agents/chat/stream/{waiting.run_id}").text.endswith("retry: 15000\n\n")
    assert held(world) == 0
    turn.decide(action, "approve")
    assert turn.finish()["responseMessage"]["text"] == "Done."


def test_a_response_queued_behind_a_run_that_then_pauses_is_told_so(world, user):
    gate = Gate()
    with client_of(user) as client:
        first = client.responses.create(model="assistant", input=world.model.script("One."))
        chain = {"model": "assistant", "previous_response_id": first.id}
        client.responses.create(
            **chain, input=world.model.script(hold(gate, call("refund", query="1"))), background=True
        )
        gate.wait()
        behind = client.responses.create(**chain, input="Three.", stream=True)
        gate.open()
        [action] = eventually(lambda: user.get("/api/approvals")["approvals"])
        world.clock.advance(10)
        with pytest.raises(openai.APIError) as told:
            list(behind)

    assert (told.value.code, told.value.body["actionId"]) == ("approval_required", action["actionId"])


def test_the_client_follows_a_run_across_a_pause_longer_than_its_patience(world, user):
    turn = user.start(world.model.script(call("refund", query="1"), say("Done.")))
    action, connections = turn.paused(), set()

    def answer_at_the_third_connection(call, proceed):
        if call.function == STREAM and call.invocation not in connections:
            connections.add(call.invocation)
            if len(connections) == 3:
                turn.decide(action, "approve")
        return proceed()

    world.clock.advance(5)
    world.stack.interceptors.append(answer_at_the_third_connection)
    with Client(world.stack.base_url, user.key, patience=0) as client:
        events = list(client.runs.watch(turn.run_id))

    kinds = [type(event) for event in events]
    assert (kinds.count(Paused), kinds.count(Disconnected), kinds[-1]) == (1, 0, Finished)
    assert [event.frame["seq"] for event in events] == list(range(1, len(events) + 1))


@pytest.mark.parametrize("reported", [True, False])
def test_a_stream_whose_client_has_gone_ends_whether_or_not_it_is_told(world, user, reported):
    world.stack.gateway.reports_disconnects = reported
    gate = Gate()
    turn = user.start(world.model.script(hold(gate)))
    with streaming(turn):
        eventually(lambda: held(world))
    if not reported:
        assert world.stack.functions.running(STREAM) == 1
        world.clock.advance(60)

    eventually(lambda: not world.stack.functions.running(STREAM), patience=20)
    assert held(world) == 0
    gate.open()
    assert not turn.finish().get("aborted")


@pytest.mark.parametrize(
    ("path", "filler"),
    [
        (f"{V1}/chat/completions", ": keep-alive"),
        ("/api/langgraph/runs/stream", ": keep-alive"),
        ("/api/langgraph/runs/wait", ""),
    ],
)
def test_a_response_is_kept_alive_while_the_model_is_silent(world, user, monkeypatch, path, filler):
    monkeypatch.setattr("turnlane.api.http.streams.KEEP_ALIVE_SECONDS", 0)
    gate = Gate()
    asked = completion(world.model.script(hold(gate, say("Finally"))), stream=True)
    body = asked if path.startswith(V1) else {"assistant_id": "assistant", "input": {"messages": asked["messages"]}}
    with user.stream("POST", path, body) as response:
        lines = response.iter_lines()
        assert len(list(islice((line for line in lines if line == filler), 4))) == 4
        gate.open()
        assert "Finally" in "".join(lines)
