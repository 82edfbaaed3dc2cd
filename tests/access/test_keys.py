import json

import botocore.session
import pytest
from botocore.stub import Stubber
from click.testing import CliRunner
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.events import Source
from tests.support.interception import intercepting
from tests.support.model_server import Gate, call, hold, say
from tests.support.sample_account import MAKER
from tests.support.world import User, eventually, sse
from turnlane.cli import main
from turnlane.domain.base import iso
from turnlane.domain.identity import Principal
from turnlane.store.kinds.accounts import AccountFence, account_pk
from turnlane.wiring import Runtime

KEYS, ADMIN_KEYS, TOKENS = "/api/api-keys", "/api/admin/keys", "/api/admin/tokens"


def holder(world, made):
    return User(world, made.get("key") or made["token"], "", made.get("id"))


def works(user):
    return {200: True, 401: False}[user.request("GET", "/api/user").status_code]


def after(world, seconds):
    return iso(world.clock.now() + seconds * 1000)


def token_for(user, **fields):
    return holder(user.world, user.world.admin.ok("POST", TOKENS, {"userId": user.name} | fields))


def is_open(socket):
    try:
        socket.send("ping")
        while "frames" in (heard := socket.receive()):
            pass
    except ConnectionClosed:
        return False
    return heard == {"pong": True} or is_open(socket)


def test_a_key_is_shown_once_listed_and_deleted(world):
    maker = world.user(tenant="acme", role=MAKER)
    made = maker.ok("POST", KEYS, {"name": " ci "})
    assert holder(world, made).get("/api/user") == {"userId": maker.name, "tenantId": "acme", "role": MAKER}
    listed = maker.get(KEYS)["keys"]
    assert [key["id"] for key in listed] == [made["id"], maker.key_id]
    assert listed[0] == maker.get(f"{KEYS}/{made['id']}")
    assert (listed[0]["name"], listed[0]["keyPrefix"]) == ("ci", made["key"][:8])
    assert made["key"] not in json.dumps(listed)
    assert maker.request("DELETE", f"{KEYS}/{made['id']}").status_code == 204
    assert not works(holder(world, made))
    assert maker.request("DELETE", f"{KEYS}/{made['id']}").status_code == 404


@pytest.mark.parametrize(
    ("fields", "named"),
    [({"name": " "}, "name"), ({"expiresAt": "2001-01-01T00:00:00Z"}, "past"), ({"expires": "2999"}, "expires")],
)
def test_a_doubtful_request_makes_no_key(world, fields, named):
    refused = world.admin.post(KEYS, {"name": "x"} | fields)
    assert refused.status_code == 400
    assert named in refused.json()["error"]


def test_use_is_noted_once_a_minute(world, user):
    operations = []

    def record(call, proceed):
        if call.function == "ApiFunction":
            operations.append(call.operation)
        return proceed()

    def last_used():
        return world.admin.get(ADMIN_KEYS, userId=user.name)["keys"][0].get("lastUsedAt")

    assert last_used() is None
    with intercepting(world, record):
        assert all(works(user) for _ in range(3))
    assert operations == ["GetItem", "PutItem", "GetItem", "GetItem"]
    first = last_used()
    world.clock.advance(61)
    assert works(user)
    assert last_used() > first


def test_rotation_keeps_the_id_and_what_hangs_on_it(world, user):
    sent = Source(user).send()
    with user.socket() as socket:
        rotated = holder(world, user.ok("POST", f"{KEYS}/{user.key_id}/rotate"))
        assert not is_open(socket)
    assert (rotated.key_id, works(user)) == (user.key_id, False)
    assert Source(rotated).status(sent)["id"] == sent


def test_a_rotated_secret_and_its_sockets_last_for_the_grace_given(world, user):
    with user.socket() as old:
        rotated = holder(world, user.ok("POST", f"{KEYS}/{user.key_id}/rotate", {"graceSeconds": 100}))
        with rotated.socket() as new:
            assert (works(user), is_open(old)) == (True, True)
            world.pass_time(101)
            assert (works(user), is_open(old), works(rotated), is_open(new)) == (False, False, True, True)


def test_revoking_a_key_ends_the_secret_that_was_in_its_grace(world, user):
    user.ok("POST", f"{KEYS}/{user.key_id}/rotate", {"graceSeconds": 100})
    world.admin.ok("DELETE", f"{ADMIN_KEYS}/{user.key_id}")
    assert not works(user)


