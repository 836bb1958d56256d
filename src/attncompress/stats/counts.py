"""What is counted, and what follows from the counts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from attncompress.store.base import Tally

MEANINGS = {
    "requests": "Requests for a model's reply",
    "raw_tokens": "Estimated history tokens that clients sent",
    "sent_tokens": "Estimated history tokens that went upstream",
    "input_tokens": "Input tokens that the provider reported, cached ones included",
    "cache_read_tokens": "Cache reads that the provider reported",
    "cache_write_tokens": "Cache writes that the provider reported",
    "edits": "Requests that changed an output which was sent before",
    "rewritten_tokens": "Estimated tokens that edits made the cache lose",
    "scored_tokens": "Tokens of old output that were scored while a scoring model was on",
    "unread_tokens": "Scored tokens that the scoring model had not read in time",
    "raw_bill": "Estimated input bill without compression, in tokens at the full price",
    "sent_bill": "Estimated input bill, in tokens at the full price",
    "raw_usd": "Estimated input bill without compression, in US dollars",
    "sent_usd": "Estimated input bill, in US dollars",
    "unpriced": "Requests to a model with no listed price, left out of the dollars",
    "unanswered": "Requests that got an error or no reply",
    "server_held": "Requests whose history the provider holds, passed through",
    "unreadable": "Requests with no history that could be read, passed through",
    "failures": "Requests for which compression failed or took too long",
    "over_context": "Requests that could not be cut to fit max_context",
    "resent": "Requests sent again with fewer cuts, to match the model's bound reasoning",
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
    def saved_usd(self) -> float:
        return self["raw_usd"] - self["sent_usd"]

    @property
    def saved_share(self) -> float:
        return 1 - self["sent_bill"] / self["raw_bill"] if self["raw_bill"] else 0.0

    @property
    def saving(self) -> str:
        """As in `$1.20 (18%)`. It is negative until an edit has repaid its rewrite."""
        share = f"{round(100 * self.saved_share)}%"
        usd = round(self.saved_usd, 2)
        return f"{'-' if usd < 0 else ''}${abs(usd):,.2f} ({share})" if self["raw_usd"] else share

    def remarks(self) -> list[str]:
        """A line for each thing out of the ordinary."""
        lines = [f"{MEANINGS[name]}: {self[name]:,.0f}" for name in _WORTH_TELLING if self[name]]
        if self["scored_tokens"]:
            share = self["unread_tokens"] / self["scored_tokens"]
            lines.insert(0, f"Old output scored by text signals alone, unread by the model: {share:.0%}")
        return lines


COLUMNS: dict[str, Callable[[Counts], str]] = {
    "Requests": lambda counts: f"{counts['requests']:,.0f}",
    "Raw tokens": lambda counts: f"{counts['raw_tokens']:,.0f}",
    "Sent tokens": lambda counts: f"{counts['sent_tokens']:,.0f}",
    "Cache reads": lambda counts: f"{counts['cache_read_tokens']:,.0f}",
    "Cache writes": lambda counts: f"{counts['cache_write_tokens']:,.0f}",
    "Saved": lambda counts: counts.saving,
}


class Summary:
    """Tallies added up, the latest first."""

    def __init__(self, tallies: Iterable[Tally]) -> None:
        self.total = Counts()
        self.days: dict[str, Counts] = defaultdict(Counts)
        self.conversations: dict[str, Counts] = defaultdict(Counts)
        for tally in sorted(tallies, key=lambda tally: (tally.day, tally.counts.get("raw_tokens", 0)), reverse=True):
            self.total.add(tally.counts)
            self.days[tally.day].add(tally.counts)
            if tally.conversation:
                self.conversations[tally.conversation].add(tally.counts)
