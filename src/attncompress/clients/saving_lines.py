"""The two lines that tell a session's saving under `wrap`: the closing line, and Claude Code's status line.

Both read the store's tallies as `stats` does, so all three give a session the same figure.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from attncompress.clients.launch import table
from attncompress.display.words import plural
from attncompress.errors import StoreError
from attncompress.pausing import is_paused
from attncompress.stats.counts import SIGNS, Counts, sum_of
from attncompress.stats.outlook import Outlook, Run
from attncompress.stats.summary import Summary, tallies_of
from attncompress.store.base import Store

_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def closing_lines(client: str, runs: Sequence[Run], store: Store, *, has_holdout: bool = False) -> list[str]:
    """What `wrap` says once its client has ended. `runs` are those of the proxies that it started."""
    runs = [run for run in runs if run.totals["requests"]]
    if not runs:
        return [
            f"no request came through, so nothing was compressed. If {client} did call a model, "
            "a managed setting or its login chose the server; see docs/agents.md"
        ]
    # With a hold-out, one run can have both real sessions and some in shadow. Their figures are never added up.
    latest = max(runs, key=lambda run: max((outlook.at for outlook in run.outlooks.values()), default=0))
    alike = [run for run in runs if run.totals.is_shadow == latest.totals.is_shadow]
    lines = _lines_of(alike, store)
    others = sum_of(run.totals for run in runs if run.totals.is_shadow != latest.totals.is_shadow)
    if others["holdout_requests"]:
        lines.append(f"{plural(round(others['requests']), 'request')} in the hold-out's other arm: {_saving(others)}")
    if has_holdout and latest.totals.is_shadow:
        lines.append("this session was held out, so nothing was cut; `attncompress stats` compares the arms")
    elif has_holdout and not latest.totals["holdout_requests"]:
        lines.append("this session is not in the hold-out, which takes only new sessions whose client sends an id")
    if any(run.totals.has_cuts and run.outlooks for run in alike):
        lines.append(_pointer_to_show(sum_of(run.totals for run in alike)))
    return lines


def _pointer_to_show(counts: Counts) -> str:
    was = "would have been" if counts.is_shadow else "was"
    pointer = f"`attncompress show` lists what {was} cut"
    if not counts["thinking_dropped"]:
        return pointer
    return f"the model's thinking {was} dropped from {plural(round(counts['thinking_dropped']), 'turn')}; {pointer}"


def _lines_of(runs: Sequence[Run], store: Store) -> list[str]:
    """The figures of runs that are either all real or all in shadow."""
    this_run = sum_of(run.totals for run in runs)
    outlooks = _outlooks(runs)
    summary = _summary(store, shadow=this_run.is_shadow)
    sessions = sum_of(map(summary.of_session, outlooks))
    unlisted = sum_of(run.unlisted for run in runs)
    in_sessions = this_run["requests"] - unlisted["requests"]
    if not outlooks or sessions["requests"] < in_sessions:
        # The store has failed, or has no session to add to this run.
        latest = this_run
        lines = [_figures(this_run)]
    else:
        latest_id = list(outlooks)[-1]
        latest = summary.of_session(latest_id)
        lines = [_figures(latest)]
        if latest["requests"] > in_sessions:
            lines[0] += ", over the whole session with its earlier runs"
        elif len(outlooks) > 1:
            lines[0] += ", in the latest session"
        if len(outlooks) > 1 or unlisted["requests"]:
            requests = plural(round(this_run["requests"]), "request")
            lines.append(f"all {requests} of this run: {_saving(this_run)}")
    outlook = list(outlooks.values())[-1] if outlooks else Outlook()
    explanation = outlook.explanation(latest)
    if explanation:
        lines.insert(1, explanation)
    if not latest.is_shadow and any(latest[sign] for sign in SIGNS if sign != "recalls"):
        lines.append(f"signs of harm: {latest.signs}")
    return [*lines, *this_run.remarks()]


def status_line(session: Mapping[str, Any], runs: Sequence[Run], store: Store, *, shadow: bool) -> str:
    """The status line for a session, from the JSON in which Claude Code describes that session."""
    parts = []
    window = table(session, "context_window")
    # The provider counted these after our cuts. Before the first reply there are none.
    used = sum(table(window, "current_usage").get(name) or 0 for name in _INPUTS)
    if used:
        size = window.get("context_window_size")
        share = f" ({used / size:.0%})" if size else ""
        parts.append(f"context {used / 1000:,.0f}k{share}")

    session_id = str(session.get("session_id"))
    # A session that is held out is in shadow, although its proxy is not.
    shadow = next((run.totals.is_shadow for run in runs if session_id in run.outlooks), shadow)
    counts = _summary(store, shadow=shadow).of_session(session_id)
    parts.append(f"attncompress {_saving(counts)}" if counts else "attncompress: no saving yet")
    requests = _outlooks(runs).get(session_id, Outlook()).requests_to_pay_back(counts)
    if requests:
        parts.append(f"edit repaid in about {plural(requests, 'request')}")
    if is_paused():
        parts.append("paused")
    return " | ".join(parts)


def _summary(store: Store, *, shadow: bool) -> Summary:
    """The tallies of the one user that `wrap` has. Empty if the store fails."""
    try:
        return Summary(tallies_of(store, ""), shadow=shadow)
    except StoreError:
        return Summary([])


def _outlooks(runs: Sequence[Run]) -> dict[str, Outlook]:
    """The outlook of each session that the proxies have seen. The session that was used last comes last."""
    entries = [entry for run in runs for entry in run.outlooks.items()]
    entries.sort(key=lambda entry: entry[1].at)
    return dict(entries)


def _figures(counts: Counts) -> str:
    parts = [f"requests: {counts['requests']:,.0f}"]
    sent = "if cut" if counts.is_shadow else "sent"
    parts.append(f"history tokens: {counts['raw_tokens']:,.0f} raw, {counts['sent_tokens']:,.0f} {sent}")
    if not counts.is_shadow:
        parts.append(f"recalls: {counts['recalls']:,.0f}")
    parts.append(f"{_saving(counts)} of the whole bill")
    return "; ".join(parts)


def _saving(counts: Counts) -> str:
    return f"{counts.verb.lower()} about {counts.saving}"
