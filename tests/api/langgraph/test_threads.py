"""Threads, assistants and crons through LangGraph's own client."""

import random
import secrets
import uuid
from datetime import UTC, datetime

import pytest
from langgraph.pregel.remote import RemoteGraph
from langgraph_sdk.errors import APIStatusError, BadRequestError, ConflictError, NotFoundError, PermissionDeniedError

from tests.support.langgraph_clients import contents, said
from tests.support.model_server import DEFAULT_REPLY
from tests.support.storage import bucket_refuses_deletion, traces
from tests.support.world import eventually
from turnlane.access.assistants import GRAPH_IDS
from turnlane.conversations import search
from turnlane.domain.identity import Principal
from turnlane.store.kinds.conversations import Conversation, Turn


def test_a_thread_exists_before_its_first_run_and_not_after_its_deletion(user, client):
    made = client.threads.create(thread_id="mine", metadata={"a": 1})
    assert (made["status"], made["values"], client.threads.get_history("mine")) == ("idle", {}, [])
    assert client.threads.get_state("mine")["checkpoint"] is None
    assert user.get("/api/messages/mine") == []
    assert client.threads.create(thread_id="mine", if_exists="do_nothing") == made
    with pytest.raises(ConflictError):
        client.threads.create(thread_id="mine")
    assert client.threads.update("mine", metadata={"b": [2]})["metadata"] == {"a": 1, "b": [2]}
    with pytest.raises(APIStatusError, match="40 keys"):
        client.threads.update("mine", metadata=dict.fromkeys(map(str, range(40)), 0))

    client.threads.delete("mine")
    with pytest.raises(NotFoundError):
        client.threads.get("mine")
    assert client.threads.search(metadata={"a": 1}) == []
    with pytest.raises(ConflictError, match="deleted"):
        client.threads.create(thread_id="mine")


def test_a_chat_is_a_thread_and_a_thread_is_a_chat(user, client):
    turn = user.start("from chat")
    turn.finish()
    [found] = client.threads.search(metadata={"graph_id": "assistant"})
    assert contents(found["values"]) == ["from chat", DEFAULT_REPLY]
    client.runs.wait(found["thread_id"], "assistant", input=said("from the SDK"))
    assert [message["text"] for message in turn.messages()][2:] == ["from the SDK", DEFAULT_REPLY]
    assert client.threads.count(values={"messages": [{"content": "from the SDK"}]}) == 1
    assert client.threads.count(values={"messages": [{"content": "from nowhere"}]}) == 0


@pytest.mark.parametrize("rare", [500, 2])
def test_a_search_gives_what_sorting_and_filtering_every_thread_would(world, client, monkeypatch, rare):
    monkeypatch.setattr(search, "RARE", rare)
    monkeypatch.setattr(search, "BATCH", 3)
    chance, threads = random.Random(7), {}
    for number in [*range(8), *chance.sample(range(8), 4)]:
        world.clock.advance(1)
        client.threads.create(thread_id=f"t{number}", if_exists="do_nothing")
        threads[number] = client.threads.update(f"t{number}", metadata={"team": chance.choice("ab")})
    for order in ("updated_at", "created_at", "thread_id"):
        for direction in ("asc", "desc"):
            wanted, offset = chance.choice([{}, {"team": "a"}, {"team": "b"}]), chance.randrange(2)
            matching = [each for each in threads.values() if wanted.items() <= each["metadata"].items()]
            matching.sort(key=lambda each, order=order: each[order], reverse=direction == "desc")
            page = client.threads.search(metadata=wanted, sort_by=order, sort_order=direction, limit=2, offset=offset)
            assert page == matching[offset : offset + 2]
            assert client.threads.count(metadata=wanted) == len(matching)
    assert client.threads.search(ids=["t1", "absent"], select=["thread_id"]) == [{"thread_id": "t1"}]


