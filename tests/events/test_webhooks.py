import base64
import hashlib
import hmac
import json

import pytest

from tests.support.world import World
from turnlane.domain.errors import Unauthenticated
from turnlane.domain.signatures import verify

KEY = b"0123456789abcdef"
HOOK = {"agent": "assistant", "user": "hooks"}
SETTINGS = {
    "webhooks": {
        "shop": HOOK
        | {"signature": "standard", "secret": f"whsec_{base64.b64encode(KEY).decode()}", "actor": "data.id"},
        "repo": HOOK | {"signature": "github", "secret": "ssm:/repo/hook", "input": "Triage this."},
    }
}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The secret is as it would be if it were stored from a file."""
    with World(tmp_path_factory.mktemp("webhooks"), SETTINGS, secrets={"ssm:/repo/hook": f"{KEY.decode()}\n"}) as own:
        yield own


def standard(world, message_id, payload, *, age=0, key=KEY):
    body, sent_at = json.dumps(payload), world.clock.now() // 1000 - age
    signature = base64.b64encode(hmac.digest(key, f"{message_id}.{sent_at}.{body}".encode(), "sha256")).decode()
    headers = {
        "webhook-id": message_id,
        "webhook-timestamp": str(sent_at),
        "webhook-signature": f"v1,old v1,{signature}",
    }
    return world.http.post("/api/webhooks/shop", content=body, headers=headers)


def github(world, kind, payload, *, key=KEY):
    body = json.dumps(payload, ensure_ascii=False).encode()
    signature = "sha256=" + hmac.new(key, body, hashlib.sha256).hexdigest()
    headers = {"X-GitHub-Event": kind, "X-GitHub-Delivery": f"id-{kind}", "X-Hub-Signature-256": signature}
    return world.http.post("/api/webhooks/repo", content=body, headers=headers)


def test_a_retried_standard_webhook_reaches_its_actor_once(world):
    paid = {"type": "order.paid", "data": {"id": 7, "note": (text := world.model.script("ok"))}}
    assert [standard(world, "msg_1", paid, age=age).json()["replayed"] for age in (60, 0)] == [False, True]
    standard(world, "msg_2", paid | {"type": "order.sent"})
    world.stack.idle()
    _, second = world.model.requests(text)
    assert [m["content"].splitlines()[0] for m in second.messages[::2]] == ["Event: order.paid", "Event: order.sent"]


def test_a_github_webhook_fires_its_agent_and_a_ping_does_not(world):
    payload = {"title": f"Café {(text := world.model.script('ok'))}"}
    assert [github(world, kind, payload).status_code for kind in ("ping", "issues", "issues")] == [202] * 3
    world.stack.idle()
    (request,) = world.model.requests(text)
    assert request.messages[-1]["content"].startswith('Triage this.\n\nEvent: issues\n\n{"title":"Café')


def test_what_is_unsigned_stale_or_unaddressed_starts_nothing(world):
    payload = {"data": {"id": (text := world.model.script("never"))}}
    refused = [
        standard(world, "msg_3", payload, key=b"wrong"),
        standard(world, "msg_3", payload, age=301),
        github(world, "push", payload, key=b"wrong"),
        world.http.post("/api/webhooks/shop", json=payload),
        world.http.post("/api/webhooks/unknown", json=payload),
        standard(world, "msg_3", {"data": text}),
    ]
    world.stack.idle()
    assert [response.status_code for response in refused] == [401] * 5 + [400]
    assert world.model.requests(text) == []


def test_githubs_published_example_verifies():
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    secret, headers = "It's a Secret to Everybody", {"x-hub-signature-256": signature}
    verify("github", secret, headers, b"Hello, World!", 0)
    with pytest.raises(Unauthenticated):
        verify("github", secret, headers, b"Hello, World?", 0)
