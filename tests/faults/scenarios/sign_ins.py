"""Signing in: to the stack with a JWT, and to an MCP server, as the console's page of connections does."""

from functools import cache

from tests.faults.play import RetryingUser, scenario
from tests.support.deployments import deploy
from tests.support.issuer import AUDIENCE, Issuer
from tests.support.model_server import call
from tests.support.oauth_server import OAuthServer, consent
from tests.support.world import tool_outputs
from turnlane.domain.identity import Principal
from turnlane.store.kinds.accounts import Profile
from turnlane.store.kinds.connections import SealedValue, SignInWait

CONNECTIONS = "/api/mcp/connections"
NOTES = {
    "mcp_servers": {"notes": {"url": "ssm:/notes", "oauth": {"grant": "authorization_code"}, "idempotent": True}},
    "agents": {"assistant": {"mcp_servers": ["notes"]}},
}


@cache
def issuer_for(world):
    """Once for each world, which outlasts a play."""
    issuer = world.enter_context(Issuer(world.clock))
    deploy(world, {"auth": {"issuer": issuer.url, "audience": AUDIENCE, "claims": {"tenant": "org.id"}}})
    return issuer


@cache
def serve_notes(world):
    """Its address is no secret: local invocations share a process, so one frozen in that read would stop the rest."""
    server = world.enter_context(OAuthServer())
    deploy(world, {"mcp_servers": {"notes": {"url": server.url}}})


@scenario()
def first_visit_with_a_jwt(play):
    name = f"visitor-{play.user.name}"
    visitor = RetryingUser(play.world, issuer_for(play.world).token(sub=name), name)
    assert visitor.get("/api/user")["userId"] == name
    play.expect(runs=0)

    @play.finally_
    def a_deletion_of_the_tenant_would_find_the_visitor():
        principal = Principal(user_id=name, tenant_id="acme")
        assert Profile.user_of(play.world.stack.runtime.table, principal.owner) == principal


@scenario(NOTES)
def mcp_sign_in_and_out(play):
    serve_notes(play.world)
    table, owner = play.world.stack.runtime.table, play.principal.owner
    turn = play.start(play.world.model.script(call("whoami_mcp_notes"), "Done."))
    play.expect(runs=1)
    play.until(lambda: play.state(turn).pause)

    def signed_in():
        """A code is spent once, so a user whose sign-in was cut short begins another."""
        back = {"callback": consent(play.user, "notes", "ann")}
        return play.user.post(f"{CONNECTIONS}/notes/finish", back).is_success

    assert signed_in() or signed_in()
    play.until(lambda: play.state(turn).settled)
    # A retry whose first try was taken finds no connection.
    assert play.user.request("DELETE", f"{CONNECTIONS}/notes").status_code in (200, 404)
    # Not at the end, when a frozen function may have asked for a sign-in, or begun one, once more.
    assert play.user.get(CONNECTIONS)["connections"] == []
    assert not SealedValue.keys_of(table, owner, "notes") and not list(SignInWait.of(table, owner, "notes"))

    @play.finally_
    def the_tool_ran_as_the_user():
        assert tool_outputs(turn.messages()[-1]) == ["ann"]
