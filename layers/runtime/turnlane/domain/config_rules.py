"""What a well-formed configuration must also satisfy. Each problem reads "key: what is wrong, and the fix"."""

import re
from collections.abc import Collection, Iterable, Iterator
from urllib.parse import urlsplit

from turnlane.domain.capabilities import RUN_CODE, runs_code
from turnlane.domain.config import SECRET_PREFIXES, Agent, Config, McpServer, ModelFacts, Provider, Tool
from turnlane.domain.edges import ends
from turnlane.domain.identity import ADMIN
from turnlane.domain.parameters import parameter_problems
from turnlane.domain.placeholders import facts_in, filter_problems, unfilled
from turnlane.domain.source_rules import source_problems
from turnlane.domain.spelling import suggestion
from turnlane.domain.subagent_rules import team_problems
from turnlane.domain.theme import theme_problems
from turnlane.domain.variables import declaration_problems

BUILT_IN_TOOLS = frozenset({"ask_user_question", "set_timer", "cancel_timer", RUN_CODE})
RESERVED_TOOLS = BUILT_IN_TOOLS | {
    "tool_search",
    "skill",
    "set_memory",
    "delete_memory",
    "subagent",
    "check_background_task",
}

# All that an agent with `graph:` reads. Its graph does the rest for itself.
_GRAPH_KEYS = frozenset(
    {"graph", "models", "name", "description", "conversation_starters", "category", "avatar", "support_contact"}
    | {"store", "recursion_limit", "max_cost_usd", "subagents", "on_failure", "roles", "tenants", "variables"}
    | {"interrupts"}
)

_REFERENCE = re.compile(r"(?!\d)\w+(\.\w+)*:\w+(\.\w+)*")
_ISSUER = re.compile(r"(https://[^/\s?#]+|http://(localhost|127\.0\.0\.1)(:\d+)?)(/[^\s?#]*)?")
_ORIGIN = re.compile(r"\*|(?!https:.*:443$|http:.*:80$)[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d+)?")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_TOOL_TARGETS = {
    "http": ("url", "https://shop.example/refund"),
    "python": ("ref", '"module:function"'),
    "lambda": ("function", "NAME_OR_ARN"),
}
_PROVIDER_KEYS = {
    "openai": {"base_url", "api_key", "headers", "protocol"},
    "anthropic": {"base_url", "api_key", "headers", "prompt_caching"},
    "bedrock": {"base_url", "region", "prompt_caching"},
    "scripted": {"rules", "ref"},
}


def config_problems(config: Config) -> list[str]:
    problems: list[str] = []
    for name, provider in config.providers.items():
        problems += _under(f"providers.{name}", _provider_problems(provider))
    for name, tool in config.tools.items():
        problems += _under(f"tools.{name}", _tool_problems(tool))
        if name in RESERVED_TOOLS:
            problems.append(f"tools.{name}: this is the name of a built-in tool. Choose another.")
    for name, server in config.mcp_servers.items():
        problems += _under(f"mcp_servers.{name}", _endpoint_problems("url", server.url, server.headers))
        problems += _under(f"mcp_servers.{name}", _oauth_problems(server))
        if re.search(r"\{\{\s*APPROVED_BY", " ".join(server.headers.values()), re.IGNORECASE):
            fix = "Read `turnlane/approvedBy` in each call's `_meta` instead."
            problems.append(f"mcp_servers.{name}.headers: serve all of a run's calls, so they name no approver. {fix}")
    for name, agent in config.agents.items():
        problems += _under(f"agents.{name}", agent_problems(config, agent, config.agents))
    problems += source_problems(config)
    for index, spec in enumerate(config.model_specs.specs):
        problems += _unknown(f"model_specs.list.{index}.provider", "provider", [spec.provider], config.providers)
    if config.theme is not None:
        problems += _under("theme", theme_problems(config.theme))
    for key, reference in config.approval_conditions().items():
        problems += _reference_problems(key, reference)
    for section, endpoints in (("tools", config.tools), ("mcp_servers", config.mcp_servers)):
        for name, endpoint in endpoints.items():
            problems += _undeclared(
                f"{section}.{name}.headers", " ".join(endpoint.headers.values()), config.agents.values()
            )
    problems += _access_problems(config)
    return [*problems, *_under("titles", _title_problems(config))]


