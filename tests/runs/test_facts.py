"""Variables, claims and roles, from a request or a credential to the prompt, the tools and the checks."""

import json

import pytest
from click.testing import CliRunner

from tests.agent.context.conftest import KnowledgeBase
from tests.support.issuer import AUDIENCE, Issuer
from tests.support.model_server import call
from tests.support.provider_rig import runtime_for
from tests.support.world import QUERY, User, World, decisions, eventually, tool_outputs
from turnlane.cli import main
from turnlane.client import Client, Event
from turnlane.configuration import check_code
from turnlane.domain.config import Config
from turnlane.domain.config_rules import config_problems
from turnlane.domain.errors import ConfigError
from turnlane.domain.placeholders import fill_filter
from turnlane.local import FakeClock

MODEL = {"provider": "main", "model": "test"}
PAGE = {"variables": {"page": "/cart"}}
CODE = """
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from turnlane.tools import ToolContext


def whoami(context: ToolContext) -> str:
    "Say who is asking."
    return f"{context.claims['plan']} {context.variables['cart']}"


def report(state, config):
    facts = config["configurable"]
    return {"messages": [AIMessage(f"{facts['claims']['plan']} {facts['variables']['page']}")]}


graph = StateGraph(MessagesState).add_node(report).add_edge(START, "report").compile()
"""
DECLARED = {"page": {"type": "string"}, "cart": {"type": "integer", "default": 0}}
DEFAULTED = DECLARED | {"page": {"type": "string", "default": "/home"}}


def equals(value):
    return {"equals": {"key": "plan", "value": value}}


SETTINGS = {
    "permissions": {"create_schedules": ["user"], "create_keys": ["maker"]},
    "tools": {
        "whoami": {"type": "python", "ref": "facts_code:whoami"},
        "stock": {"type": "http", "parameters": QUERY, "headers": {"X-Facts": "{{claims.plan}};{{variables.page}}"}},
    },
    "agents": {
        "support": MODEL
        | {
            "variables": DECLARED,
            "instructions": "Be kind.\nPlan {{claims.plan}}, page {{variables.page}}, cart {{variables.cart}}.",
            "tools": ["whoami", "stock"],
            "subagents": {"enabled": True, "agent_ids": ["helper"]},
        },
        "lead": MODEL | {"subagents": {"enabled": True, "agent_ids": ["clerk", "clerk_flow"]}},
        "clerk": MODEL | {"variables": DEFAULTED, "tools": ["whoami", "stock"]},
        "clerk_flow": {"graph": "facts_code:graph", "variables": DEFAULTED},
        "helper": MODEL | {"instructions": "Help on {{variables.page}}."},
        "cached": MODEL
        | {"variables": DECLARED, "instructions": "Be kind.", "turn_instructions": "On {{variables.page}}."},
        "flow": {"graph": "facts_code:graph", "variables": DECLARED},
        "scholar": MODEL | {"retrieval": {"knowledge_base_id": "KB12345678", "filter": equals("{{claims.plan}}")}},
        "back_office": MODEL | {"roles": ["staff"]},
    },
}


@pytest.fixture(scope="module")
def issuer():
    with Issuer(FakeClock()) as serving:
        yield serving


@pytest.fixture(scope="module")
def world(tmp_path_factory, issuer):
    directory = tmp_path_factory.mktemp("facts")
    (directory / "facts_code.py").write_text(CODE)
    claims = {"role": "cognito:groups", "pass": ["plan", "email"]}
    auth = {"issuer": issuer.url, "audience": AUDIENCE, "claims": claims, "default_role": "guest"}
    with World(directory, SETTINGS | {"auth": auth}, clock=issuer.clock) as made:
        yield made


@pytest.fixture
def user(world):
    grant = {"userId": world.user().name, "claims": {"plan": "gold"}}
    return User(world, world.admin.ok("POST", "/api/admin/keys", grant)["key"], grant["userId"])


def system_of(world, text):
    return eventually(lambda: world.model.requests(text))[0].messages[0]["content"]


def by_chat(user, text, fields):
    return user.post("/api/agents/chat", {"text": text, "agent_id": "support"} | fields)


def by_queue(user, text, fields):
    first = user.start("Hello.", agent_id="support", variables={"page": "/"})
    body = {"text": text, "conversationId": first.conversation_id, "clientRequestId": "next"}
    return user.post("/api/agents/chat/queued-turns", body | fields)


def by_completion(user, text, fields):
    body = {"model": "support", "messages": [{"role": "user", "content": text}]}
    return user.post("/api/agents/v1/chat/completions", body | fields)


def by_response(user, text, fields):
    return user.post("/api/agents/v1/responses", {"model": "support", "input": text} | fields)


def by_event(user, text, fields):
    event = Event.fire("support", text, **fields)
    return user.post("/api/agents/v1/events", event.raw, headers={"Idempotency-Key": event.key})


