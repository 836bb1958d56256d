"""The hold-out's data: a few numbers for each session. They hold no text, so they are kept for a year.

In the store, each is a count with the key `holdout/ARM/SHARE/SESSION/FIGURE`, in the tally of no conversation.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields

from attncompress.history.text import digest
from attncompress.stats.arms import Place
from attncompress.stats.counts import Counts
from attncompress.store.base import Tally

_PREFIX = "holdout/"


@dataclass(frozen=True, kw_only=True, order=True)
class TrialSession:
    """What happened in one session of the hold-out, with its subagents, resumes and compactions."""

    held_out: bool
    share: float
    """The chance that it had of being held out."""
    prompts: float = 0
    """The tasks that the user gave. A message that only says "go on" is none."""
    requests: float = 0
    """Those that were answered."""
    output_tokens: float = 0
    paid_usd: float = 0
    paid_bill: float = 0
    """In input tokens at the full price, for models with no listed price."""
    saved_usd: float = 0
    """What `stats` counts as saved, or as would have been."""
    outputs_cut: float = 0
    recalls: float = 0
    rereads: float = 0
    failed_edits: float = 0
    guard_refusals: float = 0
    markers_written: float = 0

    @property
    def chance(self) -> float:
        """The chance that it had of the arm that it is in."""
        return self.share if self.held_out else 1 - self.share


_FIGURES = [field.name for field in fields(TrialSession) if field.name not in ("held_out", "share")]


def trial_of(owner: str) -> str:
    """The owner under which the store keeps an owner's hold-out, apart from the tallies that the status line reads."""
    return digest("holdout", owner)


def trial_counts(place: Place, counts: Counts) -> dict[str, float]:
    """What one request adds to its session's numbers."""
    figures = {name: counts[name] for name in _FIGURES}
    figures |= {
        "prompts": counts["new_tasks"],
        "requests": counts["requests"] - counts["unanswered"],
        "paid_usd": counts.paid_usd,
        "paid_bill": counts.paid_bill,
        "saved_usd": counts.saved_usd,
    }
    arm = "held" if place.is_held_out else "cut"
    return {f"{_PREFIX}{arm}/{place.share}/{place.session}/{name}": value for name, value in figures.items()}


def is_of_trial(tally: Tally) -> bool:
    return any(key.startswith(_PREFIX) for key in tally.counts)


def trial_sessions(tallies: Iterable[Tally]) -> list[TrialSession]:
    """The sessions in any tallies that have had a request answered. Their order tells nothing of when they ran."""
    by_session: dict[tuple[str, ...], Counts] = defaultdict(lambda: Counts(prompts=1))
    for tally in filter(is_of_trial, tallies):
        for key, value in tally.counts.items():
            _, *session, name = key.split("/")
            if name in _FIGURES:
                by_session[tuple(session)][name] += value
    return sorted(
        TrialSession(held_out=arm == "held", share=float(share), **counts)
        for (arm, share, _), counts in by_session.items()
        if counts["requests"]
    )
