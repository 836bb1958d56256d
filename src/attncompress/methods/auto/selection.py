"""From scores to cuts that read well."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from attncompress import deadline
from attncompress.cuts.render import GAP_CHARS, Cut, Recall, render
from attncompress.cuts.select import lowest_price, worth_keeping
from attncompress.history.turns import Output
from attncompress.methods.auto.always_kept import pinned
from attncompress.methods.auto.lines import Flags, Floats, lines_of

BREAK_CHARS = 40
"""What a gap costs beyond its marker. It makes for fewer, longer passages."""
LEAST_SAVING = 0.15
"""An output that would shrink by less stays whole."""

_ALWAYS = 1e9


@dataclass(frozen=True)
class Candidate:
    output: Output
    scores: Floats
    """Log values, one for each unit."""
    recall: Recall
    landmarks: Flags

    @cached_property
    def _values(self) -> Floats:
        always = pinned(self.output) | self.landmarks
        blank = lines_of(self.output.text).keys == 0
        return np.where(always, _ALWAYS, np.exp(np.minimum(self.scores, 0)) * ~blank)

    def keep(self, price: float) -> Flags:
        deadline.check()
        return worth_keeping(self._values, lines_of(self.output.text).sizes, price, GAP_CHARS + BREAK_CHARS)

    def share(self, price: float) -> float:
        """About how much of its size would be left."""
        return self._share(self.keep(price))

    def _share(self, keep: Flags) -> float:
        gaps = np.count_nonzero(~keep[1:] & keep[:-1]) + (not keep[0])
        overhead = gaps * GAP_CHARS + len(self.recall.notice(self.output))
        share = float((lines_of(self.output.text).sizes[keep].sum() + overhead) / len(self.output.text))
        return share if share <= 1 - LEAST_SAVING else 1.0

    def cut(self, price: float) -> Cut | None:
        if self._share(keep := self.keep(price)) == 1:
            return None
        text, units = self.output.text, lines_of(self.output.text).units
        line_starts = [n for n, (start, _) in enumerate(units) if start == 0 or text[start - 1] == "\n"]
        scores = np.maximum.reduceat(self.scores, line_starts).tolist()
        return render(self.output, (units[n] for n in np.flatnonzero(keep)), self.recall, scores=scores)


def price_to_fit(candidates: Sequence[Candidate], tokens: float) -> float:
    """The price at which these outputs come to this many tokens together, or as close as their pins allow."""
    return lowest_price(lambda price: sum(one.share(price) * one.output.tokens for one in candidates) <= tokens)