def test_nobody_gets_a_stronger_key_than_they_hold(world, user):
    strong, maker = world.user(user.name, role="admin"), world.user(user.name, role=MAKER)
    assert user.post(KEYS, {"name": "x"}).status_code == 403
    assert maker.post(KEYS, {"name": "x", "role": "admin"}).status_code == 400
    for weak in (user, maker):
        assert weak.post(f"{KEYS}/{strong.key_id}/rotate").status_code == 403
        assert weak.request("DELETE", f"{KEYS}/{strong.key_id}").status_code == 403
    assert works(strong)


def test_a_minted_token_has_no_say_over_credentials_and_ends_on_time(world, user):
    token, someone = token_for(user, role="admin", ttlSeconds=30), {"userId": user.name}
    for path, body in [
        (KEYS, {"name": "x"}),
        (KEYS, {"name": "x", "expiresAt": after(world, 10)}),
        (f"{KEYS}/{user.key_id}/rotate", None),
        (f"{ADMIN_KEYS}/{user.key_id}/rotate", None),
        (ADMIN_KEYS, someone),
        (TOKENS, someone),
        ("/api/admin/users/revoke", someone),
    ]:
        assert token.post(path, body).status_code == 403, path
    assert token.request("DELETE", f"{KEYS}/{user.key_id}").status_code == 403
    assert Source(token).post({"event": {"id": "x"}}).status_code == 401
    with token.socket() as socket:
        assert is_open(socket)
        world.pass_time(31)
        assert (works(token), is_open(socket)) == (False, False)


def test_an_expiring_key_makes_nothing_that_outlasts_it(world, user):
    ends, someone = after(world, 600), {"userId": user.name}
    temporary = holder(world, world.admin.ok("POST", ADMIN_KEYS, someone | {"role": "admin", "expiresAt": ends}))
    heirs = [
        temporary.ok("POST", path, body)
        for path, body in [(KEYS, {"name": "x"}), (ADMIN_KEYS, someone), (TOKENS, someone)]
    ]
    assert [heir["expiresAt"] for heir in heirs] == [ends] * 3
    assert temporary.post(KEYS, {"name": "x", "expiresAt": after(world, 700)}).status_code == 403
    assert temporary.post(f"{ADMIN_KEYS}/{user.key_id}/rotate").status_code == 403
    world.clock.advance(601)
    assert not any(works(each) for each in (temporary, *(holder(world, heir) for heir in heirs)))
    assert world.admin.post(f"{ADMIN_KEYS}/{temporary.key_id}/rotate").json()["code"] == "KEY_EXPIRED"


def test_revocation_closes_that_keys_sockets_while_the_indexes_lag(world, user):
    other, gate = world.user(user.name), Gate()
    turn = user.start(world.model.script(hold(gate, say("early ", "late"), after=1)))
    with world.stack.lagging_indexes(), user.socket() as revoked, other.socket() as kept:
        for socket in (revoked, kept):
            socket.send("subscribe", runId=turn.run_id)
            socket.receive()
        ticket = user.ok("POST", "/api/ws-tickets")["ticket"]
        world.admin.ok("DELETE", f"{ADMIN_KEYS}/{user.key_id}")
        gate.open()
        assert "late" not in "".join(revoked.connection)
        eventually(lambda: "late" in json.dumps(kept.receive()))
    with pytest.raises(InvalidStatus, match="401"):
        user.connect(ticket).__enter__()


def test_a_socket_that_opens_during_a_revocation_is_refused(world, user):
    def revoke_first(call, proceed):
        if (call.function, call.operation) == ("SocketFunction", "TransactWriteItems"):
            world.admin.request("DELETE", f"{ADMIN_KEYS}/{user.key_id}")
        return proceed()

    with intercepting(world, revoke_first), pytest.raises(InvalidStatus, match="401"), user.socket():
        pass


def test_a_revocation_that_failed_half_way_can_be_sent_again(world, user):
    def fail_to_close(call, proceed):
        if call.operation == "DeleteConnection":
            raise ConnectionError
        return proceed()

    with user.socket() as socket:
        with intercepting(world, fail_to_close):
            assert world.admin.request("DELETE", f"{ADMIN_KEYS}/{user.key_id}").is_server_error
        assert not works(user)
        world.admin.ok("DELETE", f"{ADMIN_KEYS}/{user.key_id}")
        assert not is_open(socket)


def test_revocation_ends_a_stream_and_leaves_the_run_going(world, user):
    gate, other = Gate(), world.user(user.name)
    turn = user.start(world.model.script(hold(gate, say("early ", "late"), after=1)))
    with user.stream("GET", f"/api/agents/chat/stream/{turn.run_id}") as response:
        frames = sse(response)
        next(frame for frame in frames if frame.get("event") == "on_message_delta")
        world.admin.ok("DELETE", f"{ADMIN_KEYS}/{user.key_id}")
        world.clock.advance(11)
        gate.open()
        assert [frame["error"]["code"] for frame in frames] == ["invalid_api_key"]
    turn.user = other
    assert turn.finish()["responseMessage"]["text"] == "early late"


