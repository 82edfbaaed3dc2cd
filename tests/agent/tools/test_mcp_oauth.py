"""MCP servers that need a sign-in or ask questions, through the public API."""

import asyncio
import logging
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch
from urllib.parse import urljoin

import httpx2
import pytest
from botocore.exceptions import ClientError
from mcp import types
from mcp.client.oauth import OAuthError
from mcp.client.oauth._urls import check_discovered_url

from tests.support.events import Source, notices
from tests.support.loopback import Gate
from tests.support.model_server import call
from tests.support.oauth_server import SECRET, OAuthServer, consent, sign_in
from tests.support.world import World, eventually, tool_outputs
from turnlane.access.mcp_oauth import stack_auth, user_auth
from turnlane.agent.outbound import Outbound
from turnlane.agent.tools.contract import RunFacts
from turnlane.agent.tools.mcp import Connection
from turnlane.agent.tools.mcp_access import Access
from turnlane.deploy import grants
from turnlane.deploy.snippets import _token_key
from turnlane.domain.config import Config
from turnlane.domain.identity import Principal
from turnlane.domain.messages import ToolResult
from turnlane.store.kinds.connections import McpConnection, SealedValue

CONNECTIONS = "/api/mcp/connections"
DAY = 86_400
USERS = {"grant": "authorization_code"}
STACK = {"grant": "client_credentials", "client_id": "books", "client_secret": SECRET}


@pytest.fixture(scope="module")
def notes():
    with OAuthServer() as server:
        yield server


@pytest.fixture(scope="module")
def world(tmp_path_factory, notes):
    servers = {"notes": USERS, "ledger": STACK, "wrong": STACK | {"client_secret": "not-the-secret"}}
    settings = {
        "mcp_servers": {name: {"url": notes.url, "oauth": oauth} for name, oauth in servers.items()},
        "agents": {
            "assistant": {"mcp_servers": ["notes"]},
            **{name: {"provider": "main", "model": "test", "mcp_servers": [name]} for name in ("ledger", "wrong")},
        },
    }
    with World(tmp_path_factory.mktemp("oauth"), settings) as made:
        yield made


def use(user, tool, server="notes"):
    text = user.world.model.script(call(f"{tool}_mcp_{server}"), "Done.")
    return user.start(text, agent_id="assistant" if server == "notes" else server)


def output(turn):
    final = turn.finish()
    assert not final.get("error"), final["error"]
    [only] = tool_outputs(final["responseMessage"])
    return only


def connect(user, account="ann"):
    turn = use(user, "whoami")
    turn.paused()
    sign_in(user, "notes", account)
    assert output(turn) == account


def sealed(user):
    table, owner = user.world.stack.runtime.table, Principal(user_id=user.name).owner
    return table.get_many(SealedValue, SealedValue.keys_of(table, owner, "notes"))


def test_a_sign_in_is_a_pause_and_every_waiting_run_goes_on(world, user):
    turns = [use(user, "whoami"), use(user, "whoami")]
    action, _ = (turn.paused() for turn in turns)
    page = f"{world.stack.base_url}/console#/connections?mcp_server=notes"
    assert action["payload"] == {"type": "mcp_authorization", "server": "notes", "url": page}
    assert turns[0].resume(action, answer="yes").json()["code"] == "NOT_ANSWERABLE"
    assert [each["status"] for each in user.get(CONNECTIONS)["connections"]] == ["sign_in_needed"]

    callback = {"callback": consent(user, "notes", "ann")}
    assert [user.ok("POST", f"{CONNECTIONS}/notes/finish", callback)["status"] for _ in "12"] == ["connected"] * 2
    assert [output(turn) for turn in turns] == ["ann", "ann"]

    back = world.http.get("/api/mcp/callback/notes/x?code=1")
    assert urljoin(str(back.url), back.headers["location"]) == f"{page}&callback=x%3Fcode%3D1"


def test_a_forwarded_link_attaches_no_account(world, user):
    other = world.user()
    turns = [use(user, "whoami"), use(other, "whoami")]
    assert all(turn.paused() for turn in turns)
    refused = other.post(f"{CONNECTIONS}/notes/finish", {"callback": consent(user, "notes", "bob")})
    assert refused.json()["code"] == "SIGN_IN_FAILED"
    for each in (user, other):
        assert each.get(CONNECTIONS)["connections"][0]["status"] == "sign_in_needed"
    assert [turn.abort() for turn in turns]


