"""Keeps every test off real AWS, away from telemetry, and on this machine. Pytest also takes its options from here."""

import gc
import ipaddress
import os
import sys

import pytest

from tests.support.loopback import Gate

for name in [name for name in os.environ if name.startswith(("AWS_", "LANGSMITH_", "LANGCHAIN_", "OTEL_"))]:
    del os.environ[name]

os.environ |= {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "POWERTOOLS_TRACE_DISABLED": "true",
    "SAM_CLI_TELEMETRY": "0",
    "NO_PROXY": "*",
    "no_proxy": "*",
}


def is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host and not is_loopback(os.fsdecode(host)):
        raise ConnectionRefusedError(f"Tests may reach only loopback, not {host!r}")


sys.addaudithook(refuse_other_hosts)


def pytest_addoption(parser):
    parser.addoption("--faults", choices=["sample", "all"], default="sample", help="how much of the matrix to replay")
    parser.addoption("--fault-seconds", type=float, help="stop replaying after this long, shared among the scenarios")
    parser.addoption("--soak-turns", type=int, default=200, help="how many turns the soak runs, over 50 lanes")
    parser.addoption("--fault-seed", type=int, default=1, help="the order in which the matrix is replayed")


def pytest_exception_interact():
    """A run that a failed test left at a gate would fail the next test that waits for the stack to be idle."""
    for gate in list(Gate.made):
        gate.open()


@pytest.fixture(scope="module", autouse=True)
def collected_garbage():
    """Left to pile up, closed stacks take many seconds to collect, in the middle of some later test's request."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    from tests.support.world import World  # Only once the environment above is in place.

    with World(tmp_path_factory.mktemp("world")) as shared:
        yield shared


@pytest.fixture
def user(world):
    return world.user()
