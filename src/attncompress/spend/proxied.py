"""What the proxy's store adds to the logs: which sessions it compressed, and which tools it sent in vain."""

from collections import defaultdict
from collections.abc import Sequence

from attncompress.logs.extras import Name
from attncompress.spend.totals import SpendTotals
from attncompress.store.base import Tally


def add_store_counts(totals: SpendTotals, tallies: Sequence[Tally]) -> None:
    """Add what the store knows of the sessions that the logs hold. It keeps sessions' ids for a week."""
    sessions = totals.sessions
    session_of = {
        tally.conversation: sessions[key] for tally in tallies for key in _named(tally, "session") if key in sessions
    }
    usd_by_tool: dict[tuple[str, str], float] = defaultdict(float)
    for tally in tallies:
        session = session_of.get(tally.conversation)
        if session is None:
            continue
        if tally.counts.get("requests", 0) > tally.counts.get("shadow_requests", 0):
            session.is_compressed = True
        if tally.day in totals.by["day"]:
            for tool, usd in _named(tally, "defined").items():
                usd_by_tool[session.client, tool] += usd

    called = {_without_namespace(tool) for tally in tallies for tool in _named(tally, "called")}
    for (client, tool), usd in usd_by_tool.items():
        sums = totals.clients[client]
        if _without_namespace(tool) in called or Name("tool", _without_namespace(tool)) in sums.used:
            sums.used.add(Name("tool", tool))
        else:
            # Logs go further back than the store does, so a figure of theirs stands.
            sums.usd_by_extra.setdefault(Name("tool", tool), usd)


def _named(tally: Tally, kind: str) -> dict[str, float]:
    """A tally's counts whose keys are `KIND:NAME`, by name."""
    prefix = f"{kind}:"
    return {key.removeprefix(prefix): count for key, count in tally.counts.items() if key.startswith(prefix)}


def _without_namespace(tool: str) -> str:
    """Codex defines a tool as `NAMESPACE.NAME`, and calls it by its name alone."""
    return tool.rpartition(".")[2]
