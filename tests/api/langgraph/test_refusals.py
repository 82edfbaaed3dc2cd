"""Bad input that only the graph can judge. It is refused, and the thread stays as it was."""

import pytest
from langgraph_sdk.errors import BadRequestError

from tests.support.langgraph_clients import contents, said
from tests.support.model_server import call

BAD_MESSAGES = {"messages": [{"role": "nobody", "content": "x"}]}


def standing(client, thread):
    return client.threads.get(thread)["status"], client.threads.get_state(thread)


def test_a_refused_update_or_command_leaves_the_thread_at_its_interrupt(world, client, thread):
    client.runs.wait(thread, "chatbot", input=said(world.model.script(call("human_assistance", query="?"), "Done.")))
    before, earlier = standing(client, thread), client.threads.get_history(thread)[1]["checkpoint"]
    assert before[0] == "interrupted"
    for update in ({"as_node": "nowhere"}, {"as_node": "tools"}, {"checkpoint": earlier}):
        with pytest.raises(BadRequestError, match=r"nowhere|nobody"):
            client.threads.update_state(thread, BAD_MESSAGES, **update)
        assert standing(client, thread) == before
    for command in ({"goto": "nowhere"}, {"update": BAD_MESSAGES}):
        with pytest.raises(Exception, match=r"invalid_graph_input.*(nowhere|nobody)"):
            client.runs.wait(thread, "chatbot", command=command | {"resume": {"data": "Refused"}})
        assert standing(client, thread) == before and client.runs.list(thread)[0]["status"] == "error"
    assert client.runs.wait(thread, "chatbot")["__interrupt__"]
    assert contents(client.runs.wait(thread, "chatbot", command={"resume": {"data": "Yes"}}))[2:] == ["Yes", "Done."]


def test_a_refused_update_leaves_an_idle_thread_as_it_was_and_a_good_one_forks(client, thread):
    client.runs.wait(thread, "greeter", input=said("hi"))
    before, earlier = standing(client, thread), client.threads.get_history(thread)[1]["checkpoint"]
    with pytest.raises(BadRequestError, match="TypeError"):
        client.threads.update_state(thread, {"notes": 5})
    assert standing(client, thread) == before
    assert client.runs.wait(thread, "greeter", input=said("again"))["notes"][0] == "inner"
    client.threads.update_state(thread, {"notes": ["mine"]}, checkpoint=earlier)
    state = client.threads.get_state(thread)
    assert (state["values"]["notes"], state["next"]) == (["inner", "mine"], ["greet"])


def test_a_message_id_that_is_not_text_is_refused_even_if_it_is_spelt_like_a_saved_one(world, client, thread):
    first = {"role": "user", "content": world.model.script("Hello."), "id": "1"}
    client.runs.wait(thread, "assistant", input={"messages": [first]})
    with pytest.raises(BadRequestError, match="valid string"):
        client.runs.create(thread, "assistant", input={"messages": [first | {"id": 1}, "More."]})
