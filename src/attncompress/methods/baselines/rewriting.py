"""The baselines that rewrite each output once, when it leaves the tail."""

from collections.abc import Callable

from attncompress import deadline
from attncompress.cuts.decision import Cut, Decision
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Output
from attncompress.methods.base import Method, cuttable
from attncompress.methods.context import Context
from attncompress.settings import Settings

KEPT_SHARE = 0.25

Rewrite = Callable[[Output, Context], str]
"""Gives the text to send for an output, and adds what that cost to the context's stats."""


def rewriting(settings: Settings, rewrite: Rewrite) -> Method:
    progress = f"{settings.method}.until"

    def decide(context: Context) -> Decision:
        done = context.inherited.state.get(progress, 0)
        due = max(len(context.history.turns) - settings.tail, done)
        cuts = dict(context.inherited.cuts) if done else {}
        for output in cuttable(context.history, done, due):
            deadline.check()
            # There is no telling what a rewriting makes of a secret, and the result is stored.
            text = "" if output.secrets else rewrite(output, context)
            # Providers refuse an empty result.
            if text.strip() and estimate_tokens(text) < output.tokens:
                cuts[output.slot] = Cut(id=output.id, slot=output.slot, text=text)
        return Decision(list(cuts.values()), state={progress: due})

    return decide
