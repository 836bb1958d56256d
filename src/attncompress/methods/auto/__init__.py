"""The default method: take out noise on arrival, and behind a working set edit rarely and deeply, when that pays."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from attncompress.cuts.decision import Decision
from attncompress.engine.availability import uses_model
from attncompress.methods.auto.planner import Planner
from attncompress.methods.auto.scorers.text import score_by_text
from attncompress.methods.base import Schedule, Situation
from attncompress.settings import Settings

if TYPE_CHECKING:
    from attncompress.methods.auto.scorers.attention import AttentionScorer
    from attncompress.reading import Reader


@dataclass(frozen=True)
class Auto:
    settings: Settings
    attention: "AttentionScorer | None"

    def __call__(self, situation: Situation, /) -> Decision:
        if self.attention and situation.terms.edits != "never":
            self.attention.prepare(situation)
        return Planner(situation, self.settings, self.attention or score_by_text).decide()

    def close(self) -> None:
        if self.attention:
            self.attention.close()


def build(settings: Settings, reader: "Reader | None") -> Schedule:
    if reader is None and not uses_model(settings):
        return Auto(settings, None)
    from attncompress.methods.auto.scorers.attention import AttentionScorer

    return Auto(settings, AttentionScorer(settings, reader))
