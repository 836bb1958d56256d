"""The schedule of the baselines that rewrite each output once, when it leaves the tail."""

from collections.abc import Callable

from attncompress import deadline
from attncompress.cuts.decision import Decision, Work
from attncompress.cuts.render import Cut
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Output
from attncompress.methods.base import Schedule, Situation
from attncompress.settings import Settings

KEPT_SHARE = 0.25

Rewrite = Callable[[Output, Situation, Work], str]
"""Returns the text to send, and adds its cost to the work."""


def rewriting(settings: Settings, rewrite: Rewrite) -> Schedule:
    progress = f"{settings.method}.until"

    def decide(situation: Situation) -> Decision:
        done = situation.memo.get(progress, 0)
        due = max(len(situation.history.turns) - settings.tail, done)
        decision = Decision(dict(situation.cuts) if done else {}, {progress: due})
        for output in situation.cuttable(done, due):
            deadline.check()
            # There is no telling what a rewriting makes of a secret, and the result is stored.
            text = "" if output.secrets else rewrite(output, situation, decision.work)
            # Providers refuse an empty result.
            if text.strip() and estimate_tokens(text) < output.tokens:
                decision.cuts[output.slot] = Cut(output.id, output.slot, text)
        return decision

    return decide
