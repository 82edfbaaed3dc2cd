"""Runs through LangGraph's own clients. Each test with `agent` holds for a built-in agent and for a user's graph."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from langgraph.pregel.remote import RemoteException, RemoteGraph
from langgraph.types import Command
from langgraph_sdk.errors import BadRequestError, ConflictError, NotFoundError

from tests.support.langgraph_clients import API, contents, said
from tests.support.model_server import DEFAULT_REPLY, Gate, call, cut, hold, say
from tests.support.world import eventually
from turnlane.api.langgraph.built_in_states import Transcripts

APPROVE = {"decisions": [{"type": "approve"}]}
# For each agent, a call that makes it ask, an answer, and the tool's result that follows.
ASKS = {
    "assistant": (call("ask_user_question", question="Sure?"), "Yes", "Yes"),
    "chatbot": (call("human_assistance", query="Sure?"), {"data": "Yes"}, "Yes"),
}


def streamed_text(parts):
    """As `useStream` builds it: by message id, and from nothing again after `metadata`."""
    texts = {}
    for part in parts:
        if part.event == "metadata":
            texts = {}
        elif part.event == "messages" and (chunk := part.data[0])["type"] != "tool" and chunk["content"]:
            texts[chunk["id"]] = texts.get(chunk["id"], "") + chunk["content"]
    return texts


def held(world, client, thread, agent, **options):
    """A run that has begun its reply, and the gate that lets it finish."""
    gate = Gate()
    text = world.model.script(hold(gate, say("one ", "two"), after=1))
    run = client.runs.create(thread, agent, input=said(text), **options)
    gate.wait()
    return run["run_id"], gate


def test_a_conversation_streams_in_every_mode_and_ends_in_its_stored_state(world, client, thread, agent):
    text = world.model.script(call("lookup", query="x"), say("one ", "two"))
    modes, created = ["values", "updates", "messages-tuple", "messages", "tasks"], []
    asked = said(text, id="first")
    parts = list(client.runs.stream(thread, agent, input=asked, stream_mode=modes, on_run_created=created.append))
    of = {name: [part.data for part in parts if part.event == name] for name in {part.event for part in parts}}
    state = client.threads.get_state(thread)
    question, _, _, reply = messages = state["values"]["messages"]

    assert (parts[0].event, parts[0].data["run_id"]) == ("metadata", created[0]["run_id"])
    assert [message["type"] for message in messages] == ["human", "ai", "tool", "ai"]
    assert (question["id"], state["next"]) == ("first", [])
    assert [len(values["messages"]) for values in of["values"]] == [1, 2, 3, 4]
    assert of["values"][-1] == state["values"]
    assert [update["messages"][0]["id"] for each in of["updates"] for update in each.values()] == [
        message["id"] for message in messages[1:]
    ]
    assert streamed_text(parts) == {reply["id"]: "one two"}
    assert of["messages/partial"][-1][0]["content"] == "one two"
    assert [task["name"] for task in of["tasks"] if "result" in task][1] == "tools"
    assert len({part.id for part in parts}) == len(parts)

    assert contents(client.runs.wait(thread, agent, input=said("again")))[4:] == ["again", DEFAULT_REPLY]
    assert [run["status"] for run in client.runs.list(thread)] == ["success", "success"]


def test_a_resume_is_a_run_of_its_own(world, client, thread, agent):
    asks, answer, result = ASKS[agent]
    first = list(client.runs.stream(thread, agent, input=said(world.model.script(asks, "Done."))))
    [interrupt] = first[-1].data["__interrupt__"]
    assert client.threads.get_state(thread)["tasks"][0]["interrupts"] == [interrupt]
    assert [each["thread_id"] for each in client.threads.search(status="interrupted")] == [thread]

    command = {"resume": {interrupt["id"]: answer}}
    second = list(client.runs.stream(thread, agent, command=command, stream_mode="updates", metadata={"n": 2}))
    assert [update["messages"][0]["content"] for part in second[1:] for update in part.data.values()] == [
        result,
        "Done.",
    ]
    runs = client.runs.list(thread)
    assert [run["run_id"] for run in runs] == [second[0].data["run_id"], first[0].data["run_id"]]
    assert [(run["status"], run["metadata"]) for run in runs] == [("success", {"n": 2}), ("success", {})]
    assert client.runs.join(thread, runs[1]["run_id"]) == first[-1].data
    assert list(client.runs.join_stream(thread, runs[0]["run_id"], last_event_id="-1")) == second
    with pytest.raises(ConflictError, match="not waiting"):
        client.runs.create(thread, agent, command=command, strict_resume=True)


def test_new_input_abandons_a_pause(world, client, thread, agent):
    assert client.runs.wait(thread, agent, input=said(world.model.script(ASKS[agent][0])))["__interrupt__"]
    [asked] = client.threads.get_state(thread)["values"]["messages"][-1]["tool_calls"]
    filler = {"type": "tool", "id": "do-not-render-1", "tool_call_id": asked["id"], "content": "Handled."}
    sent = {"messages": [filler, *said(world.model.script("Fine."))["messages"]]}
    values = client.runs.wait(thread, agent, input=sent, multitask_strategy="reject")
    assert [message["type"] for message in values["messages"]] == ["human", "ai", "tool", "human", "ai"]
    assert client.threads.get(thread)["status"] == "idle"


def test_a_rejoin_gets_exactly_what_it_missed(world, client, thread, agent):
    run_id, gate = held(world, client, thread, agent, stream_mode=["messages-tuple", "values"])
    stream = client.runs.join_stream(thread, run_id)
    seen = [next(stream)]
    while not streamed_text(seen):
        seen.append(next(stream))
    stream.close()
    gate.open()
    seen += client.runs.join_stream(thread, run_id, last_event_id=seen[-1].id)
    assert list(streamed_text(seen).values()) == ["one two"]
    assert seen == list(client.runs.join_stream(thread, run_id, last_event_id="-1"))


def test_the_client_reconnects_by_itself_when_a_response_meets_its_deadline(world, client, thread):
    gate, seen = Gate(), []
    text = world.model.script(hold(gate, say("one ", "two"), after=1))
    asked = []
    client.http.client.event_hooks["request"].append(asked.append)
    client.http.client.event_hooks["request"].append(lambda request: len(asked) == 3 and gate.open())
    for part in client.runs.stream(thread, "assistant", input=said(text), stream_mode="messages-tuple"):
        seen.append(part)
        if len(seen) == 2:
            world.clock.advance(891)
    assert asked[2].headers["Last-Event-ID"] == seen[1].id
    assert list(streamed_text(seen).values()) == ["one two"]


def test_text_of_a_call_that_is_retried_is_withdrawn(world, client, thread):
    text = world.model.script(cut(say("wrong ", "start"), after=1, times=1, then=say("right")))
    parts = list(client.runs.stream(thread, "assistant", input=said(text), stream_mode="messages-tuple"))
    assert list(streamed_text(parts).values()) == ["right"]


def test_a_fork_edits_or_regenerates_as_agent_chat_ui_does(world, client, thread, agent):
    def before(message):
        holding = [state for state in history() if message in state["values"].get("messages", [])]
        return holding[-1]["parent_checkpoint"]

    def history():
        return client.threads.get_history(thread, limit=50)

    replies = iter(["first", "second"])
    text = world.model.script(lambda request: say(next(replies)))
    question, reply = client.runs.wait(thread, agent, input=said(text))["messages"]
    again = client.runs.wait(thread, agent, checkpoint=before(reply))
    assert (again["messages"][0], contents(again)) == (question, [text, "second"])
    edited = client.runs.wait(thread, agent, input=said("edited"), checkpoint=before(question))
    assert contents(edited) == ["edited", DEFAULT_REPLY]
    assert client.threads.get_state(thread)["values"] == edited

    states = history()
    ids = [state["checkpoint"]["checkpoint_id"] for state in states]
    assert ids == sorted(ids, reverse=True)
    assert {state["parent_checkpoint"]["checkpoint_id"] for state in states[:-1]} <= set(ids)
    assert client.threads.get_history(thread, limit=2, before=states[1]["checkpoint"]) == states[2:4]
    assert client.threads.get_state(thread, checkpoint_id=ids[3]) == states[3]
    with pytest.raises(NotFoundError):
        client.runs.create(thread, agent, checkpoint_id="00000099-1")


@pytest.mark.parametrize("action", ["interrupt", "rollback"])
def test_a_cancel_keeps_or_discards_the_runs_steps(world, client, thread, agent, action):
    before = client.runs.wait(thread, agent, input=said("hi"))
    gate = Gate()
    text = world.model.script(call("lookup", query="x"), hold(gate, say("never")))
    run_id = client.runs.create(thread, agent, input=said(text))["run_id"]
    gate.wait()
    assert client.threads.get(thread)["status"] == "busy"
    client.runs.cancel(thread, run_id, action=action)
    client.runs.join(thread, run_id)
    assert client.runs.get(thread, run_id)["status"] == "interrupted"
    [latest] = client.threads.get_history(thread, limit=1)
    assert (latest["values"] == before) == (action == "rollback")
    assert (text in contents(client.runs.wait(thread, agent, input=said(world.model.script("Next."))))) == (
        action == "interrupt"
    )
    with pytest.raises(NotFoundError, match="over"):
        client.runs.cancel(thread, client.runs.list(thread)[0]["run_id"], wait=False)


def test_a_busy_thread_rejects_or_queues_and_a_cancel_spares_the_queue(world, client, thread):
    first, _ = held(world, client, thread, "assistant")
    text = world.model.script("Next.")
    with pytest.raises(ConflictError):
        client.runs.create(thread, "assistant", input=said("no"), multitask_strategy="reject")
    second = client.runs.create(thread, "assistant", input=said(text))
    assert [run["run_id"] for run in client.runs.list(thread, status="pending")] == [second["run_id"]]
    client.runs.cancel(thread, first, wait=True)
    assert contents(client.runs.join(thread, second["run_id"]))[-2:] == [text, "Next."]


@pytest.mark.parametrize(("strategy", "kept"), [("interrupt", True), ("rollback", False)])
def test_a_run_can_take_the_place_of_those_ahead_of_it(world, client, thread, strategy, kept):
    held(world, client, thread, "assistant")
    client.runs.create(thread, "assistant", input=said("queued"))
    text = world.model.script("Instead.")
    values = client.runs.wait(thread, "assistant", input=said(text), multitask_strategy=strategy)
    assert "queued" not in contents(values)
    assert (contents(values)[-2:], len(contents(values)) > 2) == ([text, "Instead."], kept)
    assert [run["status"] for run in client.runs.list(thread)] == ["success", "interrupted", "interrupted"]


def test_a_client_that_leaves_cancels_only_if_it_asked_to(world, client, thread):
    gate = Gate()
    stream = client.runs.stream(
        thread, "assistant", input=said(world.model.script(hold(gate, say("x")))), on_disconnect="cancel"
    )
    run_id = next(stream).data["run_id"]
    stream.close()
    eventually(lambda: client.runs.get(thread, run_id)["status"] == "interrupted")


def test_an_approval_has_the_shape_that_agent_chat_ui_draws(world, client, browser, thread):
    text = world.model.script(call("refund", query="all"), "Done.")
    [interrupt] = browser.runs.wait(thread, "assistant", input=said(text))["__interrupt__"]
    assert [(each["name"], each["args"]) for each in interrupt["value"]["action_requests"]] == [
        ("refund", {"query": "all"})
    ]
    assert interrupt["value"]["review_configs"] == [
        {"action_name": "refund", "allowed_decisions": ["approve", "reject"]}
    ]
    with pytest.raises(BadRequestError, match="one decision for each"):
        browser.runs.create(thread, "assistant", command={"resume": {"decisions": []}})
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"query": text}}}
    assert contents(client.runs.wait(thread, "assistant", command={"resume": {"decisions": [edit]}}))[-1] == "Done."
    assert [each.args for each in world.tools.log if text in str(each.args)] == [{"query": text}]


def test_a_repeat_with_the_same_key_starts_and_resumes_nothing(world, user, client, thread):
    def twice(**body):
        headers, path = {"Idempotency-Key": next(iter(body))}, f"{API}/threads/{thread}/runs"
        first = user.ok("POST", path, {"assistant_id": "assistant"} | body, headers=headers)["run_id"]
        values = client.runs.join(thread, first)
        assert user.ok("POST", path, {"assistant_id": "assistant"} | body, headers=headers)["run_id"] == first
        return values

    twice(input=said(world.model.script(call("refund", query="1"), call("refund", query="2"))))
    waiting = twice(command={"resume": APPROVE})["__interrupt__"]
    assert client.threads.get_state(thread)["interrupts"] == waiting


def test_custom_events_and_subgraphs_stream_on_a_stateless_run(client):
    modes = ["custom", "updates"]
    parts = list(client.runs.stream(None, "greeter", input=said("hi"), stream_mode=modes, stream_subgraphs=True))
    assert [(part.event.partition(":")[0], next(iter(part.data))) for part in parts[1:]] == [
        ("custom|inner", "progress"),
        ("updates|inner", "note"),
        ("updates", "inner"),
        ("updates", "greet"),
    ]
    assert client.threads.search() == []
    client.runs.wait(None, "greeter", input=said("hi"), on_completion="keep")
    assert client.threads.count() == 1


def test_a_breakpoint_takes_a_state_update_and_runs_on(user, client, thread):
    client.runs.wait(thread, "greeter", input=said("hi"), interrupt_before=["greet"])
    written = client.threads.update_state(thread, {"notes": ["mine"]})
    state = client.threads.get_state(thread)
    assert (state["checkpoint"], state["next"]) == (written["checkpoint"], ["greet"])
    values = client.runs.wait(thread, "greeter", context={"greeting": "Hi"})
    assert (values["notes"], contents(values)[-1]) == (["inner", "mine"], f"Hi {user.name}")
    assert len(client.runs.list(thread)) == 2
    with pytest.raises(BadRequestError, match="nowhere"):
        client.threads.update_state(thread, {"notes": ["x"]}, as_node="nowhere")


def test_a_failure_is_an_error_event_and_the_threads_status(client, thread):
    *_, last = client.runs.stream(thread, "greeter", input=said("explode"))
    assert (last.event, last.data["error"]) == ("error", "graph_failed")
    assert (client.runs.list(thread)[0]["status"], client.threads.get(thread)["status"]) == ("error", "error")
    with pytest.raises(RemoteException, match="no good"):
        RemoteGraph("greeter", sync_client=client).invoke(said("explode"))


def test_remote_graph_converses_resumes_and_forks(world, client, agent):
    remote, config = RemoteGraph(agent, sync_client=client), {"configurable": {"thread_id": "chosen"}}
    asks, answer, result = ASKS[agent]
    assert remote.invoke(said(world.model.script(asks, "Done.")), config)["__interrupt__"]
    assert remote.get_state(config).interrupts[0].value
    values = remote.invoke(Command(resume=answer), config)
    assert contents(values)[2:] == [result, "Done."]
    finished = remote.get_state(config)

    resent = {"messages": [*values["messages"], *said("more")["messages"]]}
    chunks = [chunk for chunk, _ in remote.stream(resent, config, stream_mode="messages")]
    assert "".join(chunk["content"] for chunk in chunks) == DEFAULT_REPLY
    assert contents(remote.get_state(config).values)[4:] == ["more", DEFAULT_REPLY]

    forked = remote.invoke(said("other"), config, checkpoint=finished.config["configurable"])
    assert contents(forked)[4:] == ["other", DEFAULT_REPLY]
    assert next(remote.get_state_history(config)).values == forked


def test_remote_graph_is_cancelled_and_rejoined_by_its_runs_id(world, client, thread, agent):
    gate, runs = Gate(), []
    text, config = world.model.script(hold(gate, say("one ", "two"), after=1)), {"configurable": {"thread_id": thread}}
    stream = RemoteGraph(agent, sync_client=client).stream(
        said(text), config, stream_mode="messages", on_run_created=runs.append
    )
    while not next(stream)[0]["content"]:
        pass
    client.runs.cancel(thread, runs[0]["run_id"], wait=True)
    assert not any(chunk["content"] for chunk, _ in stream)
    assert list(streamed_text(client.runs.join_stream(thread, runs[0]["run_id"])).values()) == ["one "]


def test_one_requests_read_of_its_history_holds_up_no_other(world, client, monkeypatch):
    together, read = Barrier(2, timeout=20), Transcripts.messages

    def read_together(transcripts, number):
        together.wait()
        return read(transcripts, number)

    def ask(thread):
        return contents(client.runs.wait(thread, "assistant", input=said(world.model.script("Done."))))[-1]

    threads = [client.threads.create()["thread_id"] for _ in range(2)]
    monkeypatch.setattr(Transcripts, "messages", read_together)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(ask, threads)) == ["Done."] * 2
