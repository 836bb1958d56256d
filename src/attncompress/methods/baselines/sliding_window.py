"""SlidingWindow: the task, the tail, and as many of the newest whole turns before it as fit in 8k tokens."""

from attncompress.cuts.decision import Decision, ReplaceTurns
from attncompress.methods.base import Method
from attncompress.methods.context import Context
from attncompress.settings import Settings

WINDOW_TOKENS = 8000


def build(settings: Settings, reader: object) -> Method:
    def decide(context: Context) -> Decision:
        turns = context.history.turns
        room = WINDOW_TOKENS
        for index in reversed(range(len(turns) - settings.tail)):
            room -= turns[index].fixed_tokens + sum(output.tokens for output in turns[index].outputs)
            if room < 0:
                return Decision([ReplaceTurns(until_turn=index + 1)])
        return Decision()

    return decide
