"""The console's Markdown route. tests/console/test_markdown.py has what a browser makes of its answers."""

import pytest

from tests.support.events import standing_still
from turnlane.api import markdown

ROUTE = "/api/console/markdown"


def rendered(user, text):
    return user.ok("POST", ROUTE, {"texts": [text]})["documents"][0]


def links(nodes):
    for node in nodes:
        if isinstance(node, dict):
            yield from [node["attributes"].get("href")] if node["tag"] == "a" else links(node["children"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "See https://example.com/a_(b), (https://example.com/c).",
            ["https://example.com/a_(b)", "https://example.com/c"],
        ),
        (
            "见https://example.com/a。然后https://example.com/b、再见",
            ["https://example.com/a", "https://example.com/b"],
        ),
        ("setup.py, www.example.com and // a comment", []),
        ("[a](HTTPS://example.com) <me@example.com>", ["HTTPS://example.com", "mailto:me@example.com"]),
        ("[a](#key=theirs) [b](//example.com) [c](tel:1) ![d](data:image/png;base64,AA)", [None] * 4),
        ("[a](javascript:1) [b](&#106;avascript:1) <vbscript:1> [c](data:text/html,1)", []),
    ],
)
def test_only_links_to_the_web_or_a_mailbox_can_be_followed(user, text, expected):
    assert list(links(rendered(user, text))) == expected


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(">" * 100 + " deep", id="quotes"),
        pytest.param("- " * 100 + "deep", id="lists"),
        pytest.param("*" * 500 + "deep" + "*" * 500, id="emphasis"),
        pytest.param("[a]: https://example.com/" + "a" * 5000 + "\n\n" + "[a] " * 1000, id="references"),
        pytest.param("|a" * 100 + "\n" + "|-" * 100 + "\n" + "a\n" * 100, id="missing cells"),
        pytest.param("[" * 30 + "*a* " * 1000, id="open brackets"),
    ],
)
def test_a_text_that_is_too_complex_comes_back_whole(user, text):
    assert rendered(user, text) == [{"tag": "p", "attributes": {}, "children": [text]}]


@pytest.mark.parametrize("address", ["https://xn--80ak6aa92e.com", "https://xn--ib9b.com", "https://a.com/%E6%96%87"])
def test_an_address_is_shown_as_it_was_written(user, address):
    [paragraph] = rendered(user, address)
    assert [link["children"] for link in paragraph["children"]] == [[address]]


def test_too_much_text_is_refused(user):
    response = user.post(ROUTE, {"texts": ["a" * 50_000, "a" * 50_001]})
    assert (response.status_code, response.json()["code"]) == (413, "BODY_TOO_LARGE")


def test_calls_past_a_users_rate_are_refused(world, user, monkeypatch):
    monkeypatch.setattr(markdown, "CALLS_PER_MINUTE", 2)
    with standing_still(world):
        assert rendered(user, "One.") and rendered(user, "Two.")
        refused = user.post(ROUTE, {"texts": ["Three."]})
        assert (refused.status_code, refused.json()["code"]) == (429, "MARKDOWN_RATE_LIMIT")
        assert rendered(world.user(), "Another's.")
