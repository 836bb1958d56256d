"""Random: each old output keeps a quarter of its tokens, drawn by chance."""

import re
from collections.abc import Sequence
from itertools import compress
from random import Random

from attncompress.cuts.decision import View
from attncompress.cuts.select import greedy
from attncompress.history.turns import Output
from attncompress.methods.base import Method, Scored, Scorer
from attncompress.methods.baselines.rewriting import KEPT_SHARE, rewriting
from attncompress.methods.context import Context
from attncompress.settings import Settings

# Close to how the providers' tokenizers split code, with none to download.
_TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,8}| ?[A-Z]{1,4}|\d{1,3}|\s+| ?[^\w\s]{1,3}|.", re.DOTALL)


def by_chance(context: Context, outputs: Sequence[Output], staying: View) -> list[Scored]:
    """Seeded by the output, so that replicas and reruns agree."""
    scored = []
    for output in outputs:
        tokens, draw = [token.span() for token in _TOKEN.finditer(output.text)], Random(output.id).random
        scored.append(Scored(units=tokens, scores=[draw() for _ in tokens], sizes=[1] * len(tokens)))
    return scored


def build(settings: Settings, reader: object, scorer: Scorer = by_chance) -> Method:
    def thin(output: Output, context: Context) -> str:
        [scored] = scorer(context, [output], View(context.history, {}))
        taken = greedy(scored.scores, scored.sizes, round(sum(scored.sizes) * (settings.ratio or KEPT_SHARE)))
        return "".join(output.text[start:end] for start, end in compress(scored.units, taken))

    return rewriting(settings, thin)