def _access_problems(config: Config) -> Iterator[str]:
    """A browser's origin is compared as text, so one that is spelt otherwise would silently never match."""
    if config.auth and not _ISSUER.fullmatch(config.auth.issuer):
        yield "auth.issuer: give the https URL that the tokens have as `iss`. Only localhost may use http."
    if config.auth and config.auth.default_role == ADMIN:
        yield "auth.default_role: would make an admin of everyone who can sign up. Choose another role."
    for index, origin in enumerate(config.cors.origins):
        if not _ORIGIN.fullmatch(origin):
            fix = "as in https://shop.example: lower case, with no path, final slash, default port or partial wildcard"
            yield f"cors.origins.{index}: write it as browsers send it, {fix}."


def agent_problems(config: Config, agent: Agent, known_agent_ids: Collection[str]) -> list[str]:
    """The checks on one agent, whether it comes from the file or the API. Keys are relative to the agent."""
    problems = [
        *(_graph_problems(agent) if agent.graph else _model_problems(config, agent)),
        *_agent_tool_problems(config, agent),
        *_uncapped_companions(config, agent),
        *_link_problems(config, agent),
        *_variable_problems(config, agent),
        *_unknown("agent_ids", "agent", agent.agent_ids, known_agent_ids),
        *_unknown("subagents.agent_ids", "agent", agent.subagents.agent_ids, known_agent_ids),
        *_unknown("subagents.graphs", "agent", _team_members(agent), known_agent_ids),
        *team_problems(config, agent),
    ]
    for index, edge in enumerate(agent.edges):
        for key, names in (("from", edge.source), ("to", edge.to)):
            problems += _unknown(f"edges.{index}.{key}", "agent", ends(names), known_agent_ids)
    return problems


def _variable_problems(config: Config, agent: Agent) -> Iterator[str]:
    """An agent may use another's variable, since it can be called in that one's run."""
    yield from declaration_problems(agent.variables)
    for key in ("instructions", "additional_instructions", "turn_instructions"):
        yield from _undeclared(key, getattr(agent, key), [agent, *config.agents.values()])
    if agent.retrieval and agent.retrieval.filter is not None:
        if not agent.retrieval.knowledge_base_id:
            yield "retrieval.filter: only a knowledge base takes this. Remove it."
        yield from (f"retrieval.filter: {problem}" for problem in filter_problems(agent.retrieval.filter))


def _undeclared(key: str, text: str, agents: Iterable[Agent]) -> Iterator[str]:
    if used := facts_in(text, "variables"):
        yield from _unknown(key, "variable", used, {name for agent in agents for name in agent.variables})


def _model_problems(config: Config, agent: Agent) -> Iterator[str]:
    if agent.store.scope != "user":
        yield "store: only an agent with `graph:` has a Store. Remove it."
    if agent.interrupts.roles:
        yield "interrupts: only a `graph:` agent has them. For a tool, use `approval: {roles: [...]}`."
    if not agent.provider:
        yield f"provider: is missing. {suggestion('', config.providers)} Or run your own graph with `graph:`."
    else:
        yield from _unknown("provider", "provider", [agent.provider], config.providers)
    capped = config.balance.enabled or agent.max_cost_usd is not None
    if not agent.model:
        yield "model: is missing. Name the model as its provider does."
    elif capped and agent.provider in config.providers:
        yield from _unpriced(agent.provider, agent.model, config.facts(agent, agent.model))
    yield from _under("model_parameters", parameter_problems(agent.model_parameters))
    if (wanted := agent.response_format) is not None:
        kind, described = wanted.get("type"), wanted.get("json_schema")
        has_schema = isinstance(described, dict) and isinstance(described.get("schema"), dict)
        if kind not in ("text", "json_object") and not (kind == "json_schema" and has_schema):
            yield "response_format: write it as {type: json_schema, json_schema: {name: NAME, schema: SCHEMA}}."


def _graph_problems(agent: Agent) -> Iterator[str]:
    yield from _reference_problems("graph", agent.graph)
    for key in agent.model_dump(exclude_defaults=True, exclude=set(_GRAPH_KEYS)):
        yield f"{key}: a graph chooses its own models, prompts and tools. Remove `{key}` or `graph`."


