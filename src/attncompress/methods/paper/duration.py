"""How long a scoring model will take on a CPU, so that the user can be told before the wait."""

import logging
from dataclasses import dataclass
from itertools import accumulate

from attncompress.display.words import LONG_WAIT_SECONDS, duration
from attncompress.history.turns import History
from attncompress.methods.paper.windows import query_tokens
from attncompress.reading import ModelInfo
from attncompress.settings import Settings

MODEL_TOKENS = 1.3
"""The model's tokens for each that we estimate. Small models split code finely."""
READINGS_BY_PAPER = 1.3
"""How often `paper` reads a turn that stays in the KV cache: when it is new, and sometimes after a cut before it."""
READINGS_BY_AUTO = 2
"""How many times `auto`'s edits read a history, all together."""

log = logging.getLogger(__name__)


def seconds_for(tokens: float, info: ModelInfo) -> float:
    """The time that reading this many of the model's tokens takes. 0 where the speed is not known, as on a GPU."""
    return tokens / info.tokens_per_second if info.tokens_per_second else 0.0


def tokens_to_replay(history: History, settings: Settings, info: ModelInfo) -> float:
    """About how many tokens the model reads over all the requests that lead to this history."""
    if settings.method != "paper":
        return READINGS_BY_AUTO * MODEL_TOKENS * history.tokens
    sizes_until = list(accumulate((MODEL_TOKENS * turn.tokens for turn in history.turns), initial=0.0))
    cached = info.kv_budget_bytes / info.kv_bytes_per_token
    period = settings.window if settings.schedule == "rolling" else 1
    tokens = READINGS_BY_PAPER * sizes_until[-1]
    for end in range(1, len(history.turns) - settings.tail):
        recent = (end - 1) % period + 1
        is_refresh = recent == period and settings.schedule == "rolling"
        needed = sizes_until[end] - sizes_until[0 if is_refresh else end - recent]
        if sizes_until[end] > info.context:
            # The first window begins before the candidates, and each one ends with the query.
            needed += info.context / 2
            tokens += query_tokens(info) * (1 + needed / info.context)
        tokens += max(needed - cached, 0)
    return tokens


@dataclass
class Forewarning:
    """Logs that one request will take long. After that, it logs only a wait that is twice as long as the last."""

    next_seconds: float = LONG_WAIT_SECONDS

    def give(self, tokens: int, info: ModelInfo) -> None:
        seconds = seconds_for(tokens, info)
        if seconds >= self.next_seconds:
            self.next_seconds = 2 * seconds
            log.warning("%s takes up to about %s on this CPU for %d tokens", info.name, duration(seconds), tokens)
