"""Finding every account of a tenant. An account's keys are made from a hash, which does not say whose it is."""

from collections.abc import Iterable, Iterator

from turnlane.store.kinds.accounts import Profile
from turnlane.store.kinds.actors import Actor
from turnlane.store.kinds.billing import Bill
from turnlane.store.kinds.deliveries import REFUSALS, Delivery, Refusal
from turnlane.store.kinds.runs import Run
from turnlane.store.pages import SHARDS
from turnlane.store.rows import Key
from turnlane.store.table import BATCH, LAST, Table


def owners_with_profiles(table: Table, tenant: str) -> Iterator[str]:
    """Everyone who has had a credential. It reads only an index."""
    return (key.pk.partition("#")[2] for key in _keys_in(table, Profile.listed_in(tenant)))


def owners_with_work(table: Table, tenant: str, cursor: str) -> tuple[set[str], str | None]:
    """Those who have a run, a bill, an actor or an event in one page of a whole index, and the next page's cursor.

    This finds the user of a webhook or a queue, who has no profile and may have left the config long ago.
    """
    entries, following = table.scan("listing", cursor)
    samples = {sample: key for group, key in entries if (sample := _sampled_as(group, key))}
    refused = () if following else _keys_in(table, REFUSALS)
    rows = table.readable_at([*samples.values(), *refused])
    users = (row.principal for row in rows if isinstance(row, Run | Bill | Actor | Delivery | Refusal))
    return {user.owner for user in users if user and user.tenant == tenant}, following


def _sampled_as(group: str, key: Key) -> str | None:
    """Entries that share this are one user's, so only one of their rows is read. None for an entry of no use."""
    if group.startswith(("runs#", "bindings#")):
        return group
    if key.pk.startswith("ledger#"):
        return key.pk.rpartition("#")[0]
    return key.pk if group.startswith("deliveries#") else None


def _keys_in(table: Table, name: str) -> Iterable[Key]:
    groups = (f"{name}#{shard}" for shard in range(SHARDS))
    return (key for group in groups for _, key in table.positions("attention", group, "", LAST, BATCH))
