"""The default method: take out noise on arrival, and behind a working set edit rarely and deeply, when that pays."""

from typing import TYPE_CHECKING

from attncompress.methods.auto.planner import Planner
from attncompress.methods.auto.scorers.text import score_by_text
from attncompress.methods.base import Schedule
from attncompress.methods.scorer import Scorer
from attncompress.settings import Settings

if TYPE_CHECKING:
    from attncompress.reading import Reader


def build(settings: Settings, reader: "Reader | None") -> Schedule:
    scorer = _by_attention(settings, reader) if settings.uses_model else score_by_text
    return lambda situation: Planner(situation, settings, scorer).decide()


def _by_attention(settings: Settings, reader: "Reader | None") -> Scorer:
    from attncompress.engine import LocalReader
    from attncompress.methods.auto.scorers.attention import AttentionScorer
    from attncompress.methods.paper.observer import Observer

    observer = Observer(reader or LocalReader(settings), settings.layers, log_probs=False)
    return AttentionScorer(observer, settings.deadline)