def by_schedule(user, text, fields):
    cadence = {"frequency": "daily", "hour": 8, "minute": 0}
    body = {"name": "n", "prompt": text, "agent_id": "support", "cadence": cadence, "timezone": "UTC"}
    made = user.post("/api/schedules", body | {"clientRequestId": "s"} | fields)
    return user.post(f"/api/schedules/{made.json()['id']}/run") if made.is_success else made


@pytest.mark.parametrize("send", [by_chat, by_queue, by_completion, by_response, by_event, by_schedule])
def test_every_way_in_checks_variables_and_fills_the_instructions(world, user, send):
    text = world.model.script("Hello.")
    refused = send(user, text, {"variables": {"page": 7}})
    assert refused.status_code == 400 and "variables.page" in refused.text
    assert send(user, text, PAGE).is_success
    assert system_of(world, text) == "Be kind.\nPlan gold, page /cart, cart 0."


@pytest.mark.parametrize(
    ("variables", "named"),
    [({}, "`variables.page` is missing"), ({"page": "/", "crat": 1}, "`crat`"), ({"page": "x" * 17_000}, "16,384")],
)
def test_a_wrong_variable_is_named(user, variables, named):
    refused = by_chat(user, "Hello.", {"variables": variables})
    assert (refused.status_code, refused.json()["code"]) == (400, "INVALID_VARIABLES") and named in refused.text


def test_tools_get_the_facts_and_no_value_is_read_as_a_template(world, user):
    query = world.tools.script("In stock.")
    text = world.model.script(call("whoami") + call("stock", query=query), "Done.")
    reply = user.start(text, agent_id="support", variables={"page": "{{claims.plan}}", "cart": 2}).finish()
    assert tool_outputs(reply["responseMessage"])[0] == "gold 2"
    assert "page {{claims.plan}}," in system_of(world, text)
    assert world.tools.calls(query)[0].headers["X-Facts"] == "gold;{{claims.plan}}"


@pytest.mark.parametrize("background", [False, True])
def test_a_subagent_has_its_parents_variables(world, user, background):
    brief = world.model.script("Helped.")
    delegate = call("subagent", subagent_type="helper", description=brief, run_in_background=background)
    user.start(world.model.script(delegate, "Done."), agent_id="support", **PAGE).finish()
    assert system_of(world, brief).startswith("Help on /cart.")


def test_a_langgraph_runs_context_is_checked_and_cannot_give_claims(user):
    def run(**context):
        given = {"messages": [{"type": "human", "content": "Hello."}]}
        body = {"assistant_id": "flow", "input": given, "context": context, "config": {"configurable": forged}}
        return user.post("/api/langgraph/runs/wait", body)

    forged = {"claims": {"plan": "forged"}, "variables": {"page": 7}}
    refused = run(page=7)
    assert refused.is_client_error and "variables.page" in refused.text
    assert run(page="/cart", **forged).json()["messages"][-1]["content"] == "gold /cart"


def test_a_default_must_fit_its_schema_in_the_file_and_through_the_api(world, tmp_path):
    agent = MODEL | {"variables": {"cart": {"type": "integer", "default": "0"}}}
    project = runtime_for(tmp_path, {"providers": {"main": {"type": "openai"}}, "agents": {"a": agent}}, None).project
    with pytest.raises(ConfigError, match=r"agents\.a\.variables\.cart\.default"):
        check_code(project)
    refused = world.admin.post("/api/agents", agent | {"name": "x"})
    assert refused.status_code == 400 and "variables.cart.default" in refused.text


@pytest.mark.parametrize("schema", [{"type": "word"}, {"$ref": "#/$defs/none"}])
def test_an_agent_whose_variable_no_value_could_fit_is_refused(world, schema):
    refused = world.admin.post("/api/agents", MODEL | {"name": "x", "variables": {"cart": schema}})
    assert refused.status_code == 400 and "variables.cart: is not valid JSON Schema" in refused.text


def test_a_subagents_own_defaults_reach_its_tools_and_its_graph(world, user):
    query = world.tools.script("In stock.")
    brief = world.model.script(call("whoami") + call("stock", query=query), lambda request: request.results[0])
    clerk, flow = (call("subagent", subagent_type=name, description=brief) for name in ("clerk", "clerk_flow"))
    reply = user.start(world.model.script(clerk + flow, "Done."), agent_id="lead").finish()
    assert tool_outputs(reply["responseMessage"]) == ["gold 0", "gold /home"]
    assert world.tools.calls(query)[0].headers["X-Facts"] == "gold;/home"


def test_a_graph_gets_both_through_the_python_client(world, user):
    with Client(world.stack.base_url, user.key) as client:
        assert client.chat("Hello.", agent="flow", **PAGE).wait().text == "gold /cart"
        assert client.identity().claims == {"plan": "gold"}


