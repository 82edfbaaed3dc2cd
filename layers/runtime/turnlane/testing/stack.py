"""The local stack, with a scripted model in place of every provider."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx2
import yaml

from turnlane.client import Client, EventQueue
from turnlane.configuration import Project, check_code
from turnlane.configuration.document import Document
from turnlane.configuration.secrets import Secrets
from turnlane.domain.config import Agent, Config, ModelFacts, ModelSpec, Provider
from turnlane.local import FakeClock, Stack
from turnlane.testing.model import ScriptedModel

_MODEL_REF = "turnlane.testing:model"


class ScriptedStack(Stack):
    """Providers keep their names and prices, and need no keys. Titles are off, so that they use up no replies."""

    clock: FakeClock

    def __init__(self, config: Path, model: ScriptedModel, *, secrets: Mapping[str, str] | None = None) -> None:
        super().__init__(config, clock=FakeClock(), secrets=secrets)
        self.model = model

    def ask(self, agent: str, text: str) -> str:
        """Run one turn in a new conversation, and return the reply once everything has settled."""
        request = {"model": agent, "messages": [{"role": "user", "content": text}]}
        response = self.http.post("/api/agents/v1/chat/completions", json=request)
        self.idle()
        if response.is_error:
            raise AssertionError(f"The turn failed with {response.status_code}: {response.text}")
        return str(response.json()["choices"][0]["message"]["content"] or "")

    def client_for(self, user: str, *, tenant: str | None = None, role: str | None = None) -> Client:
        """A client for someone else, such as an approver."""
        return self._connect(self.admin.keys.create("test", user=user, tenant=tenant, role=role).secret)

    def pass_time(self, seconds: float) -> None:
        """Move the clock on, and let all that falls due happen: expiries, retries and schedules."""
        self.idle()
        self.clock.advance(seconds)
        self.sweep()
        self.idle()

    def environment(self, function: str) -> dict[str, str]:
        return _provider_placeholders(self.config) | super().environment(function)

    def _start(self) -> None:
        super()._start()
        check_code(self.runtime.project)
        headers = {"Authorization": f"Bearer {self.api_key}"}
        client = httpx2.Client(base_url=self.base_url, headers=headers, timeout=60, trust_env=False)
        self.http = self._cleanup.enter_context(client)
        """Plain HTTP, with the key of the user `dev`."""
        self.user, self.admin = self._connect(self.api_key), self._connect(self.admin_key)
        self.queue = EventQueue(self.trigger_queue_url, self.client("sqs"))

    def _connect(self, key: str | None) -> Client:
        return self._cleanup.enter_context(Client(self.base_url, key))

    def _wire(self, function: str, runtime: Any) -> None:
        super()._wire(function, runtime)
        runtime.project = _ScriptedProject(Document(self.config, runtime.env), Secrets(runtime.client), self.model)


class _ScriptedProject(Project):
    def __init__(self, document: Document, secrets: Secrets, model: ScriptedModel) -> None:
        super().__init__(document, secrets)
        self._model = model
        providers = {
            name: Provider(type="scripted", ref=_MODEL_REF, models=_models_of(self.config, name))
            for name in self.config.providers
        }
        titles = self.config.titles.model_copy(update={"enabled": False})
        self.config = self.config.model_copy(update={"providers": providers, "titles": titles})

    def load(self, ref: str) -> object:
        return self._model if ref == _MODEL_REF else super().load(ref)


def _models_of(config: Config, provider: str) -> dict[str, ModelFacts]:
    """With their vendor's prices written out, since a scripted provider has no vendor."""
    users: tuple[Agent | ModelSpec, ...] = (*config.agents.values(), *config.model_specs.specs)
    used = {user.model for user in users if user.provider == provider and user.model}
    return {
        model: config.facts(Agent(provider=provider), model) for model in {*used, *config.providers[provider].models}
    }


def _provider_placeholders(config: Path) -> dict[str, str]:
    """A value, good as a key or as a URL, for each variable that the providers require."""
    try:
        providers = yaml.load(config.read_bytes(), yaml.CBaseLoader)["providers"]
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return {}  # Reading the config proper will say what is wrong.
    return dict.fromkeys(re.findall(r"\$\{(\w+)\}", str(providers)), "http://unused.invalid")
