"""The client against a network that misbehaves."""

import json
import random

import httpx2
import pytest

from turnlane.client import (
    Action,
    BadInput,
    Client,
    Denied,
    Disconnected,
    Event,
    Finished,
    Limited,
    Other,
    Refused,
    TextDelta,
    Unreachable,
)

BASE = "https://stack.invalid/v"
STARTED = {"runId": "run_1", "conversationId": "c", "status": "started", "generationCreatedAt": 1}


@pytest.fixture(autouse=True)
def naps(monkeypatch):
    taken = []
    monkeypatch.setattr("time.sleep", taken.append)
    return taken


def scripted(*answers, **options):
    """A client that gets these answers in turn, and the requests that it makes."""
    requests, answers = [], iter(answers)

    def handle(request):
        requests.append(request)
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer if isinstance(answer, httpx2.Response) else httpx2.Response(200, json=answer)

    return Client(BASE, "key", transport=httpx2.MockTransport(handle), **options), requests


def refusing(status, **headers):
    return httpx2.Response(status, json={"error": "No.", "code": "NO"}, headers=headers)


def delta(seq, step, text):
    content = [{"type": "text", "text": text}]
    return {"seq": seq, "event": "on_message_delta", "data": {"id": step, "delta": {"content": content}}}


def encoded(frames):
    return b"".join(b": keep-alive\n\nid: %d\ndata: %s\n\n" % (f["seq"], json.dumps(f).encode()) for f in frames)


@pytest.mark.parametrize("seed", range(40))
def test_a_stream_gives_each_frame_once_and_in_order_whatever_the_connection_does(seed):
    dice = random.Random(seed)
    frames = [delta(seq, "lost" if seq < 6 else "kept", f"é{seq} ") for seq in range(1, 20)]
    frames += [{"seq": 20, "event": "on_run_step_reset", "data": {"id": "lost"}}, {"seq": 21, "final": True}]

    def body(after):
        sent = frames[max(0, after - dice.randrange(3)) :]
        at = dice.randrange(len(sent))
        sent[at : at + 2] = dice.sample(sent[at : at + 2], len(sent[at : at + 2]))
        data = encoded(sent).replace(b"\n", dice.choice([b"\n", b"\r\n"]))[: dice.randrange(1200)]
        size = dice.randrange(1, 90)
        yield from (data[start : start + size] for start in range(0, len(data), size))
        if dice.random() < 0.5:
            raise httpx2.ReadError("reset")

    def handle(request):
        if request.method == "POST":
            return httpx2.Response(200, json=STARTED)
        assert str(request.url) == f"{BASE}/api/agents/chat/stream/run_1"
        after = int(request.headers["Last-Event-ID"])
        return refusing(503) if dice.random() < 0.2 else httpx2.Response(200, content=body(after))

    turn = Client(BASE, "key", transport=httpx2.MockTransport(handle)).chat("Hi", agent="a")
    events = [event for event in turn if not isinstance(event, Disconnected)]
    assert [event.frame for event in events] == frames
    assert isinstance(events[-1], Finished)
    assert turn.text == "".join(f"é{seq} " for seq in range(6, 20))


def test_a_stream_gives_up_when_patience_runs_out_and_can_be_read_on():
    first, last = encoded([delta(1, "s", "a")]), encoded([delta(2, "s", "b"), {"seq": 3, "final": True}])
    client, _ = scripted(STARTED, httpx2.Response(200, content=first), httpx2.Response(200, content=last), patience=0)
    turn = client.chat("Hi", agent="a")
    with pytest.raises(Unreachable):
        list(turn)
    assert [event for event in turn if isinstance(event, TextDelta)] == [TextDelta("b")]
    assert turn.text == "ab"


def test_a_stream_does_not_retry_a_revoked_key():
    client, _ = scripted(STARTED, refusing(401))
    with pytest.raises(Denied):
        list(client.chat("Hi", agent="a"))


@pytest.mark.parametrize(
    "write", [lambda client: client.chat("Hi", agent="a"), lambda client: client.events.send(Event.fire("a", "Hi"))]
)
def test_a_keyed_write_is_repeated_exactly_and_no_sooner_than_asked(write, naps):
    client, requests = scripted(httpx2.ReadTimeout(""), refusing(429, **{"Retry-After": "7"}), refusing(502), STARTED)
    write(client)
    assert len(requests) == 4
    assert len({(request.content, request.headers.get("Idempotency-Key")) for request in requests}) == 1
    assert 7 <= naps[1] <= 8