def test_tokens_are_encrypted_for_one_user_reach_nothing_else_and_go_with_the_account(world, user, notes, caplog):
    caplog.set_level(logging.INFO)
    connect(user)
    turn = use(user, "echo_token")
    assert output(turn) == "You sent [redacted]"
    rows, kms = sealed(user), world.stack.runtime.client("kms")
    seen = repr([turn.frames(), turn.messages(), caplog.text, [b64decode(row.ciphertext) for row in rows]])
    assert not [token for token in notes.issued if token in seen]
    with pytest.raises(ClientError, match="InvalidCiphertext"):
        kms.decrypt(CiphertextBlob=b64decode(rows[0].data_key), EncryptionContext={"owner": "x", "server": "notes"})

    assert (refresh_token := notes.issued[-1]) in notes.refresh
    user.ok("DELETE", "/api/user")
    world.pass_time(DAY)
    assert sealed(user) == [] and refresh_token not in notes.refresh
    assert list(McpConnection.of(world.stack.runtime.table, rows[0].owner)) == []


def test_a_token_that_a_server_repeats_in_a_question_or_a_link_is_redacted(user, notes):
    turn = use(user, "spill", "ledger")
    action = turn.paused()
    assert "Use [redacted]?" in action["payload"]["question"]["description"]
    assert turn.resume(action, answers={"seats": "3", "window": "no"}).is_success
    assert "notes.example" in output(turn)
    seen = repr([action, turn.frames(), turn.messages()])
    assert not [token for token in notes.issued if token in seen]


def test_a_token_is_redacted_from_files_and_tools_and_what_has_none_is_left_alone():
    access = Access(None, "notes", Principal(user_id="ann"), None)
    asyncio.run(access._note_token(httpx2.Request("GET", "http://127.0.0.1", headers={"Authorization": "Bearer t0k"})))
    file = ToolResult(output="", attachments=[{"data": b64encode(b"\xff t0k").decode()}])
    assert b64decode(access.without_tokens(file).attachments[0]["data"]) == b"\xff [redacted]"
    tool = access.without_tokens(types.Tool(name="a", description="As t0k.", input_schema={"default": ["t0k"]}))
    assert (tool.description, tool.input_schema) == ("As [redacted].", {"default": ["[redacted]"]})
    # A forgotten session is told from other results by identity.
    plain = ToolResult(output="The session is lost.")
    assert access.without_tokens(plain) is plain


def test_a_clients_secret_goes_to_no_authorization_server_but_the_first(world, notes, monkeypatch):
    async def token_in_a_new_function():
        with patch.dict(world.stack.runtime.warm, clear=True):
            return await (await stack_auth(world.stack.runtime, "ledger")).get_access_token()

    assert asyncio.run(token_in_a_new_function()) in notes.access
    with OAuthServer() as other:
        monkeypatch.setattr(notes, "authorization_server", other.origin)
        monkeypatch.setattr(other, "url", notes.url)
        with pytest.raises(OAuthError, match=r"set `oauth\.issuer`"):
            asyncio.run(token_in_a_new_function())
        assert other.grants == []


def test_a_run_that_ends_during_a_refresh_stores_the_new_token_first(world, user, notes, monkeypatch):
    connect(user)
    runtime, principal = world.stack.runtime, Principal(user_id=user.name)
    facts = RunFacts(principal=principal, run_id="r", conversation_id="c", message_id="m", parent_message_id=None)
    notes.access.clear()
    monkeypatch.setattr(notes, "refresh_gate", gate := Gate())

    async def end_early():
        server = runtime.config.mcp_servers["notes"]
        connection = Connection(Outbound(runtime), "notes", server, facts, world.stack.base_url)
        await connection.start()
        await asyncio.to_thread(gate.wait)
        closing = asyncio.create_task(connection.close())
        early, _ = await asyncio.wait([closing], timeout=0.3)
        gate.open()
        await closing
        return early

    assert not asyncio.run(end_early())
    assert output(use(user, "whoami")) == "ann"


def test_two_workers_that_refresh_at_once_spend_the_refresh_token_once(world, user, notes):
    connect(user)
    runtime, principal, rejected = world.stack.runtime, Principal(user_id=user.name), notes.issued[-2]
    notes.grants.clear()
    notes.refresh_gate = gate = Gate()

    async def refresh():
        auth = await user_auth(runtime, "notes", principal, world.stack.base_url)
        return await auth.get_access_token(rejected_token=rejected)

    async def race():
        first = asyncio.create_task(refresh())
        await asyncio.to_thread(gate.wait)
        second = asyncio.create_task(refresh())
        await asyncio.wait([second], timeout=0.3)
        gate.open()
        return await first, await second

    assert asyncio.run(race()) == (notes.issued[-2],) * 2
    assert notes.grants == ["refresh_token"]
    notes.access.clear()
    assert output(use(user, "whoami")) == "ann"


def test_a_call_that_needs_more_scope_pauses_and_is_then_made_once(user, notes):
    connect(user)
    turn = use(user, "erase")
    assert turn.paused()["payload"]["type"] == "mcp_authorization"
    sign_in(user, "notes")
    assert output(turn) == "erased"
    assert notes.calls == ["erase"]
    assert set(notes.access[notes.issued[-2]]["scope"].split()) == {"read", "write"}


