"""The figures as plain data: what `--json` prints, and what the views show."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from attncompress.spend.advice import REMEDIES
from attncompress.spend.context import MISSES, TOOL_OUTPUT
from attncompress.spend.ledger import Ledger, Session, Sum
from attncompress.spend.what_if import WhatIf

Report = dict[str, Any]

PARTS = {
    "fixed_prefix": ("Fixed prefix", "system prompt, tools, rules"),
    "tool_output": ("Tool output", "what tools returned"),
    "calls": ("Agent's calls", "its commands and edits"),
    "thinking": ("Thinking", "written, then sent again"),
    "replies": ("Replies", "what the agent told you"),
    "prompts": ("Prompts", "yours, reminders, images"),
    "cache_misses": ("Cache misses", "history paid for again"),
    "other_requests": ("Other requests", "rewound, or on the side"),
}
"""Each part's title, and what it holds."""
LEAST_SHARE = 0.005
"""Advice that saves less of the bill is not worth reading."""


def report(ledger: Ledger, what_if: WhatIf | None, skipped: Sequence[str]) -> Report:
    sessions = sorted(ledger.sessions.items(), key=lambda pair: -pair[1].sum.usd)
    return {
        "total_usd": ledger.total.usd,
        "requests": ledger.total.requests,
        "tokens": _sum(ledger.total)["tokens"],
        "parts": {part: sum(_details(ledger, part).values()) for part in PARTS},
        "tool_output": _details(ledger, TOOL_OUTPUT),
        "cache_misses": _details(ledger, MISSES),
        "days": dict(sorted(_ranked(ledger.by["day"]).items())),
        **{f"{kind}s": _ranked(ledger.by[kind]) for kind in ("project", "model", "client")},
        "sessions": [{"id": key} | _session(session) for key, session in sessions],
        "auto": asdict(what_if) if what_if else None,
        "advice": [
            {"action": remedy.action, "client": client, "setting": remedy.settings[client]}
            | {"saved_usd": usd, "basis": remedy.basis}
            for (number, client), usd in sorted(ledger.savings.items(), key=lambda pair: -pair[1])
            if usd > LEAST_SHARE * ledger.total.usd and (remedy := REMEDIES[number])
        ],
        "unpriced_models": sorted(ledger.unpriced),
        "copied_requests": ledger.left_out["copies"],
        "conversations_without_usage": ledger.left_out["without_usage"],
        "skipped": list(skipped),
    }


def _details(ledger: Ledger, part: str) -> dict[str, float]:
    ranked = sorted(ledger.parts.items(), key=lambda pair: -pair[1])
    return {detail: usd for (own, detail), usd in ranked if own == part and usd}


def _ranked(sums: Mapping[str, Sum]) -> dict[str, Any]:
    return {key: _sum(found) for key, found in sorted(sums.items(), key=lambda pair: -pair[1].usd)}


def _sum(found: Sum) -> dict[str, Any]:
    tokens = asdict(found)
    return {"usd": tokens.pop("usd"), "requests": tokens.pop("requests"), "tokens": tokens}


def _session(session: Session) -> dict[str, Any]:
    about = {"started": session.started, "client": session.client, "project": session.project}
    model = max(session.models, key=session.models.__getitem__)
    return about | {"model": model, "file": str(session.file)} | _sum(session.sum)