def test_a_copy_goes_its_own_way_and_its_deletion_spares_the_first(world, client, thread, agent):
    client.threads.update(thread, metadata={"topic": "x"})
    values = client.runs.wait(thread, agent, input=said("hi"))
    copy = client.threads.copy(thread)
    assert (copy["values"], copy["metadata"]) == (values, {"topic": "x", "graph_id": agent, "assistant_id": agent})
    assert contents(client.runs.wait(copy["thread_id"], agent, input=said("more")))[::2] == ["hi", "more"]
    client.threads.delete(copy["thread_id"])
    world.pass_time(1)
    assert client.runs.join(thread, client.runs.list(thread)[0]["run_id"]) == values


def test_each_agent_is_an_assistant_with_schemas_and_a_drawing(client):
    page = client.assistants.search(limit=2, sort_by="graph_id", sort_order="asc", response_format="object")
    assert ([each["assistant_id"] for each in page["assistants"]], page["next"]) == (["assistant", "chatbot"], "2")
    assert client.assistants.get(str(uuid.uuid5(GRAPH_IDS, "greeter"))) == client.assistants.get("greeter")
    assert "greeting" in client.assistants.get_schemas("greeter")["context_schema"]["properties"]
    assert list(client.assistants.get_subgraphs("greeter")) == ["inner"]
    assert "inner:note" in RemoteGraph("greeter", sync_client=client).get_graph(xray=True).nodes
    assert "__start__" in RemoteGraph("assistant", sync_client=client).get_graph().nodes
    with pytest.raises(PermissionDeniedError):
        client.assistants.delete("greeter")


def test_a_saved_assistant_configures_its_runs_and_keeps_its_versions(user, client, thread):
    def reply(**options):
        return contents(client.runs.wait(thread, saved, input=said("hi"), **options))[-1]

    config = {"configurable": {"mark": "!"}}
    saved = client.assistants.create("greeter", config, context={"greeting": "Hi"}, name="Warm")["assistant_id"]
    assert client.assistants.update(saved, context={"greeting": "Yo"}, metadata={"tone": "cool"})["version"] == 2
    assert reply(config={"configurable": {"mark": "?"}}) == f"Yo {user.name}?"
    assert [each["version"] for each in client.assistants.get_versions(saved)] == [2, 1]
    assert client.assistants.count(metadata={"tone": "cool"}, name="war") == 1
    client.assistants.set_latest(saved, 1)
    assert reply() == f"Hi {user.name}!"
    assert client.threads.count(metadata={"assistant_id": saved, "graph_id": "greeter"}) == 1
    with pytest.raises(ConflictError):
        client.assistants.create("greeter", assistant_id=saved)
    client.assistants.delete(saved)
    with pytest.raises(NotFoundError):
        client.assistants.get(saved)


def test_a_cron_sends_its_request_at_each_tick_until_its_end(world, user, client, thread):
    world.clock.advance(3660 - world.clock.now() / 1000 % 3600)
    end = datetime.fromtimestamp(world.clock.now() / 1000 + 7200, UTC)
    hourly = {"schedule": "0 * * * *", "end_time": end}
    on_thread = client.crons.create_for_thread(thread, "assistant", input=said("tick"), **hourly)["cron_id"]
    alone = client.crons.create("greeter", input=said("hi"), on_run_completed="keep", **hourly)["cron_id"]
    world.pass_time(3600)
    client.crons.update(alone, context={"greeting": "Later"}, metadata={"edited": True})
    for _ in range(2):
        world.pass_time(3600)
    assert contents(client.threads.get(thread)["values"]) == ["tick", DEFAULT_REPLY] * 2
    greetings = [contents(each["values"])[-1] for each in client.threads.search(metadata={"graph_id": "greeter"})]
    assert greetings == [f"Later {user.name}", f"Hello {user.name}"]
    [found] = client.crons.search(metadata={"edited": True})
    assert (found["cron_id"], found["next_run_date"]) == (alone, None)

    assert user.request("PATCH", f"/api/schedules/{alone}", {"prompt": "lost"}).status_code == 400
    client.crons.delete(on_thread)
    assert client.crons.count() == 1
    with pytest.raises(BadRequestError, match="schedule"):
        client.crons.create("greeter", schedule="often")