def _uncapped_companions(config: Config, agent: Agent) -> Iterator[str]:
    """A cost cap covers every agent that the run can reach, so each needs a price."""
    reached, waiting = set[str](), [agent] if agent.max_cost_usd is not None else []
    while waiting:
        for name in sorted(companions(waiting.pop()) & config.agents.keys() - reached):
            reached.add(name)
            waiting.append(other := config.agents[name])
            if (
                other.provider
                and other.model
                and any(_unpriced(other.provider, other.model, config.facts(other, other.model)))
            ):
                yield f"max_cost_usd: covers the agent {name}, whose model {other.model} has no price. Give it one."


def companions(agent: Agent) -> set[str]:
    """The other agents that this one names."""
    return {*_linked(agent), *agent.subagents.agent_ids, *_team_members(agent)}


def _team_members(agent: Agent) -> list[str]:
    return [name for team in agent.subagents.graphs for name in team.agent_ids]


def _linked(agent: Agent) -> set[str]:
    return {*agent.agent_ids, *(name for edge in agent.edges for name in (*ends(edge.source), *ends(edge.to)))}


def _agent_tool_problems(config: Config, agent: Agent) -> Iterator[str]:
    yield from _unknown("tools", "tool", agent.tools, BUILT_IN_TOOLS | config.tools.keys())
    if RUN_CODE in agent.tools and not runs_code(config):
        yield f"tools: the sandbox is deployed only if an agent in turnlane.yaml has {RUN_CODE}. Give it to one there."
    yield from _unknown("mcp_servers", "MCP server", agent.mcp_servers, config.mcp_servers)
    optioned = [name for name in agent.tool_options if not agent.may_get_by_mcp(name)]
    yield from _unknown("tool_options", "tool of this agent", optioned, agent.tools)
    for name in (*agent.tool_options, *([agent.retrieval.tool] if agent.retrieval else [])):
        if (tool := config.tools.get(name or "")) and tool.type == "client":
            yield f"tools: the page runs {name}, so it takes no `tool_options` and cannot serve `retrieval`."
    if retrieval := agent.retrieval:
        if bool(retrieval.tool) == bool(retrieval.knowledge_base_id):
            yield "retrieval: give exactly one of `tool` and `knowledge_base_id`."
        elif retrieval.tool and not agent.may_get_by_mcp(retrieval.tool):
            yield from _unknown("retrieval.tool", "tool", [retrieval.tool], config.tools)
            if (tool := config.tools.get(retrieval.tool)) and tool.approval != "allow":
                yield "retrieval.tool: runs before the model, where nobody can approve it. Remove its `approval`."
            if tool and tool.callback:
                yield "retrieval.tool: runs before the model, where no run can wait for it. Remove its `callback`."


def _link_problems(config: Config, agent: Agent) -> Iterator[str]:
    for name in sorted(_linked(agent) & config.agents.keys()):
        if config.agents[name].graph:
            yield f"edges: {name} runs its own graph, so no edge or chain can lead to it. Make it a subagent."
    if (agent.subagents.agent_ids or agent.subagents.graphs) and "enabled" not in agent.subagents.model_fields_set:
        yield "subagents.enabled: is missing, so `agent_ids` would do nothing. Add `enabled: true`."


def _title_problems(config: Config) -> Iterator[str]:
    titles = config.titles
    if not titles.provider:
        return
    yield from _unknown("provider", "provider", [titles.provider], config.providers)
    if not titles.model:
        yield "model: is missing. Name one of that provider's models, or remove `provider`."
    elif titles.enabled and config.balance.enabled and titles.provider in config.providers:
        yield from _unpriced(titles.provider, titles.model, config.facts(Agent(provider=titles.provider), titles.model))


def _provider_problems(provider: Provider) -> Iterator[str]:
    foreign = set().union(*_PROVIDER_KEYS.values()) - _PROVIDER_KEYS[provider.type]
    for key in sorted(foreign):
        if getattr(provider, key):
            yield f"{key}: a provider of type {provider.type} does not use this. Remove it."
    yield from _endpoint_problems("base_url", provider.base_url, provider.headers)
    yield from _reference_problems("ref", provider.ref)
    for index, rule in enumerate(provider.rules):
        try:
            re.compile(rule.match)
        except re.error as error:
            yield f"rules.{index}.match: is not a regular expression ({error}). Escape special characters with \\."