@pytest.mark.parametrize("failure", [httpx2.ReadError("reset"), refusing(503)])
@pytest.mark.parametrize(
    "write",
    [
        lambda client: client.keys.create("ci"),
        lambda client: client.dead_letters.requeue("d"),
        lambda client: client.approvals.approve(Action({"actionId": "a", "payload": {"type": "tool_approval"}})),
    ],
)
def test_a_write_that_may_have_happened_is_not_repeated_without_a_key(write, failure):
    client, requests = scripted(httpx2.ConnectError("refused"), refusing(429), failure, {})
    with pytest.raises((Unreachable, Refused)):
        write(client)
    assert len(requests) == 3


def test_retries_end_and_a_long_wait_is_left_to_the_caller(naps):
    client, requests = scripted(refusing(429, **{"Retry-After": "3600"}), *[httpx2.ConnectError("refused")] * 4)
    with pytest.raises(Limited) as limited:
        client.identity()
    assert (limited.value.retry_after, limited.value.code, naps) == (3600, "NO", [])
    with pytest.raises(Unreachable, match=f"No answer from {BASE}: refused"):
        client.identity()
    assert len(requests) == 5


@pytest.mark.parametrize(
    "answer", [httpx2.Response(403, json={"message": "Forbidden"}), httpx2.Response(200, text="<html>")]
)
def test_an_answer_that_is_not_the_stacks_points_at_the_url(answer):
    with pytest.raises(Refused, match="base URL"):
        scripted(answer)[0].identity()


def test_pages_keep_to_the_base_url_and_its_stage():
    link = {"Link": '<https://other.invalid/api/messages/c?limit=1&after=1>; rel="next"'}
    client, requests = scripted(httpx2.Response(200, json=[{"text": "1"}], headers=link), [{"text": "2"}])
    assert [message.text for message in client.conversations.messages("c")] == ["1", "2"]
    assert [str(r.url) for r in requests] == [f"{BASE}/api/messages/c", f"{BASE}/api/messages/c?limit=1&after=1"]


def test_a_day_that_spans_pages_is_added_up():
    day = {"date": "2027-01-01", "tenantId": "", "userId": "u", "agentId": "a", "calls": 1, "input": 5}
    pages = [{"usage": [day], "nextCursor": "1"}, {"usage": [day | {"cost": 0.1}], "nextCursor": "2"}]
    (total,) = scripted(*pages, {"usage": [day | {"cost": 0.2}], "nextCursor": None})[0].usage()
    assert (total.calls, total.input, total.cost) == (3, 15, 0.3)


@pytest.mark.parametrize("letter", ["", "..", "../keys/k"])
def test_an_id_cannot_lead_to_another_route(letter):
    with pytest.raises(BadInput):
        scripted()[0].dead_letters.delete(letter)


@pytest.mark.parametrize("tenant", ["", "..", "acme/", "acme/../other", "../keys/k"])
def test_a_tenants_id_cannot_lead_to_another_tenant(tenant):
    with pytest.raises(BadInput):
        scripted()[0].tenants.delete(tenant)


@pytest.mark.parametrize(("url", "key"), [("stack.invalid", "k"), (f"{BASE}/console#key=k", "k"), (BASE, "a\nb")])
def test_a_bad_url_or_key_is_refused_at_once(url, key):
    with pytest.raises(BadInput):
        Client(url, key)


def test_frames_and_parts_of_a_newer_stack_are_passed_over():
    spoken = delta(3, "a", "Hi")
    spoken["data"]["delta"]["content"].append({"type": "audio", "audio": "..."})
    frames = [{"seq": 1, "event": "on_weather"}, {"seq": 2, "forecast": True}, spoken, {"seq": 4, "final": True}]
    client, _ = scripted(STARTED, httpx2.Response(200, content=encoded(frames)))
    events = list(client.chat("Hi", agent="a"))
    assert events[:3] == [Other("on_weather"), Other(""), TextDelta("Hi")]
    assert [event.frame for event in events] == frames
