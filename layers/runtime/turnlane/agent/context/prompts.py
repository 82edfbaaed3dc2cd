"""Building each prompt of a run, and learning from what the model makes of it.

All that is stored here is staged, so it rides with a write that the step makes anyway.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial

from turnlane.agent.built_ins import tool_search
from turnlane.agent.context import recipes
from turnlane.agent.context.attachments import Attachments, has_files
from turnlane.agent.context.history import (
    BOOKMARK,
    OVERFLOW,
    REFUSALS,
    REFUSED,
    REJECTIONS,
    RETRIEVED,
    SUMMARY,
    Bookmark,
    Line,
    MessageGroup,
    Summary,
    groups_of,
    read_history,
)
from turnlane.agent.context.retrieval import KEPT_SEARCHES, reference_material, search
from turnlane.agent.context.sizes import ratio_of
from turnlane.agent.context.summaries import summarise
from turnlane.agent.context.tail import tail_for
from turnlane.agent.context.window import KEPT, Budget, Window
from turnlane.agent.context.withholding import has_suspects, without_suspects
from turnlane.agent.execution import Execution, LoadedAgent
from turnlane.agent.growing import Growing
from turnlane.agent.model_calls import call_model
from turnlane.agent.outbound import in_thread
from turnlane.agent.providers.contract import Converted, Prompt
from turnlane.domain.errors import ProviderError, RunFailure
from turnlane.domain.messages import Message
from turnlane.domain.parameters import overlaid
from turnlane.domain.run.envelope import TurnInput
from turnlane.domain.run.recipes import Recipe
from turnlane.domain.run.records import Announced, Carried
from turnlane.domain.run.state import CONTEXT_USAGE
from turnlane.domain.run.work import ModelCall

# The most of the window that the results of one batch of tool calls may take.
RESULTS_SHARE = 0.25
# When a provider finds a prompt too long, it is tried again at this share of its size, so many times.
SHRINK_TO, SHRINK_TRIES = 0.6, 2
# How many of a conversation's setups later turns can refer to.
KEPT_SETUPS = 8


@dataclass
class PromptState:
    """What stays the same from one of an agent's steps to the next, so that its prompt only grows at the end."""

    question: str | None = None
    tail: str = ""
    ratio: float | None = None
    ceiling: int | None = None
    withheld: int = 0
    shown: list[Line] = field(default_factory=list)
    last_keys: dict[str, list[str]] = field(default_factory=dict)
    messages: Growing[str, Message] = field(default_factory=Growing)
    lines: Growing[Message, Line] = field(default_factory=Growing)
    questions: Growing[Line, Message] = field(default_factory=Growing)
    with_files: Growing[Line, Line] = field(default_factory=Growing)
    groups: Growing[Line, MessageGroup] = field(default_factory=Growing)
    converted: Converted = field(default_factory=Converted)


