import re

from playwright.sync_api import expect

from tests.support.callbacks import CHECK, Job
from tests.support.deployments import deploy
from tests.support.model_server import call

PLACES = [
    "approvals",
    "runs",
    "usage",
    "agents",
    "keys",
    "export",
    "tenants",
    "audit",
    "mailboxes/deliveries",
    "mailboxes/send",
    "chat",
]


def test_the_printed_address_signs_in_and_leaves_no_key_behind(tab):
    tab.open(admin=True)
    assert tab.page.url == tab.address
    assert [url for url in tab.requests if "/api/" not in url] == [tab.address]
    assert tab.page.evaluate("localStorage.length") == 0

    tab.press("Sign out")
    expect(tab.page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert tab.page.evaluate("sessionStorage.length") == 0


def test_the_form_refuses_a_wrong_key_and_a_users_key_opens_no_admin_list(tab):
    tab.go("mailboxes/dead-letters")
    key = tab.page.get_by_label("API key or token")
    key.fill("sk-wrong")
    key.press("Enter")
    expect(tab.page.get_by_role("alert")).not_to_be_empty()
    key.fill(f" {tab.user.key} ")
    key.press("Enter")
    expect(tab.page.get_by_text("This list needs an admin key")).to_be_visible()
    tab.forgive("401")  # Only now, since the form shows the first refusal before the others have come.


def test_it_works_under_a_stage_prefix(world, tab):
    base = world.stack.base_url

    def without_the_stage(route):
        assert route.request.url.startswith(f"{base}/v/")
        route.continue_(url=route.request.url.replace("/v/", "/", 1))

    tab.page.route(f"{base}/**", without_the_stage)
    tab.address = f"{base}/v/console/"
    tab.open()
    tab.say("Hello.")
    tab.finished("Hello")


def test_the_theme_switches_is_remembered_and_follows_the_config(tab):
    body, send = tab.page.locator("body"), tab.page.get_by_role("button", name="Send")
    tab.open()
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(send).to_have_css("background-color", "rgb(0, 100, 80)")

    tab.page.get_by_label("Dark theme").check()
    tab.page.reload()
    expect(body).to_have_css("background-color", "rgb(19, 20, 24)")
    expect(send).to_have_css("background-color", "rgb(102, 90, 236)")

    tab.page.get_by_label("System theme").check()
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    tab.page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", "rgb(19, 20, 24)")


def test_a_supervisor_approves_from_the_inbox_by_keyboard(world, tab):
    key = world.tools.script()
    turn = tab.user.start(world.model.script(call("payout", query=key), "Paid."))
    turn.paused()
    tab.open(f"chat/{turn.conversation_id}")
    expect(tab.page.locator(".pause")).to_contain_text("Someone else with the role supervisor")

    tab.press("Sign out")
    expect(tab.page.get_by_role("heading", name="Sign in")).to_be_visible()
    tab.user = world.user(role="supervisor")
    tab.open("approvals")
    approve = tab.page.get_by_role("button", name="Approve")
    expect(approve).to_be_visible()
    expect(tab.page.locator(".request")).to_have_text(turn.frames()[0]["message"]["text"])
    for _ in range(4):
        tab.page.keyboard.press("Tab")
    expect(approve).to_be_focused()
    tab.page.keyboard.press("Enter")

    expect(tab.page.get_by_text("Nothing waits for you")).to_be_visible()
    assert turn.finish()["responseMessage"]["text"] == "Paid."
    assert len(world.tools.calls(key)) == 1


def test_a_run_that_waits_for_a_callback_offers_nothing_to_answer(world, tab):
    deploy(world, {"tools": {"lookup": CHECK}})
    try:
        job = Job(world, tool="lookup")
        turn = tab.user.start(world.model.script(job.call, "All clear."))
        turn.paused()
    finally:
        deploy(world)
    tab.open(f"chat/{turn.conversation_id}")
    card = tab.page.get_by_role("region", name="Waiting for another system")
    expect(card).to_contain_text("lookup")
    expect(card.get_by_role("button")).to_have_count(0)
    job.post(result="ok")
    expect(tab.page.get_by_text("All clear.")).to_be_visible()
    expect(card).to_have_count(0)


def test_a_run_has_a_timeline_and_is_counted_in_usage(world, tab):
    turn = tab.user.start(world.model.script(call("refund", query="x"), "Done."))
    action = turn.paused()
    tab.open(f"runs?userId={tab.user.name}", admin=True)
    tab.rows.get_by_role("link").click()
    expect(tab.page.locator(".stats")).to_contain_text("paused")
    turn.decide(action, "approve")

    spans = tab.page.locator(".timeline li")
    kinds = ["Queued", "Admission", "Attempt 1", "$", "Paused", "Attempt 2", "refund", "$", "Settlement"]
    expect(spans).to_contain_text(kinds)
    starts = [bar.bounding_box()["x"] for bar in spans.locator("i").all()]
    assert starts == sorted(starts) and starts[0] < starts[-1]

    turn.finish()
    world.stack.idle()
    tab.go("usage")
    tab.page.get_by_label("By user").check()
    expect(tab.rows.filter(has_text=tab.user.name).locator("[data-label=Calls]")).to_have_text("2")
    day, totals = tab.page.locator("table").last.locator("tbody tr").first, world.admin.get("/api/admin/usage")["usage"]
    calls = sum(row["calls"] for row in totals if row["date"] == max(row["date"] for row in totals))
    expect(day.locator("[data-label=Calls]")).to_have_text(f"{calls:,}")


def test_a_key_is_made_rotated_and_revoked(world, tab):
    def status(secret):
        return world.http.get("/api/user", headers={"Authorization": f"Bearer {secret}"}).status_code

    def revealed():
        secret = tab.page.locator(".secret code").inner_text()
        tab.page.keyboard.press("Escape")
        return secret

    tab.open("keys", admin=True)
    tab.press("New key")
    tab.page.get_by_label("Name").fill("billing")
    tab.press("Make the key")
    first, row = revealed(), tab.rows.filter(has_text="billing")
    assert status(first) == 200

    tab.press("Rotate", row)
    tab.dialog.get_by_role("combobox").select_option("0")
    tab.press("Rotate", tab.dialog)
    second = revealed()
    assert (status(first), status(second)) == (401, 200)

    tab.press("Revoke", row)
    tab.press("Revoke", tab.dialog)
    expect(row).to_have_count(0)
    assert status(second) == 401


def test_an_agents_card_starts_a_chat_with_it(tab):
    tab.open("agents")
    tab.page.get_by_label("Chat with researcher").click()
    tab.say("Hello.")
    expect(tab.finished("Hello").locator("header")).to_have_text("researcher")


def test_a_page_that_fails_to_load_says_so_and_can_be_tried_again(tab):
    tab.open()
    tab.page.route("**/api/runs*", lambda route: route.abort(), times=1)
    tab.go("runs")
    expect(tab.page.get_by_role("alert")).to_contain_text("Check that it is running")
    tab.forgive("ERR_FAILED")
    tab.press("Try again")
    expect(tab.page.get_by_text("No runs yet")).to_be_visible()


def test_every_page_fits_a_phone(world, tab):
    turn = tab.user.start("x" * 300 + world.model.script(call("refund", query="y" * 300)))
    turn.paused()
    tab.page.set_viewport_size({"width": 360, "height": 700})
    tab.open(admin=True)
    tab.press("Menu")
    tab.page.get_by_role("link", name="Runs").click()
    expect(tab.page.locator(".sidebar")).to_be_hidden()
    expect(tab.page).to_have_url(re.compile("#/runs$"))

    for place in [*PLACES, f"runs/{turn.run_id}", f"chat/{turn.conversation_id}"]:
        tab.go(place)
        tab.page.reload()
        expect(tab.page.locator("main h1")).to_be_visible()
        expect(tab.page.locator("main .loading")).to_have_count(0)
        widths = "[...document.querySelectorAll('html, main, .scroller')].map((each) => each.scrollWidth)"
        assert max(tab.page.evaluate(widths)) <= 360, place


def test_the_approvals_page_shows_more_and_offers_only_what_can_be_decided(world, tab, monkeypatch):
    for module in ("turnlane.api.chat.approvals", "turnlane.api.http.pages"):
        monkeypatch.setattr(f"{module}.PAGE_BYTES", 3_000)
    for length in (2_000, 5_000):
        tab.user.start(world.model.script(call("refund", query="q" * length), "Done.")).paused()
    tab.open("approvals")
    expect(tab.page.locator(".pause")).to_have_count(1)
    tab.press("Show more")

    large = tab.page.locator(".pause").nth(1)
    expect(large).to_contain_text("too large to show")
    expect(large.get_by_role("button")).to_have_text(["Reject"])
    large.get_by_role("button").click()
    expect(tab.page.locator(".pause")).to_have_count(1)
