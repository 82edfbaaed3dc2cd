"""What LangGraph's server API writes: threads, their runs and resumes, rollbacks, copies, assistants and crons."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor, wait

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from tests.faults.play import scenario
from tests.support import user_graphs
from tests.support.langgraph_clients import API, contents, said
from tests.support.model_server import call

SLOW_SECONDS = 3

asking = StateGraph(user_graphs.Tally).add_node("ask", lambda state: {"total": interrupt("How many more?")})
asking.add_edge(START, "ask")


def post(play, path, body=None):
    return play.user.ok("POST", API + path, body, headers={"Idempotency-Key": secrets.token_hex(8)})


def new_thread(play):
    post(play, "/threads", {"thread_id": "t", "if_exists": "do_nothing", "metadata": {"topic": "x"}})


def run(play, assistant, **body):
    """It returns once that leg is over."""
    run_id = post(play, "/threads/t/runs", {"assistant_id": assistant} | body)["run_id"]
    play.until(lambda: play.user.get(f"{API}/threads/t/runs/{run_id}")["status"] not in ("pending", "running"))


def update(play, values):
    """The request waits for a worker, so time passes beside it, even if the stack never looks idle for that reason."""
    with ThreadPoolExecutor(1) as beside:
        headers = {"Idempotency-Key": secrets.token_hex(8)}
        sent = beside.submit(play.user.post, f"{API}/threads/t/state", {"values": values}, headers=headers)
        overdue = time.monotonic() + SLOW_SECONDS
        play.until(lambda: sent.done() or time.monotonic() > overdue)
        while not wait([sent], SLOW_SECONDS).done:
            play.recover()
        return sent.result()


def held(play, thread="t"):
    return contents(play.user.get(f"{API}/threads/{thread}/state")["values"])


@scenario({"agents": {"mine": user_graphs.agent("tutorial")}})
def thread_with_a_saved_assistant_and_a_resume(play):
    user_graphs.serve(play.world)
    new_thread(play)
    post(play, "/assistants", {"graph_id": "mine", "assistant_id": "saved", "if_exists": "do_nothing"})
    play.user.ok("PATCH", f"{API}/assistants/saved", {"name": "Second"})
    run(play, "saved", input=said(play.world.model.script(call("human_assistance", query="Sure?"), "Done.")))
    run(play, "saved", command={"resume": {"data": "Yes"}})
    play.expect(runs=1)

    @play.finally_
    def each_write_counts_once():
        assert held(play)[1:] == ["", "Yes", "Done."]
        assert len(play.user.get(f"{API}/threads/t/runs")) == play.user.get(f"{API}/assistants/saved")["version"] == 2
        assert post(play, "/threads/count", {"metadata": {"topic": "x", "assistant_id": "saved"}}) == 1


@scenario()
def thread_rolled_back_and_copied(play):
    new_thread(play)
    run(play, "assistant", input=said(play.world.model.script(call("refund", query="x"))))
    text = play.world.model.script("Instead.")
    run(play, "assistant", input=said(text), multitask_strategy="rollback")
    copy = post(play, "/threads/t/copy")["thread_id"]
    play.expect(runs=2)

    @play.finally_
    def only_the_second_turn_is_kept():
        assert held(play) == held(play, copy) == [text, "Instead."]


@scenario({"permissions": {"create_schedules": ["user"]}})
def thread_with_a_cron(play):
    # Noon, so that however much time recovery takes, midnight comes once.
    play.world.clock.advance((129_600 - play.world.clock.now() / 1000 % 86_400) % 86_400)
    new_thread(play)
    text = play.world.model.script("Done.")
    cron = post(
        play, "/threads/t/runs/crons", {"assistant_id": "assistant", "schedule": "0 0 * * *", "input": said(text)}
    )
    play.pass_time(43_300)
    play.expect(runs=1)

    @play.finally_
    def it_ticked_once():
        assert held(play) == [text, "Done."]
        play.user.ok("DELETE", f"{API}/runs/crons/{cron['cron_id']}")


@scenario({"permissions": {"create_schedules": ["user"]}})
def cron_changed_and_deleted(play):
    play.world.clock.advance((129_600 - play.world.clock.now() / 1000 % 86_400) % 86_400)
    new_thread(play)
    body = {"assistant_id": "assistant", "schedule": "0 1 * * *", "input": said(play.world.model.script("Never."))}
    path = f"{API}/runs/crons/{post(play, '/threads/t/runs/crons', body)['cron_id']}"
    play.user.ok("PATCH", path, {"schedule": "0 0 * * *"})
    # A retry whose first try was taken finds nothing.
    assert play.user.request("DELETE", path).status_code in (204, 404)
    play.pass_time(50_000)
    play.expect(runs=0)

    @play.finally_
    def it_is_gone_and_never_ticked():
        assert post(play, "/runs/crons/count", {}) == 0 and play.user.get(f"{API}/threads/t/runs") == []


@scenario({"agents": {"mine": {"graph": f"{__name__}:asking"}}})
def paused_thread_with_a_refused_update_and_a_good_one(play):
    new_thread(play)
    run(play, "mine", input={"total": 1})
    for total, status in (("many", 400), (2, 200)):
        assert update(play, {"total": total}).status_code == status
    run(play, "mine", command={"resume": 4})
    play.expect(runs=1)

    @play.finally_
    def only_the_good_one_counts():
        assert play.user.get(f"{API}/threads/t/state")["values"]["total"] == 7