def _tool_problems(tool: Tool) -> Iterator[str]:
    for kind, (key, example) in _TOOL_TARGETS.items():
        if kind == tool.type and not getattr(tool, key):
            yield f"{key}: a tool of type {kind} needs this. Add `{key}: {example}`."
        elif kind != tool.type and getattr(tool, key):
            yield f"{key}: only a tool of type {kind} uses this. Remove it, or change `type`."
    if tool.type == "client":
        policies = {"approval", "idempotent", "timeout_seconds", "callback"}
        for key in tool.model_dump(exclude_defaults=True, include=policies):
            yield f"{key}: the page runs a tool of type client, so this could not be enforced. Remove it."
    if tool.headers and tool.type != "http":
        yield "headers: only a tool of type http uses this. Remove it."
    if tool.local and tool.type != "lambda":
        yield "local: only a tool of type lambda uses this. Remove it."
    yield from _reference_problems("local", tool.local)
    if tool.parameters is not None and tool.parameters.get("type") != "object":
        yield "parameters: must be the JSON Schema of an object. Write {type: object, properties: {...}}."
    yield from _endpoint_problems("url", tool.url, tool.headers)
    yield from _reference_problems("ref", tool.ref)


def _endpoint_problems(key: str, url: str | None, headers: dict[str, str]) -> Iterator[str]:
    if url and not url.startswith(SECRET_PREFIXES):
        yield from _url_problems(key, url)
    yield from (f"{key}: {problem}" for problem in unfilled(url or "", is_filled=False))
    for name, value in headers.items():
        yield from (f"headers.{name}: {problem}" for problem in unfilled(value, is_filled=key == "url"))
        if not _HEADER_NAME.fullmatch(name):
            yield f"headers.{name}: is not a header's name. Use letters, digits and hyphens."


def _oauth_problems(server: McpServer) -> Iterator[str]:
    if not (oauth := server.oauth):
        return
    if "authorization" in map(str.lower, server.headers):
        yield "headers: have an `Authorization`, which `oauth` would replace. Remove one of them."
    yield from _url_problems("oauth.issuer", oauth.issuer)
    yield from _url_problems("oauth.page_url", oauth.page_url)
    if oauth.client_secret and oauth.private_key:
        yield "oauth: has both `client_secret` and `private_key`. Keep one."
    if oauth.signing_algorithm and not oauth.private_key:
        yield "oauth.signing_algorithm: is only for a `private_key`."
    if (oauth.client_secret or oauth.private_key) and not oauth.client_id:
        yield "oauth.client_id: is needed with a `client_secret` or a `private_key`."
    if oauth.grant == "client_credentials" and not (oauth.client_secret or oauth.private_key):
        yield "oauth: the `client_credentials` grant needs a `client_id`, and a `client_secret` or a `private_key`."
    if oauth.grant == "client_credentials" and oauth.page_url:
        yield "oauth.page_url: is only for the `authorization_code` grant, where users sign in."


def _url_problems(key: str, url: str | None) -> Iterator[str]:
    if url is not None and not _is_url(url):
        yield f"{key}: is not a web address. Write it in full, as in https://example.com/path."


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _reference_problems(key: str, reference: str | None) -> Iterator[str]:
    if reference and not _REFERENCE.fullmatch(reference.replace(".py:", "/")):
        yield f'{key}: write a Python reference as "module:name", such as "tools:refund" for refund in tools.py.'


def _unpriced(provider: str, model: str, facts: ModelFacts) -> Iterator[str]:
    if facts.input is None or facts.output is None:
        yield (
            f"model: {model} has no price, which a balance or a cost cap needs. "
            f"Add `{model}: {{input: USD, output: USD}}`, per million tokens, under providers.{provider}.models."
        )


def _unknown(key: str, kind: str, names: Iterable[str], known: Collection[str]) -> Iterator[str]:
    return (f"{key}: there is no {kind} named {name}. {suggestion(name, known)}" for name in names if name not in known)


def _under(key: str, problems: Iterable[str]) -> list[str]:
    return [f"{key}.{problem}" for problem in problems]
