"""Compare the hold-out's arms, and say in one sentence whether cutting helps."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal

from attncompress.display.words import dollars, plural
from attncompress.stats import intervals
from attncompress.stats.counts import SIGNS
from attncompress.stats.intervals import Difference, Sample
from attncompress.stats.trial import TrialSession

CONFIDENCE = 0.95
VERDICT_CONFIDENCE = 0.99
"""People look again after every few sessions, and a 95% interval would sooner or later leave out zero by chance."""
VERDICT_SESSIONS = 20
"""The fewest sessions in each arm for a verdict. Fewer may well lack the long ones, which hold most of the money."""
POWER = 0.8
"""The number of sessions that is asked for gives a verdict with this chance."""
SMALLEST_EFFECT = 0.1
"""Sessions are asked for to see the saving that has been counted, or this share of the bill if that is more."""
USUAL_SPREAD = 1.7
"""One session's standard error for log dollars per prompt, in the recorded sessions: see docs/benchmarks.md."""

Verdict = Literal["helps", "harms", "too early"]


@dataclass(frozen=True, kw_only=True)
class Row:
    """One rate in both arms. A figure that cannot be had yet is None."""

    name: str
    label: str
    cut: float | None
    held_out: float | None
    is_relative: bool
    """The change is a share of the held-out arm's rate. Otherwise it is in the rate's own unit."""
    change: float | None
    low: float | None
    high: float | None

    def cells(self) -> list[str]:
        """The two rates, the change and its interval, in words."""
        interval = "-" if self.low is None else f"{self._signed(self.low)} to {self._signed(self.high)}"
        return [self._rate(self.cut), self._rate(self.held_out), self._signed(self.change), interval]

    def _rate(self, value: float | None) -> str:
        if value is None:
            return "-"
        if self.name == "usd_per_prompt":
            return dollars(value)
        if not self.is_relative:
            return f"{value:,.2f}"
        return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"

    def _signed(self, value: float | None) -> str:
        if value is None:
            return "-"
        return f"{value:+z,.0%}" if self.is_relative else f"{value:+z,.2f}"