class Prompts:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._history = cache(partial(read_history, execution))
        self._attachments = cache(partial(Attachments, execution))
        self._states: dict[str, PromptState] = {}
        self._carried = dict(execution.state.carried)

    async def ask(self, agent: LoadedAgent, key: str, keys: list[str]) -> ModelCall:
        """Make the model call `key`. `keys` are those of the messages that the run has added.

        A subagent sees only those. The run's own agents also get the history, the request and its settings.
        """
        try:
            return await self._ask(agent, key, keys, SHRINK_TRIES)
        except RunFailure as failure:
            if failure.code in REFUSALS and not agent.scope:
                self._carry(REFUSED, failure.code)
                self._carry_bookmark(self._bookmark)
            raise

    async def window_of(self, agent: LoadedAgent, recipe: Recipe) -> Window:
        """The window of a past call. The execution's state must be the run's as that call started."""
        state = self._execution.state
        self._carried = dict(state.carried)
        messages, afresh = state.work.messages(recipes.keys_of(recipe, state.work)), PromptState()
        lines, summary = self._uncovered(agent, afresh, messages)
        return _window(
            afresh, without_suspects(await self._with_files(agent, afresh, lines), recipe.withheld), summary, recipe
        )

    async def _ask(self, agent: LoadedAgent, key: str, keys: list[str], tries: int) -> ModelCall:
        remembered = self._states.setdefault(_own_summary(agent), PromptState())
        budget, whole, recipe = await self._gather(agent, remembered, keys)
        budget.require(whole.least)
        window = (await self._compact(budget, key, whole, recipe)).squeezed()
        size, usage = budget.fixed + window.size, budget.snapshot(window, whole.size)
        if not agent.scope:
            self._execution.journal.stage(Announced.of({"event": "on_context_usage", "data": usage}))
            self._carry(CONTEXT_USAGE, usage)
            self._carry_bookmark(self._bookmark)
        prompt = replace(budget.base, messages=window.messages(), converted=remembered.converted)
        recipe = self._with_parts(agent, recipe, budget.base)
        try:
            call = await call_model(self._execution, agent, key, prompt, recipe, round(size * budget.ratio))
        except ProviderError as error:
            if error.code in REJECTIONS and has_suspects(remembered.shown):
                remembered.withheld = self._execution.state.plan.turn
                return await self._ask(agent, key, keys, tries)
            if error.code != OVERFLOW or not tries or budget.fixed + window.least > size * SHRINK_TO:
                raise
            remembered.ceiling = int(size * SHRINK_TO) - budget.fixed
            return await self._ask(agent, key, keys, tries - 1)
        remembered.last_keys = {key: keys}
        if recipe.setup_in is None:
            setups = [*self._bookmark.setups.items(), (recipe.setup, self._execution.state.id)]
            self._carry_bookmark(self._bookmark.but(setups=dict(setups[-KEPT_SETUPS:])))
        if remembered.withheld and not agent.scope:
            withheld = self._bookmark.withheld | {agent.definition.model or "": remembered.withheld}
            self._carry_bookmark(self._bookmark.but(withheld=withheld))
        if not call.estimated and call.tokens.prompt:
            self._calibrate(agent, remembered, ratio_of(call.tokens.prompt, size))
        if not agent.scope and not call.tools:
            self._carry(CONTEXT_USAGE, usage | {"completedOutputTokens": call.tokens.output})
        return call

    def _with_parts(self, agent: LoadedAgent, recipe: Recipe, base: Prompt) -> Recipe:
        state = self._execution.state
        elsewhere = {name: run_id for name, run_id in self._bookmark.setups.items() if run_id != state.id}
        return recipes.with_parts(recipe, self._execution, base, self._request(agent), elsewhere)

    # What there is to show

    def _uncovered(
        self, agent: LoadedAgent, remembered: PromptState, messages: list[Message]
    ) -> tuple[list[Line], Summary | None]:
        lines, summary = self._lines(agent, remembered, messages), self._summary(agent)
        return summary.uncovered(lines) if summary else lines, summary

    async def _gather(
        self, agent: LoadedAgent, remembered: PromptState, keys: list[str]
    ) -> tuple[Budget, Window, Recipe]:
        work = self._execution.state.work
        messages = remembered.messages.of(keys, lambda new, _: work.messages(new))
        lines, summary = self._uncovered(agent, remembered, messages)
        asked = remembered.questions.of(lines, lambda new, _: (e.message for e in new if e.message.role == "user"))
        question = asked[-1].text if asked else ""
        if question != remembered.question:
            passages = await self._retrieve(agent, question) if agent.definition.retrieval else ""
            remembered.question, remembered.tail = question, tail_for(self._execution, agent, passages)
        ratio = remembered.ratio or self._bookmark.ratios.get(agent.definition.model or "", 1.0)
        budget = Budget(agent, self._base_prompt(agent, remembered.tail, lines, first=not messages), ratio)
        share = int(agent.facts.context_window * RESULTS_SHARE)
        withheld = remembered.withheld or self._bookmark.withheld.get(agent.definition.model or "", 0)
        remembered.shown = without_suspects(await self._with_files(agent, remembered, lines), withheld)
        recipe = Recipe(room=min(budget.room, remembered.ceiling or budget.room), share=share, withheld=withheld)
        window = _window(remembered, remembered.shown, summary, recipe)
        return budget, window, recipes.with_keys(recipe, work, keys, remembered.last_keys)

    async def _retrieve(self, agent: LoadedAgent, question: str) -> str:
        """A turn carries only what it found itself, so that erasing the turn erases that too."""
        found = await search(self._execution, agent, question)
        if agent.scope:
            return reference_material(agent, found, [])
        earlier = [each for turn in self._history().retrieved for each in turn.get(agent.id, [])]
        payload = self._execution.state.envelope.payload
        if payload.standalone:
            # A request that brings its own history has no earlier turn here, so the search is made again.
            asked = [message.text for message in payload.messages if message.role == "user"]
            earlier += [(await search(self._execution, agent, text)).passages for text in asked[-2:-1]]
        carried = self._carried.get(RETRIEVED, {})
        own = carried.get(agent.id, [])
        if found.passages and found.passages not in own:
            self._carry(RETRIEVED, carried | {agent.id: [found.passages, *own][:KEPT_SEARCHES]})
        return reference_material(agent, found, [*own, *earlier])

    def _lines(self, agent: LoadedAgent, remembered: PromptState, messages: list[Message]) -> list[Line]:
        """Pinned are the request with its system messages, and whatever else the agent is told during the run."""
        state = self._execution.state
        sent = [] if agent.scope else state.envelope.payload.transcript()
        request = max((at for at, message in enumerate(sent) if message.role == "user"), default=0)

        def placed(new: list[Message], start: int) -> Iterator[Line]:
            for at, message in enumerate(new, start):
                pinned = message.role == "system" or (message.role == "user" and at >= request)
                yield Line((state.plan.turn, at), message, pinned)

        own = remembered.lines.of([*sent, *messages], placed)
        return own if agent.scope else [*self._history().lines, *own]

    async def _with_files(self, agent: LoadedAgent, remembered: PromptState, lines: list[Line]) -> list[Line]:
        if not remembered.with_files.of(lines, lambda new, _: (line for line in new if has_files(line.message))):
            return lines
        messages, definition = [line.message for line in lines], agent.definition
        traits = self._execution.runtime.config.traits(definition.provider, definition.model or "")
        expanded = await in_thread(self._attachments(pdfs=traits.pdfs).expand, messages)
        return [line._replace(message=message) for line, message in zip(lines, expanded, strict=True)]

    def _base_prompt(self, agent: LoadedAgent, tail: str, lines: list[Line], *, first: bool) -> Prompt:
        """The prompt without its messages."""
        request = self._request(agent)
        return Prompt(
            "\n\n".join(filter(None, [*agent.instructions, request.instructions])),
            [],
            tail,
            tools=[*tool_search.offered(agent, (line.message for line in lines)), *request.client_tools],
            parameters=overlaid(agent.definition.model_parameters, request.parameters),
            tool_choice=request.tool_choice if first or request.tool_choice == "none" else None,
            response_format=agent.response_format(request),
            shared_length=agent.shared_length,
        )

    def _request(self, agent: LoadedAgent) -> TurnInput:
        """Nothing that the run's caller asked for applies to a subagent."""
        return TurnInput() if agent.scope else self._execution.state.envelope.payload

    # Summaries

    def _summary(self, agent: LoadedAgent) -> Summary | None:
        carried = self._carried
        own = carried.get(_own_summary(agent))
        found = [Summary.model_validate(own)] if own else []
        if not agent.scope:
            shared = Summary.model_validate(carried[SUMMARY]) if SUMMARY in carried else self._history().summary
            found += [shared] if shared else []
        return max(found, key=lambda summary: summary.start, default=None)

    async def _compact(self, budget: Budget, key: str, window: Window, recipe: Recipe) -> Window:
        """A cut that could not be summarised lasts for this run, and the next tries again, until too much is waiting.

        Later turns get a summary only if it is of the history, or of what the run's own agent saw.
        """
        if not (cut := window.cut()):
            return window
        agent, state = budget.agent, self._execution.state
        recipe = recipe.but(cut=cut, whole=window.room + budget.fixed)
        summary, is_new = await summarise(self._execution, budget, key, window, recipe)
        kept = window.after(cut, summary)
        lasting = is_new or window.size - kept.size > budget.room * KEPT
        common = summary.start <= (state.plan.turn, 0) or agent.id == state.accepted.selection.agent_id
        if lasting and common and not agent.scope:
            self._carry_bookmark(self._bookmark.but(oldest=summary.start[0]))
            self._carry(SUMMARY, summary.wire())
        else:
            self._carry(_own_summary(agent), summary.wire())
        return kept

    # What later turns are told

    @property
    def _bookmark(self) -> Bookmark:
        stored = self._carried.get(BOOKMARK)
        return (self._history().bookmark or Bookmark()) if stored is None else Bookmark.model_validate(stored)

    def _calibrate(self, agent: LoadedAgent, remembered: PromptState, ratio: float) -> None:
        remembered.ratio = ratio
        if not agent.scope:
            self._carry_bookmark(
                self._bookmark.but(ratios=self._bookmark.ratios | {agent.definition.model or "": ratio})
            )

    def _carry_bookmark(self, bookmark: Bookmark) -> None:
        self._carry(BOOKMARK, bookmark.model_dump(exclude_defaults=True))

    def _carry(self, name: str, value: object) -> None:
        if value != self._carried.get(name, {}):
            self._carried[name] = value
            self._execution.journal.stage(Carried(name=name, value=value))


def _window(remembered: PromptState, lines: list[Line], summary: Summary | None, recipe: Recipe) -> Window:
    """A step adds a call together with its results, so new lines never belong to an earlier group."""
    groups = remembered.groups.of(
        lines, lambda new, _: (group.within(recipe.share) for group in groups_of(new)), terms=recipe.share
    )
    return Window(recipe.room, groups, summary)


def _own_summary(agent: LoadedAgent) -> str:
    return f"{SUMMARY}/{agent.scope}/{agent.id}"
