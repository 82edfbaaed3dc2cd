"""Crons, which are schedules that send a run's whole request."""

from typing import Any, Literal

from pydantic import AwareDatetime

from turnlane.access.assistants import get_assistant, unaliased
from turnlane.access.callers import Caller
from turnlane.api.http.dependencies import IdempotencyKey, PathId, Wired
from turnlane.api.http.routing import Router
from turnlane.api.langgraph import requests
from turnlane.api.langgraph.requests import RunSettings
from turnlane.api.langgraph.wire import PREFIX, TAG, Authenticated, Body, Name, Paged, SortOrder, selected
from turnlane.conversations.metadata import contains
from turnlane.conversations.tree import get_conversation, writable
from turnlane.domain.base import SECOND, Json, iso, random_id
from turnlane.domain.cadence import Cadence
from turnlane.domain.documents import validating
from turnlane.domain.errors import NotFound
from turnlane.events import schedules
from turnlane.schemas.langgraph import Count, CronView
from turnlane.store.kinds.schedules import Cron, Schedule
from turnlane.wiring import Runtime

router = Router(prefix=PREFIX, tags=[TAG])

SortBy = Literal["cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"]
Others = Literal["schedule", "timezone", "user_id", "payload", "metadata", "on_run_completed", "enabled"]
# These are kept in the schedule's own fields, and the rest of the request in its cron.
TIMETABLE = {"schedule", "timezone", "enabled"}


class NewCron(RunSettings):
    schedule: Name
    timezone: Name = "UTC"
    enabled: bool = True
    end_time: AwareDatetime | None = None
    on_run_completed: Literal["delete", "keep"] = "delete"

    def cadence(self) -> Cadence:
        with validating("`schedule`"):
            return Cadence(frequency="cron", expression=self.schedule)

    def cron(self, runtime: Runtime, caller: Caller, thread: str | None) -> Cron:
        assistant = get_assistant(runtime, caller.principal, self.assistant_id)
        request = requests.permitted(runtime, caller, assistant.current.agent_id, self.request(assistant))
        turn = requests.thread_turn(runtime, caller, assistant, request)
        return Cron(
            turn=turn.but(conversation_id=thread, keep=self.on_run_completed == "keep"),
            end_at=int(self.end_time.timestamp() * SECOND) if self.end_time else None,
            request=self.model_dump(mode="json", exclude=TIMETABLE, exclude_defaults=True),
        )


class CronFilter(Body):
    assistant_id: Name | None = None
    thread_id: Name | None = None
    enabled: bool | None = None
    metadata: Json = {}

    def matching(self, runtime: Runtime, caller: Caller) -> list[CronView]:
        crons = [_describe(each) for each in schedules.schedules_of(runtime, caller.principal) if each.cron]
        named = self.assistant_id and unaliased(runtime, self.assistant_id)
        wanted = self.but(assistant_id=named).model_dump(include=set(CronFilter.model_fields), exclude_none=True)
        return [each for each in crons if contains(each, wanted)]


class CronSearch(CronFilter, Paged):
    sort_by: SortBy = "created_at"
    sort_order: SortOrder = "desc"
    select: list[SortBy | Others] | None = None


@router.post("/runs/crons")
def create_cron(runtime: Wired, caller: Authenticated, body: NewCron, key: IdempotencyKey) -> CronView:
    """Each tick begins a thread, which is a temporary one unless `on_run_completed` is `keep`."""
    return _create(runtime, caller, body, None, key)


@router.post("/threads/{thread}/runs/crons")
def create_thread_cron(
    runtime: Wired, caller: Authenticated, thread: PathId, body: NewCron, key: IdempotencyKey
) -> CronView:
    return _create(runtime, caller, body, writable(get_conversation(runtime, caller.principal, thread)).id, key)


@router.post("/runs/crons/search")
def search_crons(runtime: Wired, caller: Authenticated, body: CronSearch) -> list[CronView]:
    found = body.matching(runtime, caller)
    found.sort(key=lambda each: each[body.sort_by] or "", reverse=body.sort_order == "desc")
    return [selected(each, body.select) for each in body.page(found)]


@router.post("/runs/crons/count")
def count_crons(runtime: Wired, caller: Authenticated, body: CronFilter) -> Count:
    return len(body.matching(runtime, caller))


@router.patch("/runs/crons/{cron}")
def update_cron(runtime: Wired, caller: Authenticated, cron: PathId, changes: dict[str, Any]) -> CronView:
    """It takes any field of a new cron. The metadata is merged, and the assistant's settings are read again."""
    schedule, before = _get(runtime, caller, cron)
    timetable = {"schedule": schedule.cadence.cron(), "timezone": schedule.timezone, "enabled": schedule.enabled}
    with validating():
        body = NewCron.model_validate(before.request | timetable | changes)
    if changes == {"enabled": False}:
        return _describe(schedules.update(runtime, caller, cron, schedules.ScheduleEdit(enabled=False)))
    body = body.but(metadata=before.request.get("metadata", {}) | body.metadata)
    after = body.cron(runtime, caller, before.turn.conversation_id)
    edit = schedules.ScheduleEdit(
        cadence=body.cadence(),
        timezone=body.timezone,
        enabled=body.enabled,
        agent_id=after.turn.agent_id,
        expected_config_revision=schedule.config_revision,
    )
    return _describe(schedules.update(runtime, caller, cron, edit, after))


@router.delete("/runs/crons/{cron}", status_code=204)
def delete_cron(runtime: Wired, caller: Authenticated, cron: PathId) -> None:
    schedules.delete(runtime, caller.principal, _get(runtime, caller, cron)[0].id)


def _create(runtime: Runtime, caller: Caller, body: NewCron, thread: str | None, key: str | None) -> CronView:
    cron = body.cron(runtime, caller, thread)
    request = schedules.ScheduleRequest(
        name="LangGraph cron",
        prompt=cron.turn.payload.text.strip()[:200] or "(no message)",
        agent_id=cron.turn.agent_id,
        cadence=body.cadence(),
        timezone=body.timezone,
        enabled=body.enabled,
    )
    return _describe(schedules.create(runtime, caller, key or random_id(), request, lambda: None, cron))


def _get(runtime: Runtime, caller: Caller, cron_id: str) -> tuple[Schedule, Cron]:
    schedule = schedules.get_schedule(runtime, caller.principal, cron_id)
    if not schedule.cron:
        raise NotFound("SCHEDULE_NOT_FOUND", "That schedule is not a cron. Use /api/schedules.")
    return schedule, schedule.cron


def _describe(schedule: Schedule) -> CronView:
    cron = schedule.cron
    assert cron
    ticks = schedule.enabled and (cron.end_at is None or schedule.next_run_at <= cron.end_at)
    return {
        "cron_id": schedule.id,
        "assistant_id": cron.turn.assistant_id,
        "thread_id": cron.turn.conversation_id,
        "user_id": schedule.principal.user_id,
        "schedule": schedule.cadence.cron(),
        "timezone": schedule.timezone,
        "enabled": schedule.enabled,
        "payload": cron.request,
        "metadata": cron.request.get("metadata", {}),
        "on_run_completed": None if cron.turn.conversation_id else "keep" if cron.turn.keep else "delete",
        "end_time": None if cron.end_at is None else iso(cron.end_at),
        "next_run_date": iso(schedule.next_run_at) if ticks else None,
        "created_at": iso(schedule.created_at),
        "updated_at": iso(schedule.updated_at),
    }
