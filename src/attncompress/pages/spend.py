"""`spend`'s page, and the wording that it shares with the terminal's view."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from attncompress.display.words import dollars, plural
from attncompress.logs import opencode
from attncompress.spend.report import PARTS, Report
from attncompress.spend.totals import UNKNOWN
from attncompress.stats import causes

QUOTA = "On a subscription you do not pay these dollars: they stand for quota."
NO_PRICE = "no listed price"
CAUSES = causes.CAUSES | {
    "other": "The tools or the system prompt changed, or the provider lost the entry. Logs do not say which.",
}
MOST_ROWS = 100
CHART_DAYS = 366


class Row(NamedTuple):
    """One line of a ranking."""

    name: str
    usd: float
    remark: str = ""


def spend_page(report: Report) -> str:
    """The report as one HTML page that loads nothing."""
    from attncompress.display.render import render  # The terminal's view needs no templates.

    return render(
        "attncompress.pages",
        "spend.html",
        report=report,
        lists={kind: rows(report, kind) for kind in ("part", "tool", "miss", "day", "project", "model")},
        days=_every_day(report),
        most=MOST_ROWS,
        scope=scope(report),
        quota=QUOTA,
        warnings=warnings(report),
        remarks=[*remarks_on_compression(report), remark_on_advice(report)],
        title_of=title_of,
        item_rows=item_rows,
        session_title=session_title,
        session_summary=session_summary,
        run_page_command=run_page_command,
    )


def rows(report: Report, kind: str) -> list[Row]:
    """The ranking by `part`, `tool`, `miss`, `project` or `model`, the dearest first, or by `day`, the latest first."""
    match kind:
        case "part":
            ranked = sorted(report["parts"].items(), key=lambda pair: -pair[1])
            return [Row(PARTS[part].title, usd, PARTS[part].holds) for part, usd in ranked if usd > 0]
        case "tool":
            return [Row(name, usd) for name, usd in report["tool_output"].items()]
        case "miss":
            return [Row(cause, usd, CAUSES[cause]) for cause, usd in report["cache_misses"].items()]
        case "day":
            days = _rows_of_sums(report["days"])
            return sorted(days, key=lambda row: (row.name != UNKNOWN, row.name), reverse=True)
        case "project":
            return _with_short_names(_rows_of_sums(report["projects"]))
        case _:
            return [_with_price_remark(row, report) for row in _rows_of_sums(report["models"])]


def _rows_of_sums(sums: Mapping[str, Any]) -> list[Row]:
    return [Row(name, one["usd"], plural(one["requests"], "request")) for name, one in sums.items()]


def _with_short_names(projects: list[Row]) -> list[Row]:
    """A project goes by its folder's name, unless another has the same."""
    alike = Counter(last_name(row.name) for row in projects)
    return [row._replace(name=last_name(row.name)) if alike[last_name(row.name)] == 1 else row for row in projects]


def _with_price_remark(model: Row, report: Report) -> Row:
    if model.name in report["unpriced_models"]:
        return model._replace(remark=f"{model.remark}, {NO_PRICE}")
    return model


def scope(report: Report) -> str:
    """How many sessions were counted, and over which days."""
    words = [plural(len(report["sessions"]), "session")]
    days = [day for day in report["days"] if day != UNKNOWN]
    if len(days) == 1:
        words.append(days[0])
    elif days:
        words.append(f"{days[0]} to {days[-1]}")
    if days and UNKNOWN in report["days"]:
        words.append("some undated")
    return ", ".join(words)


def warnings(report: Report) -> list[str]:
    """What the dollars leave out."""
    found = []
    models = report["unpriced_models"]
    if models:
        requests = plural(sum(report["models"][model]["requests"] for model in models), "request")
        found.append(f"Not in the dollars: {requests} with {NO_PRICE}, to {', '.join(models)}.")
    uncounted = report["conversations_without_usage"]
    if uncounted:
        found.append(f"Not counted: {plural(uncounted, 'conversation')} with no recorded usage.")
    return found


def title_of(tip: Mapping[str, Any], report: Report) -> str:
    """A tip's action, with its client if the logs are of several."""
    if tip["client"] and len(report["clients"]) > 1:
        return f"{tip['action']} ({tip['client']})"
    return str(tip["action"])


def item_rows(tip: Mapping[str, Any]) -> list[Row]:
    """The things that a tip says to switch off."""
    return [
        Row(item["name"], item["usd"], f"last sent {item['last_sent']}" if item["last_sent"] else "")
        for item in tip["items"]
    ]


def remark_on_advice(report: Report) -> str:
    if not report["advice"]:
        return "Nothing that was tried would have saved money."
    return "These are estimates. They overlap, so they do not add up."


def remarks_on_compression(report: Report) -> list[str]:
    """Why compression is not advised, or not for every session."""
    remarks = []
    auto = report["auto"]
    if auto and auto["saved_usd"] < 0:
        remarks.append(
            f"Cutting old tool output is not advised: it would have cost {dollars(-auto['saved_usd'])} more."
        )
    elif auto and not auto["saved_usd"]:
        remarks.append("Cutting old tool output would have saved nothing.")
    compressed = sum(session["compressed"] for session in report["sessions"])
    if compressed:
        remarks.append(f"Already compressed, so not replayed: {plural(compressed, 'session')}. See attncompress stats.")
    return remarks


def session_title(session: Mapping[str, Any]) -> str:
    """When a session started and in which project or, for a log without dates, its file's name."""
    if session["started"]:
        return f"{session['started']} {last_name(session['project'])}"
    return last_name(session["file"])


def session_summary(session: Mapping[str, Any]) -> str:
    words = [session["client"], session["model"], plural(session["requests"], "request")]
    if session["subagents"]:
        words.append(plural(session["subagents"], "subagent"))
    if session["compactions"]:
        words.append(plural(session["compactions"], "compaction"))
    if session["compressed"]:
        words.append("compressed")
    return ", ".join(words)


def run_page_command(session: Mapping[str, Any]) -> str:
    """The shell command that writes a session's run page. It works from any folder."""
    file = Path(session["file"]).resolve()
    words = ["attncompress", "compress", str(file)]
    if file.suffix == opencode.SUFFIX:  # One database holds every session.
        words.append(f"--session={session['id']}")
    return f"{shlex.join(words)} --page run.html > {os.devnull}"


def last_name(path: str) -> str:
    """The last part of a path, with either kind of slash."""
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1] or path


def _every_day(report: Report) -> list[tuple[str, float]]:
    """The dollars of each day up to the latest, those with no request included."""
    dated = [date.fromisoformat(day) for day in report["days"] if day != UNKNOWN]
    if not dated:
        return []
    length = min((dated[-1] - dated[0]).days + 1, CHART_DAYS)
    days = (str(dated[-1] - timedelta(days=back)) for back in reversed(range(length)))
    return [(day, report["days"].get(day, {"usd": 0})["usd"]) for day in days]
