"""The default method. It takes noise out of new outputs, and edits old ones rarely and deeply, when that pays."""

from functools import partial

from attncompress.methods.auto.planner import decide
from attncompress.methods.auto.policy import EditPolicy
from attncompress.methods.auto.scorers.text import score_by_text
from attncompress.methods.base import Method, Scorer
from attncompress.reading import Reader
from attncompress.settings import Settings


def build(settings: Settings, reader: Reader | None = None, policy: EditPolicy | None = None) -> Method:
    scorer: Scorer = score_by_text
    if settings.uses_model:
        # The import loads numpy and the engine, which the default does without.
        from attncompress.methods.auto.scorers.attention import build_scorer

        scorer = build_scorer(settings, reader)
    return partial(decide, policy=policy or EditPolicy(), scorer=scorer)