class Comparison:
    """The sessions that were cut, against those that were held out."""

    HEADINGS = ("Cut", "Held out", "Change", "95% interval")
    BASIS = (
        "The intervals allow for the requests of a session being alike. The verdict goes by the cost of a prompt, and "
        f"waits for {VERDICT_CONFIDENCE:.0%} confidence and {VERDICT_SESSIONS} sessions in each arm."
    )

    def __init__(self, sessions: Sequence[TrialSession]) -> None:
        self.sessions = sessions
        self._arms = [[one for one in sessions if one.held_out == held_out] for held_out in (False, True)]
        self._cost = "paid_usd" if any(one.paid_usd for one in sessions) else "paid_bill"

    @cached_property
    def rows(self) -> list[Row]:
        cost = ("usd", "Dollars") if self._cost == "paid_usd" else ("bill", "Bill in tokens")
        return [
            self._per_prompt(self._cost, name=cost[0], label=cost[1]),
            self._per_prompt("requests", name="requests", label="Requests"),
            self._per_prompt("output_tokens", name="output_tokens", label="Output tokens"),
            *(self._per_100(sign, "requests", f"{label} per 100 requests") for sign, label in SIGNS.items()),
            self._per_100("rereads", "outputs_cut", "Rereads per 100 cut outputs"),
        ]

    def table(self) -> list[list[str]]:
        """Each row's label and cells, under `HEADINGS`."""
        sessions = [f"{len(arm):,}" for arm in self._arms]
        prompts = [f"{sum(one.prompts for one in arm):,.0f}" for arm in self._arms]
        sizes = [["Sessions", *sessions, "", ""], ["Prompts", *prompts, "", ""]]
        return sizes + [[row.label, *row.cells()] for row in self.rows]

    @cached_property
    def verdict(self) -> Verdict:
        """By the cost of a prompt, which holds the price of every extra step."""
        if not self._settled_cost:
            return "too early"
        low, high = self._settled_cost.interval(VERDICT_CONFIDENCE)
        if high < 0:
            return "helps"
        return "harms" if low > 0 else "too early"

    @cached_property
    def more_sessions(self) -> int | None:
        """About how many more sessions, in both arms together, should give a verdict. None if there is one."""
        if self.verdict != "too early":
            return None
        count = len(self.sessions)
        share = min(max(sum(one.share for one in self.sessions) / count, 0.01), 0.99) if count else 0.5
        error_of_one = USUAL_SPREAD / math.sqrt(share * (1 - share))
        if self._settled_cost:
            error_of_one = self._settled_cost.error * math.sqrt(count)
        needed = max(sessions_to_see(self._expected_saving, error_of_one), VERDICT_SESSIONS / min(share, 1 - share))
        # Where the expected saving should have shown by now, the real one is smaller, and takes far more.
        more = max(needed - count, count / 2)
        return math.ceil(float(f"{more:.2g}"))

    @property
    def sentence(self) -> str:
        cost = self.rows[0]
        if self.verdict == "too early":
            counted = self._counted_saving
            so_far = "" if counted is None else f"we count a saving of {counted:z.0%} after recalls and rereads, but "
            return (
                f"It is too early to tell: {so_far}it takes about {plural(self.more_sessions or 0, 'more session')} "
                f"to see a change of {self._expected_saving:.0%} in what prompts cost."
            )
        change = f"{abs(cost.change or 0):.0%}"
        if self.verdict == "harms":
            return f"It harms: a prompt costs about {change} more when we cut."
        failed_edits = next(row for row in self.rows if row.name.startswith("failed_edits"))
        caveat = ", although more edits fail" if (failed_edits.low or 0) > 0 else ""
        return f"It helps: a prompt costs about {change} less when we cut{caveat}."

    def as_json(self) -> dict[str, Any]:
        """Numbers and our own fixed words alone: no id, name or time."""
        keys = ("cut", "held_out", "is_relative", "change", "low", "high")
        return {
            "verdict": self.verdict,
            "more_sessions": self.more_sessions,
            "rates": {row.name: {key: getattr(row, key) for key in keys} for row in self.rows},
            "sessions": [asdict(one) for one in self.sessions],
        }

    @cached_property
    def _settled_cost(self) -> Difference | None:
        """The difference in the cost of a prompt, once both arms have enough sessions for a verdict."""
        if min(map(len, self._arms)) < VERDICT_SESSIONS:
            return None
        return intervals.log_ratio(*self._samples(self._cost, "prompts"))

    @cached_property
    def _counted_saving(self) -> float | None:
        """The share of their bill that `stats` counts as saved for the sessions that were cut, if they have a price."""
        cut, _ = self._arms
        uncut_usd = sum(one.paid_usd + one.saved_usd for one in cut)
        return sum(one.saved_usd for one in cut) / uncut_usd if uncut_usd > 0 else None

    @property
    def _expected_saving(self) -> float:
        return min(max(self._counted_saving or 0, SMALLEST_EFFECT), 1 - SMALLEST_EFFECT)

    def _samples(self, amount: str, base: str, scale: float = 1) -> list[list[Sample]]:
        """Each arm's sessions. Weighted by their chances, those that were drawn at different shares can be pooled."""
        return [
            [Sample(scale * getattr(one, amount), getattr(one, base), weight=1 / one.chance) for one in arm]
            for arm in self._arms
        ]

    def _per_prompt(self, amount: str, *, name: str, label: str) -> Row:
        samples = self._samples(amount, "prompts")
        cut, held_out = map(intervals.rate, samples)
        found = intervals.log_ratio(*samples)
        low, high = map(math.expm1, found.interval(CONFIDENCE)) if found else (None, None)
        return Row(
            name=f"{name}_per_prompt",
            label=f"{label} per prompt",
            cut=cut,
            held_out=held_out,
            is_relative=True,
            change=cut / held_out - 1 if cut and held_out else None,
            low=low,
            high=high,
        )

    def _per_100(self, amount: str, base: str, label: str) -> Row:
        first, second = self._samples(amount, base, scale=100)
        cut = intervals.rate(first)
        held_out = intervals.rate(second)
        found = intervals.difference(first, second, event=100)
        low, high = found.interval(CONFIDENCE) if found else (None, None)
        return Row(
            name=f"{amount}_per_100_{base}",
            label=label,
            cut=cut,
            held_out=held_out,
            is_relative=False,
            change=None if cut is None or held_out is None else cut - held_out,
            low=low,
            high=high,
        )


def sessions_to_see(saving: float, error_of_one: float) -> float:
    """The sessions after which this share of the bill gives a verdict, if N give an error of `error_of_one` / √N."""
    normal = NormalDist()
    errors = normal.inv_cdf(1 - (1 - VERDICT_CONFIDENCE) / 2) + normal.inv_cdf(POWER)
    return (errors * error_of_one / math.log(1 - saving)) ** 2
