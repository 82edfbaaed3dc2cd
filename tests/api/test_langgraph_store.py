"""The Store's routes, through LangGraph's own client."""

import random
from functools import partial

import httpx
import pytest
from langgraph.store.memory import InMemoryStore
from langgraph_sdk import get_sync_client

from tests.support.storage import traces
from tests.support.world import World
from turnlane.store.kinds.items import StoreItem

WORDS = ("cat", "dog", "tax")
SETTINGS = {"store": {"index": {"embed": "embedding:embed", "dims": 3, "fields": ["text"]}, "ttl": {"default_ttl": 60}}}
EMBEDDING = f"""
async def embed(texts):
    if "boom" in texts:
        raise ValueError("no key like https://model.example/?key=hunter2hunter2")
    return [[text.count(word) for word in {WORDS}] for text in texts]
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    (folder / "embedding.py").write_text(EMBEDDING)
    with World(folder, SETTINGS) as own:
        yield own


def store_of(user):
    return get_sync_client(url=f"{user.world.stack.base_url}/api/langgraph", api_key=user.key).store


@pytest.fixture
def store(user):
    return store_of(user)


def names(found):
    return [item["key"] for item in found["items"]]


def test_an_item_is_kept_replaced_and_deleted(world, store):
    store.put_item(["notes", "ada"], "a/b.c #1", {"n": 1}, index=False)
    first = store.get_item(["notes", "ada"], "a/b.c #1")
    world.clock.advance(1)
    store.put_item(["notes", "ada"], "a/b.c #1", {"n": 2}, index=False)
    second = store.get_item(["notes", "ada"], "a/b.c #1")
    assert (second["namespace"], second["key"], second["value"]) == (["notes", "ada"], "a/b.c #1", {"n": 2})
    assert second["created_at"] == first["created_at"] < second["updated_at"]
    store.delete_item(["notes", "ada"], "a/b.c #1")
    assert store.get_item(["notes", "ada"], "a/b.c #1") is None
    assert store.list_namespaces()["namespaces"] == []


def test_nobody_else_sees_or_changes_an_item(world):
    ada = world.user("ada", tenant="one")
    store_of(ada).put_item(["notes"], "k", {"n": 1}, index=False)
    for other in map(store_of, (world.user("bob", tenant="one"), world.user("ada", tenant="two"), world.admin)):
        other.delete_item(["notes"], "k")
        assert (other.get_item(["notes"], "k"), names(other.search_items([]))) == (None, [])
    assert store_of(ada).get_item(["notes"], "k")["value"] == {"n": 1}


def test_searches_and_listings_agree_with_langgraphs_own_store(store):
    pick, theirs = random.Random(7), InMemoryStore()

    def labels(least, choices=("a", "ab", "b")):
        return tuple(pick.choices(choices, k=pick.randint(least, 3)))

    for number in range(25):
        namespace, value = labels(1), {"n": pick.randint(0, 4), "in": {"tag": pick.choice("xy")}, "l": [number % 2]}
        store.put_item(namespace, str(number), value, index=False)
        theirs.put(namespace, str(number), value)
    filters = [None, {"n": 2}, {"n": {"$gte": 1, "$lt": 4}}, {"n": {"$ne": 0}, "in": {"tag": "x"}}, {"l": [1]}]
    for _ in range(25):
        prefix, where = labels(0)[:2], pick.choice(filters)
        expected = {item.key for item in theirs.search(prefix, filter=where, limit=100)}
        assert set(names(store.search_items(prefix, filter=where, limit=100))) == expected
        asked = {"prefix": labels(0, "ab*")[:2], "suffix": labels(0, "ab*")[:1], "max_depth": pick.choice([None, 1, 2])}
        asked |= {"limit": 4, "offset": pick.randint(0, 2)}
        assert store.list_namespaces(**asked)["namespaces"] == list(map(list, theirs.list_namespaces(**asked)))


def test_a_query_ranks_by_meaning_and_a_plain_search_by_time(world, store):
    for key, text in {"pets": "cat dog", "cats": "cat cat", "money": "tax"}.items():
        world.clock.advance(1)
        store.put_item(["n"], key, {"text": text})
    world.clock.advance(1)
    store.put_item(["n"], "plain", {"text": "cat"}, index=False)
    found = store.search_items(["n"], query="a cat")
    assert names(found) == ["cats", "pets", "money", "plain"]
    assert [item["score"] for item in found["items"]] == [pytest.approx(1), pytest.approx(0.5**0.5), 0, None]
    assert names(store.search_items(["n"], limit=2, offset=1)) == ["money", "cats"]


def test_a_failed_embedding_says_why_and_stores_nothing(user, store):
    refused = user.request(
        "PUT", "/api/langgraph/store/items", {"namespace": ["n"], "key": "k", "value": {"text": "boom"}}
    )
    assert refused.json()["code"] == "EMBEDDING_FAILED" and "ValueError" in refused.text
    assert "hunter2" not in refused.text and store.get_item(["n"], "k") is None


def test_an_embedding_that_finds_no_worker_free_may_be_tried_again(world, user, monkeypatch):
    monkeypatch.setattr(world.stack.functions, "concurrency", 1)
    refused = user.request(
        "PUT", "/api/langgraph/store/items", {"namespace": ["n"], "key": "k", "value": {"text": "cat"}}
    )
    assert (refused.json()["code"], refused.headers["Retry-After"]) == ("SERVER_BUSY", "1")


def test_an_item_expires_unless_it_is_read(world, store):
    for key in ("read", "unread"):
        store.put_item(["n"], key, {"content": f"lasts-{key}"}, index=False)
    world.clock.advance(59 * 60)
    assert store.get_item(["n"], "read") and store.get_item(["n"], "unread", refresh_ttl=False)
    world.clock.advance(2 * 60)
    assert names(store.search_items(["n"], refresh_ttl=False)) == ["read"]
    world.pass_time(1)
    assert not traces(world, "lasts-unread") and traces(world, "lasts-read")


def test_no_copy_of_a_large_value_outlives_its_replacement_or_its_account(world, user, store):
    noise = random.Random(1).randbytes(100_000).hex()
    for version in ("first", "second"):
        store.put_item(["n"], "big", {"version": f"the-{version}-copy", "noise": noise}, index=False)
    world.pass_time(61)
    assert not traces(world, "the-first-copy") and traces(world, "the-second-copy")
    user.ok("DELETE", "/api/user")
    world.pass_time(61)
    assert not traces(world, "the-second-copy")


@pytest.mark.parametrize(
    ("item", "status", "cause"),
    [
        ({"namespace": []}, 400, "at least one label"),
        ({"namespace": ["a.b"]}, 400, "dot"),
        ({"key": "é" * 500}, 400, "1,000 bytes"),
        ({"ttl": 0}, 400, "`ttl`"),
        ({"value": {"text": "x" * 2**20}}, 413, "1,048,576"),
        ({"indexes": False}, 400, "index"),
    ],
)
def test_a_bad_item_is_refused_with_its_cause(user, item, status, cause):
    refused = user.request("PUT", "/api/langgraph/store/items", {"namespace": ["n"], "key": "k", "value": {}} | item)
    assert (refused.status_code, cause in refused.text) == (status, True), refused.text


def test_an_unknown_operator_is_refused_though_nothing_is_stored(store):
    with pytest.raises(httpx.HTTPStatusError, match=r"\$in"):
        store.search_items(["n"], filter={"n": {"$in": [1]}})


@pytest.mark.parametrize("seed", range(4))
def test_listing_namespaces_skips_none_and_does_not_read_a_large_one_through(world, seed, monkeypatch):
    pick, table, pk = random.Random(seed), world.stack.runtime.table, f"namespaces#{seed}"
    labels, never = ["a", "a b", "a/", "/", "-", "é"], world.clock.now() + 10**12
    new = partial(StoreItem, pk=pk, value={}, created_at=0, updated_at=0)
    items = [
        new(namespace=pick.choices(labels, k=pick.randint(1, 2)), name=f"..{n}", expires_at=pick.choice([None, never]))
        for n in range(60)
    ]
    table.commit(*items)
    table.commit(*(new(namespace=["large"], name=str(n)) for n in range(100)))
    for prefix in [(), *zip(labels)]:
        live = {tuple(item.namespace) for item in items if item.expires_at is None} | {("large",)}
        assert StoreItem.namespaces(table, pk, prefix, never) == {
            each for each in live if each[: len(prefix)] == prefix
        }

    pages, stored = [], table.stored
    monkeypatch.setattr(table, "stored", lambda *at, **page: pages.append(page["page_size"]) or stored(*at, **page))
    assert StoreItem.namespaces(table, pk, ["large"], never) == {("large",)} and sum(pages) == 4
