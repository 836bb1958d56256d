"""Rank old blocks as the published method does: by the attention that the next reply pays them."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from attncompress import deadline
from attncompress.cuts.decision import View
from attncompress.engine import LocalReader
from attncompress.errors import ModelError
from attncompress.history.turns import Output
from attncompress.methods.auto.scorers.text import score_by_text
from attncompress.methods.base import Scored, Scorer
from attncompress.methods.context import Context
from attncompress.methods.paper.observer import Observed, Observer
from attncompress.reading import Reader
from attncompress.settings import Settings

_LEAST_ATTENTION = 1e-12
"""The least attention that a block is given, even one in which no token starts."""

log = logging.getLogger(__name__)


def build_scorer(settings: Settings, reader: Reader | None) -> Scorer:
    observer = Observer(reader or LocalReader(settings), settings.layers, log_probs=False)
    return AttentionScorer(observer, settings.deadline)


@dataclass(frozen=True)
class AttentionScorer:
    observer: Observer
    seconds: float | None
    """How long the model may take. With a limit, text signals stand in for a model that is late or fails."""

    def __call__(self, context: Context, outputs: Sequence[Output], staying: View) -> list[Scored]:
        by_text = score_by_text(context, outputs, staying)
        if not outputs:
            return by_text
        observed = self._observe(context, outputs, staying)
        if observed is None:
            context.stats.unread_tokens += sum(output.tokens for output in outputs)
            return by_text
        context.stats.model_tokens += observed.model_tokens
        context.stats.windowed |= observed.windowed
        pairs = zip(outputs, by_text, strict=True)
        attention = [observed.signals(output.slot).mean_attention(one.units) for output, one in pairs]
        return _shared_out(by_text, np.concatenate(attention))

    def _observe(self, context: Context, outputs: Sequence[Output], staying: View) -> Observed | None:
        slots = {output.slot for output in outputs}
        try:
            with deadline.time_limit(math.inf if self.seconds is None else self.seconds):
                return self.observer.observe(context.history, slots, staying.cuts, context.cache_key)
        except (ModelError, TimeoutError) as error:
            if self.seconds is None:
                raise
            if isinstance(error, ModelError):
                log.warning("text signals score this edit: %s", error)
            return None


def _shared_out(by_text: Sequence[Scored], attention: NDArray[np.float64]) -> list[Scored]:
    """An edit weighs a block in look-ups. Text signals say how many there will be, and attention where."""
    expected = np.exp(np.minimum([score for one in by_text for score in one.scores], 0)).sum()
    masses = np.fmax(attention, _LEAST_ATTENTION) * [size for one in by_text for size in one.sizes]
    scores = iter(np.log(expected * masses / masses.sum()).round(4).tolist())
    return [replace(one, scores=[next(scores) for _ in one.units]) for one in by_text]
