"""The figures as plain data: what `--json` prints, and what the views show."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from attncompress.spend.advice import advise
from attncompress.spend.context import MISSES, TOOL_OUTPUT
from attncompress.spend.totals import Session, SpendTotals, Sum, local_minute
from attncompress.spend.what_if import WhatIf

Report = dict[str, Any]


class Part(NamedTuple):
    """How a part of the bill is shown."""

    title: str
    holds: str


PARTS = {
    "fixed_prefix": Part("Fixed prefix", "system prompt, tools, rules"),
    "tool_output": Part("Tool output", "what tools returned"),
    "calls": Part("Agent's calls", "its commands and edits"),
    "thinking": Part("Thinking", "written, then sent again"),
    "replies": Part("Replies", "what the agent told you"),
    "prompts": Part("Prompts", "yours, reminders, images"),
    "cache_misses": Part("Cache misses", "history paid for again"),
    "other_requests": Part("Other requests", "rewound, or on the side"),
}


def report(totals: SpendTotals, *, auto: WhatIf | None, skipped: Sequence[str]) -> Report:
    """Every figure, under the keys that docs/savings.md lists."""
    sessions = sorted(totals.sessions.items(), key=lambda pair: -pair[1].sum.usd)
    return {
        "total_usd": totals.total.usd,
        "requests": totals.total.requests,
        "tokens": _sum(totals.total)["tokens"],
        "parts": {part: sum(_details(totals, part).values()) for part in PARTS},
        "tool_output": _details(totals, TOOL_OUTPUT),
        "cache_misses": _details(totals, MISSES),
        "days": dict(sorted(_dearest_first(totals.by["day"]).items())),
        "projects": _dearest_first(totals.by["project"]),
        "models": _dearest_first(totals.by["model"]),
        "clients": _dearest_first(totals.by["client"]),
        "sessions": [_session(key, session) for key, session in sessions],
        "auto": asdict(auto) if auto else None,
        "advice": [asdict(tip) for tip in advise(totals, auto=auto)],
        "unpriced_models": sorted(totals.unpriced_models),
        "copied_requests": totals.copied_requests,
        "conversations_without_usage": totals.conversations_without_usage,
        "skipped": list(skipped),
    }


def _details(totals: SpendTotals, part: str) -> dict[str, float]:
    """The dollars of one part of the bill by tool or by cause, the dearest first."""
    ranked = sorted(totals.parts.items(), key=lambda pair: -pair[1])
    return {detail: usd for (its_part, detail), usd in ranked if its_part == part and usd}


def _dearest_first(sums: Mapping[str, Sum]) -> dict[str, Any]:
    ranked = sorted(sums.items(), key=lambda pair: -pair[1].usd)
    return {name: _sum(found) for name, found in ranked}


def _sum(found: Sum) -> dict[str, Any]:
    return {
        "usd": found.usd,
        "requests": found.requests,
        "tokens": {
            "input": found.input,
            "cache_read": found.cache_read,
            "cache_write": found.cache_write,
            "output": found.output,
        },
    }


def _session(key: str, session: Session) -> dict[str, Any]:
    return {
        "id": key,
        "started": local_minute(session.first_time),
        "client": session.client,
        "project": session.project,
        "model": max(session.usd_by_model, key=lambda model: session.usd_by_model[model]),
        "file": str(session.file),
        "subagents": len(session.subagents),
        "compactions": session.compactions,
        "compressed": session.is_compressed,
        **_sum(session.sum),
    }
