import pytest
from websockets.exceptions import InvalidStatus

from tests.support.model_server import Gate, hold, say
from tests.support.world import assemble, eventually

TEXT = "The quick brown fox jumps over the lazy dog. " * 20


def test_subscribers_before_during_and_after_a_run_assemble_the_stored_text(world, user):
    opening = user.start("hello")
    opening.finish()
    gate = Gate()
    with user.socket() as early, user.socket() as midway, user.socket() as late:
        early.send("subscribe", conversationId=opening.conversation_id)
        early.send("ping")
        assert early.receive() == {"pong": True}
        world.stack.idle()
        turn = opening.next(world.model.script(hold(gate, say(TEXT, chunks=100), after=50)))
        turn.until("on_message_delta")
        midway.send("subscribe", runId=turn.run_id)
        replayed = midway.receive()["frames"]
        gate.open()
        heard = [early.frames(), replayed + midway.frames(after=len(replayed))]
        late.send("subscribe", runId=turn.run_id)
        heard.append(late.frames())
        late.send("subscribe", runId=turn.run_id, after=3)
        assert late.frames(after=3) == turn.frames()[3:]
    assert heard == [turn.frames()] * 3
    assert assemble(heard[0]) == turn.messages()[-1]["text"] == TEXT


def test_a_ticket_works_once_and_for_a_minute(world, user):
    used, stale = (user.ok("POST", "/api/ws-tickets")["ticket"] for _ in range(2))
    with user.connect(used), pytest.raises(InvalidStatus):
        user.connect(used)
    world.clock.advance(61)
    for ticket in (stale, "made-up", ""):
        with pytest.raises(InvalidStatus):
            user.connect(ticket)


def test_a_socket_hears_nothing_of_other_users_and_names_bad_messages(world, user):
    turn = user.start("mine")
    with world.user().socket() as socket:
        for target in ({"runId": turn.run_id}, {"conversationId": turn.conversation_id}):
            socket.send("subscribe", **target)
            assert socket.receive()["error"]["code"].endswith("NOT_FOUND")
        for bad in ("{", '{"action": "dance"}', '{"action": "subscribe"}'):
            socket.connection.send(bad)
            assert socket.receive()["error"]["code"] == "INVALID_REQUEST"


@pytest.mark.parametrize(("cancel", "status"), [(True, "aborted"), (False, "complete")])
def test_a_disconnect_aborts_the_run_only_where_asked(world, user, cancel, status):
    gate = Gate()
    turn = user.start(world.model.script(hold(gate)))
    with user.socket() as socket:
        socket.send("subscribe", runId=turn.run_id, cancelOnDisconnect=cancel)
        socket.receive()
    if not cancel:
        gate.open()
    eventually(lambda: turn.run()["status"] == status)
