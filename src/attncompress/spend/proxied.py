"""What the proxy's store adds to the logs: which sessions it compressed, and which tools it sent in vain."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from attncompress.logs.extras import Name
from attncompress.settings import Settings
from attncompress.spend.totals import SpendTotals
from attncompress.stats.names import without_namespace
from attncompress.stats.summary import Names, Summary, session_of
from attncompress.store import open_store
from attncompress.store.base import Tally
from attncompress.store.sqlite import SqliteStore


def read_tallies(settings: Settings) -> list[Tally]:
    """Every tally in the user's store. A store that does not exist yet is not created."""
    with closing(open_store(settings)) as store:
        if isinstance(store, SqliteStore) and not Path(store.location).exists():
            return []
        return store.tallies(None)


def add_store_counts(totals: SpendTotals, tallies: Sequence[Tally]) -> None:
    """Add what the store knows of the sessions that the logs hold. It keeps sessions' ids for a week."""
    sessions = totals.sessions
    for key in Summary(tallies, shadow=False).sessions.keys() & sessions.keys():
        sessions[key].is_compressed = True

    everywhere = Names()
    by_client: dict[str, Names] = defaultdict(Names)
    for tally in tallies:
        everywhere.add(tally)
        session = sessions.get(session_of(tally))
        if session and tally.day in totals.by["day"]:
            by_client[session.client].add(tally)

    called = set(map(without_namespace, everywhere.by_kind["called"]))
    for client, names in by_client.items():
        sums = totals.clients[client]
        for tool, usd in names.by_kind["defined"].items():
            called_as = without_namespace(tool)
            if called_as in called or Name("tool", called_as) in sums.used:
                sums.used.add(Name("tool", tool))
            else:
                # Logs go further back than the store does, so a figure of theirs stands.
                sums.usd_by_extra.setdefault(Name("tool", tool), usd)
