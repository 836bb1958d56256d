"""`spend`'s page, and the wording that it shares with the terminal's view."""

import re
from collections import Counter
from datetime import date, timedelta

from attncompress.display.words import plural
from attncompress.spend.ledger import UNKNOWN
from attncompress.spend.report import PARTS, Report
from attncompress.stats import causes

QUOTA = "On a subscription you do not pay these dollars: they stand for quota."
CAUSES = causes.CAUSES | {
    "other": "The tools or the system prompt changed, or the provider lost the entry. Logs do not say which.",
}
MOST_ROWS = 100
CHART_DAYS = 366

Row = tuple[str, float, str]
"""A name, its dollars, and a remark."""


def spend_page(report: Report) -> str:
    from attncompress.display.render import render  # The terminal's view needs no templates.

    lists = {kind: rows(report, kind) for kind in ("part", "tool", "miss", "day", "project", "model", "session")}
    words = {"scope": scope(report), "quota": QUOTA, "warnings": warnings(report), "sample": sample(report)}
    return render(
        "attncompress.pages", "spend.html", report=report, lists=lists, days=_every_day(report), most=MOST_ROWS, **words
    )


def rows(report: Report, kind: str) -> list[Row]:
    """The dearest first, but for days: the latest first."""
    match kind:
        case "part":
            ranked = sorted(report["parts"].items(), key=lambda pair: -pair[1])
            return [(PARTS[part][0], usd, PARTS[part][1]) for part, usd in ranked if usd > 0]
        case "tool":
            return [(name, usd, "") for name, usd in report["tool_output"].items()]
        case "miss":
            return [(cause, usd, CAUSES[cause]) for cause, usd in report["cache_misses"].items()]
        case "session":
            return [
                (
                    f"{s['started']} {_last(s['project'])}" if s["started"] else _last(s["file"]),
                    s["usd"],
                    f"{s['client']}, {s['model']}, {plural(s['requests'], 'request')}",
                )
                for s in report["sessions"]
            ]
    sums = report[f"{kind}s"]
    names = sorted(sums, key=lambda day: (day != UNKNOWN, day), reverse=True) if kind == "day" else list(sums)
    alike = Counter(map(_last, names))
    return [
        (
            _last(name) if kind == "project" and alike[_last(name)] == 1 else name,
            sums[name]["usd"],
            plural(sums[name]["requests"], "request")
            + ", no listed price" * (kind == "model" and name in report["unpriced_models"]),
        )
        for name in names
    ]


def scope(report: Report) -> str:
    days = [day for day in report["days"] if day != UNKNOWN]
    dates = [" to ".join(dict.fromkeys((days[0], days[-1])))] if days else []
    dates += ["some undated"] * (bool(days) and UNKNOWN in report["days"])
    return ", ".join([plural(len(report["sessions"]), "session"), *dates])


def sample(report: Report) -> str:
    auto = report["auto"]
    if not auto or auto["replayed"] == auto["conversations"]:
        return "all runs"
    return f"{auto['replayed']:,} of {auto['conversations']:,} runs"


def warnings(report: Report) -> list[str]:
    """What the dollars leave out."""
    found = []
    if models := report["unpriced_models"]:
        requests = plural(sum(report["models"][model]["requests"] for model in models), "request")
        found.append(f"Not in the dollars: {requests} with no listed price, to {', '.join(models)}.")
    if count := report["conversations_without_usage"]:
        found.append(f"Not counted: {plural(count, 'conversation')} with no recorded usage.")
    return found


def _last(path: str) -> str:
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1] or path


def _every_day(report: Report) -> list[tuple[str, float]]:
    dated = [date.fromisoformat(day) for day in report["days"] if day != UNKNOWN]
    length = min((dated[-1] - dated[0]).days + 1, CHART_DAYS) if dated else 0
    days = (str(dated[-1] - timedelta(back)) for back in reversed(range(length)))
    return [(day, report["days"].get(day, {"usd": 0})["usd"]) for day in days]
