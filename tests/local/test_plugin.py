"""The pytest fixtures, used as a user's own tests would use them."""

import subprocess
import sys

import pytest

from turnlane.testing.plugin import scripted_model, turnlane_stack  # noqa: F401

CONFIG = """
providers:
  main:
    type: openai
    api_key: ${A_KEY_THAT_IS_NOT_SET}
tools:
  look_up: {type: python, ref: "shop:look_up"}
titles: {enabled: true}
env: {SHOP_STATUS: "ssm:/shop/status"}
agents:
  support: {provider: main, model: large, instructions: Help with orders., tools: [look_up]}
"""

SHOP = '''
import os


def look_up(order: str) -> str:
    """Say where an order is."""
    return f"{order} is {os.environ['SHOP_STATUS']}"
'''


@pytest.fixture
def turnlane_config(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_STATUS", "")
    (tmp_path / "shop.py").write_text(SHOP)
    (tmp_path / "turnlane.yaml").write_text(CONFIG)
    return tmp_path / "turnlane.yaml"


@pytest.fixture
def turnlane_secrets():
    return {"ssm:/shop/status": "shipped"}


def test_a_users_agent_runs_its_real_tools_on_the_scripted_model(request):
    stack = request.getfixturevalue("turnlane_stack")
    stack.model.calls("look_up", order="42").then(lambda prompt: f"Order {prompt.messages[-1].text}.")
    assert stack.ask("support", "Where is 42?") == "Order 42 is shipped."
    assert ["Help with orders." in prompt.instructions for prompt in stack.model.prompts] == [True, True]

    stack.model.says("")
    assert stack.ask("support", "Say nothing.") == ""

    with pytest.raises(AssertionError, match="no reply is scripted for model call 4"):
        stack.ask("support", "And 43?")


def test_the_plugin_costs_a_test_run_nothing_until_it_is_used():
    check = "import sys, turnlane.testing.plugin; sys.exit(bool({'moto', 'botocore', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
