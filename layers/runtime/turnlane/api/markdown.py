"""Markdown for the console, which has no parser of its own."""

from pydantic import Field

from turnlane.api.http.dependencies import Authenticated, Body, Wired
from turnlane.api.http.routing import Router
from turnlane.billing.limits import spend
from turnlane.console.markdown import render
from turnlane.domain.errors import TooLarge
from turnlane.schemas.console import RenderedMarkdown

router = Router(prefix="/api/console", tags=["service"])

# console/scripts/markdown.js keeps to the same limits.
MOST_TEXTS = 100
MOST_CHARACTERS = 100_000
# Parsing costs CPU. A page that shows a reply as it streams makes about 60 calls a minute.
CALLS_PER_MINUTE = 300


class Texts(Body):
    texts: list[str] = Field(max_length=MOST_TEXTS)


@router.post("/markdown")
def render_markdown(runtime: Wired, caller: Authenticated, body: Texts) -> RenderedMarkdown:
    """Parse texts for the console to show. Nothing is stored."""
    if sum(map(len, body.texts)) > MOST_CHARACTERS:
        raise TooLarge("BODY_TOO_LARGE", f"The texts can add up to {MOST_CHARACTERS:,} characters.")
    message = f"A user can have Markdown parsed {CALLS_PER_MINUTE} times a minute."
    spend(runtime, f"markdown#{caller.principal.owner}", CALLS_PER_MINUTE, "MARKDOWN_RATE_LIMIT", message)
    return {"documents": [render(text) for text in body.texts]}
