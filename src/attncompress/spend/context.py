"""What a conversation's context is made of. The provider's counts give the sizes, and the log's text the shares."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from attncompress.billing.calibration import DENSEST, token_ratio
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Turn
from attncompress.logs import Reply
from attncompress.spend.labels import label

Item = tuple[str, str]
"""A part of the bill, and within it the tool or the cause, if any."""
Amounts = dict[Item, float]

TOOL_OUTPUT = "tool_output"
MISSES = "cache_misses"
PREFIX = ("fixed_prefix", "")
CALLS = ("calls", "")
THINKING = ("thinking", "")
REPLIES = ("replies", "")
PROMPTS = ("prompts", "")
OTHER_REQUESTS = ("other_requests", "")

CALL_TOKENS = 25
"""The wrapping of a call or of its result."""


class _Answered(NamedTuple):
    turn: int
    reply: Reply
    output: Amounts


class Makeup:
    """Follows the parts of a context as it grows. `replies` are those in the history, each with its turn."""

    def __init__(self, turns: Sequence[Turn], replies: Sequence[tuple[int, Reply]]) -> None:
        self.held: Amounts = defaultdict(float)
        """The tokens of each part in the latest request."""
        self._written = [_written(turn) for turn in turns]
        self._received = [_received(turn) for turn in turns]
        self._last: _Answered | None = None
        self._token_ratio = token_ratio(
            (later.context - reply.context - reply.output, sum(self._received[turn].values()))
            for (turn, reply), (next_turn, later) in pairwise(replies)
            if next_turn == turn + 1
        )

    def advance(self, turn: int, reply: Reply) -> tuple[Amounts, Amounts]:
        """Take the next reply. Return the tokens that its request added to `held`, and those of its output."""
        added = self._growth(turn, reply.context, self._last) if self._last else self._opening(turn, reply.context)
        add(self.held, added)
        output = self._output(turn, reply)
        self._last = _Answered(turn=turn, reply=reply, output=output)
        return added, output

    def _output(self, turn: int, reply: Reply) -> Amounts:
        written = self._written[turn]
        unseen = max(reply.output - self._token_ratio * sum(written.values()), 0) if reply.thinks else 0
        thinking = min(reply.reasoning or unseen, reply.output)
        return {THINKING: thinking} | shared(reply.output - thinking, written)

    def _opening(self, turn: int, context: int) -> Amounts:
        """The parts of the first request. That of a fork, or one after a compaction, already holds turns."""
        history = self._estimate(written=range(turn), received=range(turn))
        size = min(sum(history.values()), context)
        parts: Amounts = {PREFIX: context - size}
        if size:
            parts |= shared(size, history)
        return parts

    def _growth(self, turn: int, context: int, last: _Answered) -> Amounts:
        """The parts by which a request of `context` tokens is larger than the last one."""
        said = {item: tokens for item, tokens in last.output.items() if item != THINKING}
        came = self._estimate(written=range(last.turn + 1, turn), received=range(last.turn, turn))
        said_size = sum(said.values())
        came_size = sum(came.values())
        growth: float = context - last.reply.context
        if growth < 0:
            growth = min(said_size + came_size, max(context - self.held[PREFIX], 0))
            self._shrink(last.reply.context + growth - context)
        if growth <= said_size + came_size:
            return shared(growth, add(came, said))
        # Some models are not sent their thinking again, which shows in the growth.
        thinking = min(last.output[THINKING], growth - said_size - came_size)
        rest = growth - said_size - thinking
        logged = min(rest, came_size * DENSEST)
        parts = add(shared(logged, came), said)
        return add(parts, {THINKING: thinking, PROMPTS: rest - logged})

    def _estimate(self, *, written: range, received: range) -> Amounts:
        """What the agent wrote in some turns and received in others, in the provider's tokens."""
        found: Amounts = {}
        for turn in written:
            add(found, self._written[turn], self._token_ratio)
        for turn in received:
            add(found, self._received[turn], self._token_ratio)
        return found

    def _shrink(self, tokens: float) -> None:
        """Take tokens off `held` as clients and providers do: old thinking first, then old tool output."""
        outputs = [item for item in self.held if item[0] == TOOL_OUTPUT]
        history = [item for item in self.held if item != PREFIX]
        for items in ([THINKING], outputs, history, [PREFIX]):
            sizes = {item: self.held[item] for item in items}
            taken = min(tokens, sum(sizes.values()))
            if taken > 0:
                add(self.held, shared(taken, sizes), -1)
                tokens -= taken


def shared(total: float, weights: Mapping[Item, float]) -> Amounts:
    """A total divided among items by their weights. With no weight at all it counts as prompts."""
    whole = sum(weights.values())
    if whole <= 0:
        return {PROMPTS: total}
    share = total / whole
    return {item: weight * share for item, weight in weights.items()}


def add(amounts: Amounts, more: Mapping[Item, float], times: float = 1) -> Amounts:
    """Add to `amounts` in place, and return it."""
    for item, amount in more.items():
        amounts[item] = amounts.get(item, 0) + amount * times
    return amounts


def _written(turn: Turn) -> Amounts:
    calls = sum(estimate_tokens(call.text) + CALL_TOKENS for call in turn.calls)
    words = estimate_tokens(turn.assistant_text)
    if not calls and not words:
        words = 1
    return {CALLS: calls, REPLIES: words}


def _received(turn: Turn) -> Amounts:
    found: Amounts = {PROMPTS: sum(map(estimate_tokens, turn.user_texts + turn.instructions))}
    for output in turn.outputs:
        size = output.tokens + CALL_TOKENS + turn.wrapper_tokens / len(turn.outputs)
        add(found, {(TOOL_OUTPUT, label(output.call)): size})
    return found
