"""What is counted, and what follows from the counts."""

from collections.abc import Iterable, Mapping

from attncompress.display.words import HALF_A_CENT, dollars, plural
from attncompress.stats.causes import CAUSES, count_of

SHADOW = "shadow_"
"""The prefix of a bill's name if its requests went uncut, in shadow."""

_BILLS = {
    "raw_bill": "Estimated whole bill without us, in input tokens at the full price",
    "sent_bill": "Whole bill with us, in input tokens at the full price",
    "raw_usd": "Estimated whole bill without us, in US dollars",
    "sent_usd": "Whole bill with us, in US dollars",
}
_UNUSUAL = {
    "unpriced": "Requests to a model with no listed price, left out of the dollars",
    "no_usage": "Replies that reported no usage, whose input is estimated and whose output is left out",
    "unanswered": "Requests that got an error or no reply",
    "server_held": "Requests whose history the provider holds, passed through",
    "unreadable": "Requests with no history that could be read, passed through",
    "failures": "Requests for which compression failed or took too long",
    "over_context": "Requests that could not be cut to fit max_context",
    "resent": "Requests that the provider refused, and accepted once we had changed them",
    "reasoning_lost": "Replies that reported reasoning lost to a changed history",
    "hidden_turns": "Extra model calls in which a gateway answered recalls, whose cost is left out",
}
SIGNS = {
    "recalls": "Recalls",
    "rereads": "Rereads",
    "failed_edits": "Failed edits",
    "guard_refusals": "Guard refusals",
    "markers_written": "Copied markers",
}
"""The signs of harm: the name of each count, and its label."""

MEANINGS = {
    "requests": "Requests for a model's reply",
    "raw_tokens": "Estimated history tokens that clients sent",
    "sent_tokens": "Estimated history tokens that went upstream",
    "input_tokens": "Input tokens that the provider reported, cached ones included",
    "cache_read_tokens": "Cache reads that the provider reported",
    "cache_write_tokens": "Cache writes that the provider reported",
    "output_tokens": "Output tokens that the provider reported",
    "edits": "Requests that changed an output which was sent before",
    "folds": "Runs of turns that were replaced by a note",
    "outputs_cut": "Outputs that were cut or folded",
    "thinking_dropped": "Turns whose thinking was left out",
    "new_tasks": "Tasks that users gave after the first of a conversation",
    "rewritten_tokens": "Estimated tokens that edits made the cache lose",
    "scored_tokens": "Tokens of old output that were scored while a scoring model was on",
    "unread_tokens": "Scored tokens that the scoring model had not read in time",
    "recalls": "Times that the agent asked for cut text",
    "rereads": "Calls that brought back lines which were out of view",
    "plain_rereads": "Rereads with no reason but a cut, whose cost is taken off a real saving",
    "failed_edits": "Edits that failed on a file whose latest view was cut or folded",
    "guard_refusals": "Calls that the write guard stopped",
    "markers_written": "Tool calls in which the agent wrote a gap marker or a fold's note",
    **_BILLS,
    "holdout_requests": "Requests that count in an arm of the hold-out",
    "shadow_requests": "Requests that went unchanged, in shadow",
    **{SHADOW + name: f"{meaning}, of requests in shadow" for name, meaning in _BILLS.items()},
    **{count_of(cause): f"Cache misses: {cause}" for cause in CAUSES},
    **{f"{count_of(cause)}_usd": f"US dollars lost to cache misses: {cause}" for cause in CAUSES},
    **_UNUSUAL,
}
"""Every count, by its name in the store, in `stats --json` and in /metrics."""


class Counts(dict[str, float]):
    """The counts of some requests, which are either all real or all in shadow. A count that is missing is 0."""

    def __missing__(self, name: str) -> float:
        return 0

    def add(self, more: Mapping[str, float]) -> None:
        for name, value in more.items():
            self[name] += value

    @property
    def is_shadow(self) -> bool:
        """Whether the requests went uncut, so that the saving is one that would have been made."""
        return bool(self["shadow_requests"])

    @property
    def is_priced(self) -> bool:
        """Whether any of the requests went to a model with a listed price."""
        return any(self._bills("usd"))

    @property
    def has_cuts(self) -> bool:
        """Whether anything was taken out of any request: text or thinking."""
        return self["sent_tokens"] < self["raw_tokens"] or bool(self["edits"])

    @property
    def paid_usd(self) -> float:
        without_us, with_us = self._bills("usd")
        return without_us if self.is_shadow else with_us

    @property
    def paid_bill(self) -> float:
        """What was paid, in input tokens at the full price."""
        without_us, with_us = self._bills("bill")
        return without_us if self.is_shadow else with_us

    @property
    def saved_usd(self) -> float:
        without_us, with_us = self._bills("usd")
        return without_us - with_us

    @property
    def saved_share(self) -> float:
        """The saving as a share of the bill without us: in dollars, or in tokens if no model has a price."""
        without_us, with_us = self._bills("usd" if self.is_priced else "bill")
        return 1 - with_us / without_us if without_us else 0.0

    @property
    def verb(self) -> str:
        return "Would have saved" if self.is_shadow else "Saved"

    @property
    def saving(self) -> str:
        """The saving in words, as in `$1.20 (18%)`. It is negative while edits and recalls have cost more."""
        share = f"{round(100 * self.saved_share)}%"
        if not self.is_priced:
            return share
        if -HALF_A_CENT < self.saved_usd < 0:
            # Our tool's definition alone can be a huge share of a tiny bill.
            return dollars(0)
        return f"{dollars(self.saved_usd)} ({share})"

    @property
    def tokens(self) -> str:
        """The token counts in words."""
        after = "if cut" if self.is_shadow else "after cuts"
        return (
            f"History tokens: {self['raw_tokens']:,.0f} raw, {self['sent_tokens']:,.0f} {after}. "
            f"Cache: {self['cache_read_tokens']:,.0f} read, {self['cache_write_tokens']:,.0f} written."
        )

    @property
    def signs(self) -> str:
        """The signs of harm in words, as in `2 recalls, 1 reread`."""
        found = [plural(round(self[name]), label.lower()[:-1]) for name, label in SIGNS.items() if self[name]]
        return ", ".join(found) or "none"

    def cells(self) -> dict[str, str]:
        """A row of a table, by column."""
        return {
            "Requests": f"{self['requests']:,.0f}",
            "Recalls": f"{self['recalls']:,.0f}",
            "Paid": dollars(self.paid_usd) if self.is_priced else "-",
            "Would save" if self.is_shadow else "Saved": self.saving,
        }

    def remarks(self) -> list[str]:
        """A line for each thing out of the ordinary."""
        lines = []
        if self["scored_tokens"]:
            share = self["unread_tokens"] / self["scored_tokens"]
            lines.append(f"Old output scored by text signals alone, unread by the model: {share:.0%}")
        lines += [f"{meaning}: {self[name]:,.0f}" for name, meaning in _UNUSUAL.items() if self[name]]
        return lines

    def with_saving(self) -> dict[str, float]:
        return {**self, "saved_usd": self.saved_usd, "saved_share": self.saved_share}

    def _bills(self, unit: str) -> tuple[float, float]:
        """The bill without us and the bill with us, in the unit `usd` or `bill`."""
        prefix = SHADOW if self.is_shadow else ""
        return self[f"{prefix}raw_{unit}"], self[f"{prefix}sent_{unit}"]


def sum_of(rows: Iterable[Mapping[str, float]]) -> Counts:
    total = Counts()
    for counts in rows:
        total.add(counts)
    return total