def test_a_checkpoint_that_the_config_names_is_forked_from(client, thread):
    client.runs.wait(thread, "greeter", input=said("one"))
    config = {"configurable": {"checkpoint_id": client.threads.get_state(thread)["checkpoint_id"]}}
    client.runs.wait(thread, "greeter", input=said("two"))
    assert contents(client.runs.wait(thread, "greeter", input=said("three"), config=config))[::2] == ["one", "three"]


def test_a_copy_keeps_a_graphs_state_when_a_built_in_agent_spoke_last(world, client, thread):
    client.runs.wait(thread, "greeter", input=said("one") | {"notes": ["kept"]})
    client.runs.wait(thread, "assistant", input=said(world.model.script("Two.")))
    assert "kept" in client.runs.wait(client.threads.copy(thread)["thread_id"], "greeter", input=said("three"))["notes"]


def test_a_large_assistant_leaves_the_bucket_though_its_deletion_was_cut_short(world, user, client):
    marker = secrets.token_hex(8)
    saved = client.assistants.create("greeter", name=marker)["assistant_id"]
    for _ in range(3):
        client.assistants.update(saved, metadata={"noise": secrets.token_urlsafe(45_000)})
    client.assistants.set_latest(saved, 1)
    with bucket_refuses_deletion():
        user.request("DELETE", f"/api/langgraph/assistants/{saved}")
    assert client.assistants.count(name=marker) == 0 and traces(world, marker)
    world.pass_time(61)
    assert traces(world, marker) == []


def test_a_threads_crons_are_deleted_with_it(client, thread):
    timetable = {"schedule": "0 5 * * *", "input": said("hi")}
    client.crons.create_for_thread(thread, "greeter", **timetable)
    other = client.crons.create("greeter", **timetable)["cron_id"]
    client.threads.delete(thread)
    eventually(lambda: [each["cron_id"] for each in client.crons.search()] == [other])


def test_a_history_too_large_for_one_page_is_whole_in_several(client, thread, agent, monkeypatch):
    for text in ("one", "two"):
        client.runs.wait(thread, agent, input=said(text))
    whole = client.threads.get_history(thread, limit=100)

    monkeypatch.setattr("turnlane.api.langgraph.threads.STREAMED_PAGE_BYTES", 1000)
    pages = [client.threads.get_history(thread, limit=100)]
    while pages[-1]:
        pages.append(client.threads.get_history(thread, limit=100, before=pages[-1][-1]["checkpoint"]))
    assert len(pages) > 2 and [state for page in pages for state in page] == whole


def test_a_page_of_history_reads_only_the_turns_that_it_shows(world, user, client, thread, monkeypatch):
    client.runs.wait(thread, "assistant", input=said("one"))
    table = world.stack.runtime.table
    row = Conversation.find(table, Principal(user_id=user.name).owner, thread)
    first = Turn.find(table, row.pk, 1)
    table.commit(*(first.but(revision="", number=n, parent=n - 1, basis=n - 1) for n in range(2, 100)))
    table.commit(row.but(turns=99, newest=row.newest.but(turn=99)))
    read, between = [], Turn.between
    monkeypatch.setattr(Turn, "between", lambda *given: (read.append(t.number) or t for t in between(*given)))

    outlines = client.threads.get_history(thread, select=["metadata"])
    assert [state["metadata"]["step"] for state in outlines] == list(range(197, 187, -1))
    assert sorted(read) == list(range(84, 100))

    read.clear()
    early = client.threads.get_history(thread, before="00000020-0", limit=2)
    assert [len(state["values"]["messages"]) for state in early] == [38, 37]
    assert sorted(read) == list(range(1, 21))