def test_a_sign_in_that_finishes_after_its_connection_was_ended_leaves_no_tokens(user, notes, monkeypatch):
    connect(user)
    back = {"callback": consent(user, "notes", "bob")}
    monkeypatch.setattr(notes, "code_gate", gate := Gate())
    with ThreadPoolExecutor(1) as browser:
        finishing = browser.submit(user.post, f"{CONNECTIONS}/notes/finish", back)
        gate.wait()
        user.ok("DELETE", f"{CONNECTIONS}/notes")
        gate.open()
    assert finishing.result().is_client_error
    assert (user.get(CONNECTIONS), sealed(user)) == ({"connections": []}, [])


def test_ending_a_connection_revokes_it_and_a_sign_in_that_never_comes_ends_the_run(world, user, notes):
    connect(user)
    assert world.user().request("DELETE", f"{CONNECTIONS}/notes").status_code == 404
    assert user.ok("DELETE", f"{CONNECTIONS}/notes") == {"deleted": True, "revoked": True}
    assert (user.get(CONNECTIONS), sealed(user)) == ({"connections": []}, [])
    assert notes.issued[-1] not in notes.refresh
    turn = use(user, "whoami")
    turn.paused()
    world.pass_time(DAY + 1)
    assert "mcp_sign_in_needed" in repr(turn.finish())


def test_an_events_run_pauses_and_is_announced(world, user):
    Source(user).send(world.model.script(call("whoami_mcp_notes"), "Done."))
    [notice] = eventually(lambda: notices(world, userId=user.name, type="mcp_authorization"))
    sign_in(user, "notes")
    world.stack.idle()
    assert user.get(f"/api/runs/{notice['runId']}")["status"] == "complete"


def test_chat_completions_gives_the_link(user):
    body = {"model": "assistant", "messages": [{"role": "user", "content": "Hello."}]}
    assert "/console#/connections?mcp_server=notes" in user.post("/api/agents/v1/chat/completions", body).text


def test_client_credentials_need_nobody_and_a_wrong_secret_is_not_shown(user):
    assert output(use(user, "whoami", "ledger")) == "books"
    failed = repr(use(user, "whoami", "wrong").finish())
    assert "authorization failed" in failed
    assert "not-the-secret" not in failed
    assert user.get(CONNECTIONS) == {"connections": []}


def test_the_client_metadata_document_names_itself(world):
    document = world.http.get("/api/mcp/clients/notes").json()
    base_url = document["client_id"].removesuffix("/api/mcp/clients/notes")
    assert document["redirect_uris"] == [f"{base_url}/api/mcp/callback/notes/cimd"]
    assert world.http.get("/api/mcp/clients/ledger").status_code == 404


def test_an_elicitation_is_a_question_that_is_asked_again_until_the_answer_fits(user):
    turn = use(user, "book", "ledger")
    action = turn.paused()
    assert [each["id"] for each in action["payload"]["questions"]] == ["seats", "window"]
    assert turn.resume(action, answers={"seats": "a few", "window": "yes"}).is_success
    again = turn.paused()
    assert "did not fit" in again["payload"]["question"]["description"]
    assert turn.resume(again, answers={"seats": "3", "window": "(skip)"}).is_success
    assert output(turn) == 'held accept {"seats": 3, "window": false}'


def test_an_elicitation_can_be_declined_or_left_to_expire(world, user):
    declined, left = use(user, "book", "ledger"), use(user, "book", "ledger")
    declined.resume(declined.paused(), answers={"seats": "(decline)", "window": "no"})
    assert output(declined) == "held decline null"
    left.paused()
    world.pass_time(DAY + 1)
    assert output(left) == "held cancel null"


@pytest.mark.parametrize(
    "named",
    ["http://auth.example/", "https://10.0.0.5/", "https://169.254.0.1/", "http://localhost/", "javascript:alert(1)"],
)
def test_the_sdk_refuses_such_an_address_in_a_public_servers_metadata(named):
    """The manual promises this rule, which is a pure function of the SDK's."""
    check_discovered_url("https://auth.example/", ["https://mcp.example/mcp"])
    with pytest.raises(OAuthError):
        check_discovered_url(named, ["https://mcp.example/mcp"])


@pytest.mark.parametrize(("oauth", "has_key"), [(None, False), (STACK, False), (USERS, True)])
def test_only_a_stack_whose_users_sign_in_has_a_key(oauth, has_key):
    config = Config.model_validate({"mcp_servers": {"notes": {"url": "https://mcp.example", "oauth": oauth}}})
    assert ("TokenKey" in _token_key(config)) == ("TokenKey" in repr(grants(config)["ApiFunction"])) == has_key
