"""The one way to call a model, and the check of a reply's `response_format`, which not every provider enforces."""

import importlib
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from turnlane.agent.outbound import Outbound, storable
from turnlane.agent.providers.bodies import hash_of
from turnlane.agent.providers.call import Call
from turnlane.agent.providers.contract import Completion, OnDelta, Pace, Prompt
from turnlane.agent.providers.fitting import fitted
from turnlane.agent.providers.turns import schema_of
from turnlane.domain.base import Json
from turnlane.domain.config import Provider
from turnlane.domain.documents import BrokenSchema, schema_problems
from turnlane.domain.errors import ConfigError, ProviderError, Unavailable
from turnlane.domain.families import Traits
from turnlane.domain.run.recipes import Sent
from turnlane.wiring import Runtime


class Models:
    """Keeps its connections, so an instance belongs to one event loop."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._outbound = Outbound(runtime)
        self._refusals: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    async def complete(
        self,
        provider_name: str,
        model: str,
        prompt: Prompt,
        on_delta: OnDelta,
        on_sent: Callable[[Sent], None] = lambda sent: None,
        pace: Pace | None = None,
    ) -> Completion:
        """Makes one attempt, and raises `ProviderError` if it fails. Cancelling it closes the stream at once."""
        provider = self._provider(provider_name)
        module = importlib.import_module(f"{__package__}.{_wire_format(provider)}")

        def note(call: Call, body: Json) -> None:
            sent = Sent(
                hash=hash_of(body),
                wire_format=_wire_format(provider),
                traits=call.traits.model_dump(exclude_defaults=True),
                prompt_caching=provider.prompt_caching,
                max_output_tokens=prompt.max_output_tokens,
            )
            on_sent(sent)

        traits = self._runtime.config.traits(provider_name, model, self._refusals[provider_name, model])
        call = Call(self._outbound, provider_name, provider, model, prompt, on_delta, traits, note, pace)
        try:
            return await self._until_accepted(module.complete, call)
        except (ConfigError, Unavailable) as error:
            code = "provider_unavailable" if error.retryable else "provider_misconfigured"
            message = f"The provider {provider_name} cannot be used: {error.message}"
            raise ProviderError(code, message, retryable=error.retryable, refused=True) from error
        except ProviderError as error:
            error.message = storable(self._runtime.project.redact(error.message))
            error.args = (error.message,)
            raise

    def request(self, provider_name: str, model: str, prompt: Prompt, sent: Sent | None) -> Json:
        """The body for the prompt, on the terms on which it was `sent`, or else on today's. It calls nothing."""
        if sent:
            wire_format, traits = sent.wire_format, Traits.model_construct(**sent.traits)
            kind: Any = "openai" if wire_format in ("chat_completions", "responses") else wire_format
            provider = Provider.model_construct(type=kind, prompt_caching=sent.prompt_caching)
        else:
            provider, traits = self._provider(provider_name), self._runtime.config.traits(provider_name, model)
            wire_format = _wire_format(provider)
        call = Call(self._outbound, provider_name, provider, model, prompt, lambda kind, text: None, traits)
        body: Json = importlib.import_module(f"{__package__}.{wire_format}").request(_fitted(call))
        return body

    def _provider(self, name: str) -> Provider:
        if provider := self._runtime.config.providers.get(name):
            return provider
        message = f"The provider {name} is no longer configured."
        raise ProviderError("provider_misconfigured", message, retryable=False, refused=True)

    async def _until_accepted(self, complete: Callable[[Call], Awaitable[Completion]], call: Call) -> Completion:
        """A request that was refused has used no tokens, so it is sent again at once if the refusal shows a trait.

        An error can quote a user's words, so it is remembered only once heeding it has led to an answer.
        """
        refusals = [*self._refusals[call.name, call.model]]
        while True:
            fitting = _fitted(call)
            try:
                completion = await complete(fitting)
            except ProviderError as error:
                traits = self._runtime.config.traits(call.name, call.model, [*refusals, error.message])
                if not error.refused or traits == call.traits:
                    raise
                refusals.append(error.message)
                call = replace(call, traits=traits)
            else:
                self._refusals[call.name, call.model] = refusals
                return completion


def _fitted(call: Call) -> Call:
    return call if call.provider.type == "scripted" else replace(call, prompt=fitted(call.prompt, call.traits))


def _wire_format(provider: Provider) -> str:
    if provider.type != "openai":
        return provider.type
    return provider.protocol or ("chat_completions" if provider.base_url else "responses")


def is_structured(response_format: Json | None) -> bool:
    return (response_format or {}).get("type") in ("json_object", "json_schema")


def format_problem(response_format: Json | None, text: str) -> str | None:
    """Why the text is not the structured output that was asked for, if it is not."""
    if not is_structured(response_format):
        return None
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        return f"it is not JSON ({error})"
    try:
        return "; ".join(schema_problems(schema_of(response_format) or {"type": "object"}, value, "the reply")) or None
    except BrokenSchema as error:
        return f"its schema is broken ({error})"