def test_the_cli_sends_variables_and_grants_roles_and_claims(world):
    def run(key, *arguments):
        result = CliRunner().invoke(main, [*arguments, "--url", world.stack.base_url], env={"TURNLANE_KEY": key})
        assert result.exit_code == 0, result.output
        return result.stdout

    grant = ["--user", "cy", "--role", "user", "--role", "staff", "--claims", '{"plan": "free"}', "--json"]
    key = json.loads(run(world.admin.key, "keys", "create", "cli", *grant))
    assert key["roles"] == ["user", "staff"]
    assert "free /a" in run(key["key"], "chat", "Hello.", "--agent", "flow", "--variables", '{"page": "/a"}')


def test_turn_instructions_leave_the_prefix_as_it_was(world, user):
    first, second = world.model.script("One."), world.model.script("Two.")
    turn = user.start(first, agent_id="cached", **PAGE)
    turn.finish()
    turn.next(second, agent_id="cached", variables={"page": "/help"}).finish()
    system, *history, asked = world.model.requests(second)[0].messages
    assert (system["content"], history[0]["content"]) == ("Be kind.", first) and "On /help." in asked["content"]


def test_a_jwt_with_no_group_has_the_default_role_and_only_the_passed_claims(world, issuer):
    token = issuer.token(sub="ada", plan="gold", phone="1", **{"cognito:groups": None})
    expected = {"userId": "ada", "tenantId": "", "role": "guest", "claims": {"plan": "gold"}}
    assert User(world, token, "ada").get("/api/user") == expected


def test_a_caller_has_every_role_in_their_claim(world, issuer, user):
    groups = ["pool_Google", "staff", "maker", "supervisor"]
    staff = User(world, issuer.token(**{"cognito:groups": groups}), "")
    assert staff.start("Hello.", agent_id="back_office").finish()["responseMessage"]["error"] is False
    assert sorted(staff.ok("POST", "/api/api-keys", {"name": "x"})["roles"]) == sorted(groups)

    grant = {"userId": "lead", "roles": ["staff", "supervisor"]}
    lead = User(world, world.admin.ok("POST", "/api/admin/tokens", grant)["token"], "lead")
    turn = user.start(world.model.script(call("payout", query=world.tools.script("Paid.")), "Done."))
    action = turn.paused()
    assert [each["runId"] for each in lead.get("/api/approvals")["approvals"]] == [turn.run_id]
    lead.ok(
        "POST",
        f"/api/approvals/{action['actionId']}",
        {"decisions": decisions(action, "approve")},
    )
    assert tool_outputs(turn.finish()["responseMessage"]) == ["Paid."]


def test_a_caller_cannot_give_itself_claims(world, issuer):
    maker = User(world, issuer.token(sub="bo", **{"cognito:groups": "maker"}), "bo")
    assert maker.post("/api/api-keys", {"name": "x", "claims": {"plan": "gold"}}).status_code == 400
    richer = world.admin.ok("POST", "/api/admin/keys", {"userId": "bo", "role": "maker", "claims": {"plan": "gold"}})
    assert maker.post(f"/api/api-keys/{richer['id']}/rotate").status_code == 403


def test_a_knowledge_base_is_asked_with_the_callers_filter_or_not_at_all(world, user, monkeypatch):
    with KnowledgeBase() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_AGENT_RUNTIME", server.origin)
        for caller in (world.user(), user):
            caller.start("Returns?", agent_id="scholar").finish()
    [(_, asked)] = server.log
    assert asked["retrievalConfiguration"]["vectorSearchConfiguration"]["filter"] == equals("gold")


def test_a_stored_agent_cannot_drop_a_knowledge_bases_filter(world):
    agent = MODEL | {"name": "x", "retrieval": {"knowledge_base_id": "KB12345678"}}
    assert "`filter`" in world.admin.post("/api/agents", agent).text
    agent["retrieval"]["filter"] = equals("{{claims.plan}}")
    assert world.admin.post("/api/agents", agent).status_code == 201


def test_a_filter_keeps_types_and_is_never_half_filled():
    template = {"andAll": [{"equals": {"value": "t-{{TENANT_ID}}"}}, {"in": {"value": "{{claims.teams}}"}}]}
    filled = fill_filter(template, {"TENANT_ID": "acme", "claims.teams": ["a"]})
    assert filled == {"andAll": [{"equals": {"value": "t-acme"}}, {"in": {"value": ["a"]}}]}
    with pytest.raises(KeyError):
        fill_filter(template, {"TENANT_ID": "", "claims.teams": ["a"]})


@pytest.mark.parametrize(
    ("agent", "key"),
    [
        ({"instructions": "On {{variables.page}}."}, "instructions"),
        ({"retrieval": {"knowledge_base_id": "KB", "filter": {"equals": "{{variables.org}}"}}}, "retrieval.filter"),
    ],
)
def test_a_placeholder_that_cannot_be_filled_is_a_config_error(agent, key):
    config = Config.model_validate({"providers": {"main": {"type": "openai"}}, "agents": {"a": MODEL | agent}})
    assert [problem.partition(":")[0] for problem in config_problems(config)] == [f"agents.a.{key}"]