def test_all_of_a_users_credentials_end_together_and_leave_no_row(world, user):
    bystander, token = world.user(), token_for(user)
    user.ok("POST", "/api/ws-tickets")
    with world.stack.lagging_indexes(), user.socket() as first, token.socket() as second:
        world.admin.ok("POST", "/api/admin/users/revoke", {"userId": user.name})
        assert (is_open(first), is_open(second)) == (False, False)
    assert (works(user), works(token), works(bystander)) == (False, False, True)
    left = world.stack.runtime.table.keys(account_pk(Principal(user_id=user.name).owner))
    assert [kind for _, kind in left] == ["Profile"]


def test_a_fenced_account_gets_no_new_credential(world, user):
    world.stack.runtime.commit(AccountFence(owner=Principal(user_id=user.name).owner, deletion_id="d"))
    someone = {"userId": user.name}
    refusals = [world.admin.post(ADMIN_KEYS, someone), world.admin.post(TOKENS, someone), user.post("/api/ws-tickets")]
    assert [refusal.json()["code"] for refusal in refusals] == ["ACCOUNT_DELETION_IN_PROGRESS"] * 3


def test_an_admin_pages_through_a_tenants_users(world):
    names = {world.user(tenant="listed").name for _ in range(3)}
    first = world.admin.get("/api/admin/users", tenantId="listed", limit=2)
    second = world.admin.get("/api/admin/users", tenantId="listed", limit=2, cursor=first["nextCursor"])
    assert sorted(each["userId"] for each in first["users"] + second["users"]) == sorted(names)
    assert second["nextCursor"] is None
    assert {"userId": "admin", "tenantId": ""} in world.admin.get("/api/admin/users", limit=100)["users"]


def test_an_admin_sees_and_aborts_active_runs(world):
    user, gate = world.user(tenant="busy"), Gate()
    running, paused = (
        user.start(world.model.script(step)) for step in (hold(gate, say("x")), call("refund", query="x"))
    )
    paused.paused()

    def listed(**filters):
        return world.admin.get("/api/admin/runs", tenantId="busy", **filters)

    assert [(run["id"], run["userId"]) for run in listed(status="running")["runs"]] == [(running.run_id, user.name)]
    first = listed(limit=1)
    both = first["runs"] + listed(limit=1, cursor=first["nextCursor"])["runs"]
    assert {run["id"] for run in both} == {running.run_id, paused.run_id}
    for turn in (running, paused):
        world.admin.ok("POST", f"/api/admin/runs/{turn.run_id}/abort")
        turn.finish()
        assert turn.run()["status"] == "aborted"
    assert listed(status=["running", "requires_action"])["runs"] == []


def test_bootstrap_makes_an_admin_key_from_the_stacks_outputs(world, monkeypatch):
    local = world.stack.runtime
    names = {"TableName": local.setting("TABLE"), "BucketName": local.setting("BUCKET")}
    outputs = names | {"BaseUrl": world.stack.base_url, "WebsocketUrl": "ws://socket", "TriggerQueueUrl": "queue"}
    cloudformation, client = botocore.session.get_session().create_client("cloudformation"), Runtime.client
    monkeypatch.setattr(
        Runtime,
        "client",
        lambda self, name: (
            cloudformation
            if name == "cloudformation"
            else client(local if not self.env.get("TURNLANE_CONFIG") else self, name)
        ),
    )
    stack = {"StackName": "shop", "CreationTime": "2027-01-01", "StackStatus": "CREATE_COMPLETE"}
    listed = [{"OutputKey": name, "OutputValue": value} for name, value in outputs.items()]
    with Stubber(cloudformation) as stub:
        stub.add_response("describe_stacks", {"Stacks": [stack | {"Outputs": listed}]}, {"StackName": "shop"})
        stub.add_response("describe_stacks", {"Stacks": [stack]})
        stub.add_client_error("describe_stacks", "ValidationError", "Stack with id shop does not exist")
        made, unfinished, absent = (
            CliRunner().invoke(main, ["bootstrap", "--stack", "shop", "--json"]) for _ in range(3)
        )
    assert holder(world, {"key": json.loads(made.stdout)["adminKey"]}).get("/api/user")["role"] == "admin"
    assert (unfinished.exit_code, absent.exit_code) == (1, 1)
    assert "has no output BaseUrl" in unfinished.stderr
    assert "does not exist" in absent.stderr
