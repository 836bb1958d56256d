"""What is counted, and what follows from the counts."""

from collections.abc import Callable, Mapping

from attncompress.display.words import dollars
from attncompress.stats.causes import CAUSES, count_of

SHADOW = "shadow_"
"""Before a bill's name: it is of requests that went uncut, and so is kept apart from what was really saved."""

_BILLS = {
    "raw_bill": "Estimated whole bill without us, in input tokens at the full price",
    "sent_bill": "Whole bill with us, in input tokens at the full price",
    "raw_usd": "Estimated whole bill without us, in US dollars",
    "sent_usd": "Whole bill with us, in US dollars",
}
MEANINGS = {
    "requests": "Requests for a model's reply",
    "raw_tokens": "Estimated history tokens that clients sent",
    "sent_tokens": "Estimated history tokens that went upstream",
    "input_tokens": "Input tokens that the provider reported, cached ones included",
    "cache_read_tokens": "Cache reads that the provider reported",
    "cache_write_tokens": "Cache writes that the provider reported",
    "output_tokens": "Output tokens that the provider reported",
    "edits": "Requests that changed an output which was sent before",
    "rewritten_tokens": "Estimated tokens that edits made the cache lose",
    "scored_tokens": "Tokens of old output that were scored while a scoring model was on",
    "unread_tokens": "Scored tokens that the scoring model had not read in time",
    "recalls": "Times that the agent asked for cut text",
    **_BILLS,
    "shadow_requests": "Requests that went unchanged, in shadow",
    **{SHADOW + name: f"{meaning}, of requests in shadow" for name, meaning in _BILLS.items()},
    **{count_of(cause): f"Cache misses: {cause}" for cause in CAUSES},
    **{f"{count_of(cause)}_usd": f"US dollars lost to cache misses: {cause}" for cause in CAUSES},
    "unpriced": "Requests to a model with no listed price, left out of the dollars",
    "no_usage": "Replies that reported no usage, whose input is estimated and whose output is left out",
    "unanswered": "Requests that got an error or no reply",
    "server_held": "Requests whose history the provider holds, passed through",
    "unreadable": "Requests with no history that could be read, passed through",
    "failures": "Requests for which compression failed or took too long",
    "over_context": "Requests that could not be cut to fit max_context",
    "resent": "Requests that the provider refused, and accepted once we had changed them",
    "reasoning_lost": "Replies that reported reasoning lost to a changed history",
    "markers_written": "Tool calls in which the agent wrote a gap marker",
}
_WORTH_TELLING = list(MEANINGS)[list(MEANINGS).index("unpriced") :]


class Counts(dict[str, float]):
    """Any count that is missing is 0."""

    def __missing__(self, name: str) -> float:
        return 0

    def add(self, more: Mapping[str, float]) -> None:
        for name, value in more.items():
            self[name] += value

    @property
    def is_shadow(self) -> bool:
        """Nothing was really cut, so the saving is what would have been."""
        return bool(self["shadow_requests"]) and not self["sent_bill"]

    @property
    def verb(self) -> str:
        return "Would have saved" if self.is_shadow else "Saved"

    @property
    def tokens(self) -> str:
        raw, sent, read, written = (
            f"{self[f'{name}_tokens']:,.0f}" for name in ("raw", "sent", "cache_read", "cache_write")
        )
        return f"History tokens: {raw} raw, {sent} after cuts. Cache: {read} read, {written} written."

    @property
    def paid_usd(self) -> float:
        return self["sent_usd"] + self[f"{SHADOW}raw_usd"]

    @property
    def saved_usd(self) -> float:
        raw, sent = self._bills("usd")
        return raw - sent

    @property
    def saved_share(self) -> float:
        """In dollars, since one model's token is not worth another's. In tokens only if no model has a price."""
        raw, sent = self._bills("usd") if any(self._bills("usd")) else self._bills("bill")
        return 1 - sent / raw if raw else 0.0

    @property
    def saving(self) -> str:
        """As in `$1.20 (18%)`. It is negative while edits and recalls have cost more than the cuts saved."""
        share = f"{round(100 * self.saved_share)}%"
        return f"{dollars(self.saved_usd)} ({share})" if any(self._bills("usd")) else share

    def with_saving(self) -> dict[str, float]:
        return {**self, "saved_usd": self.saved_usd, "saved_share": self.saved_share}

    def _bills(self, unit: str) -> tuple[float, float]:
        prefix = SHADOW * self.is_shadow
        return self[f"{prefix}raw_{unit}"], self[f"{prefix}sent_{unit}"]

    def remarks(self) -> list[str]:
        """A line for each thing out of the ordinary."""
        lines = [f"{MEANINGS[name]}: {self[name]:,.0f}" for name in _WORTH_TELLING if self[name]]
        if self["scored_tokens"]:
            share = self["unread_tokens"] / self["scored_tokens"]
            lines.insert(0, f"Old output scored by text signals alone, unread by the model: {share:.0%}")
        if count := self["shadow_requests"]:
            shadow = Counts({name: value for name, value in self.items() if name.startswith(SHADOW)})
            lines.insert(0, f"Requests in shadow: {count:,.0f}, which would have saved {shadow.saving} with no recalls")
        return lines


COLUMNS: dict[str, Callable[[Counts], str]] = {
    "Requests": lambda counts: f"{counts['requests']:,.0f}",
    "Recalls": lambda counts: f"{counts['recalls']:,.0f}",
    "Paid": lambda counts: dollars(counts.paid_usd) if counts.paid_usd else "-",
    "Saved": lambda counts: counts.saving + " in shadow" * counts.is_shadow,
}
