"""What a conversation's context is made of. The provider's counts give the sizes, and the log's text the shares."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median

from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Turn
from attncompress.logs import Reply
from attncompress.spend.labels import label

Item = tuple[str, str]
"""A part of the bill, and within it the tool or the cause, if any."""
Amounts = dict[Item, float]

TOOL_OUTPUT, MISSES = "tool_output", "cache_misses"
PREFIX, CALLS, THINKING, REPLIES = ("fixed_prefix", ""), ("calls", ""), ("thinking", ""), ("replies", "")
PROMPTS, OTHER_REQUESTS = ("prompts", ""), ("other_requests", "")

TELLING_TOKENS = 1000
"""In a smaller turn, the client's own additions hide the size of the text."""
SCALES = (0.8, 2.4)
DENSEST = 2
"""Logs and hashes take up to this many times the tokens of usual text. More is something that the log leaves out."""
CALL_TOKENS = 25
"""The wrapping of a call or of its result."""


class Context:
    """Is shown the replies of the live history in order, each with its turn."""

    def __init__(self, turns: Sequence[Turn], placed: Sequence[tuple[int, Reply]]) -> None:
        self.held: Amounts = defaultdict(float)
        self._turns, self._received = turns, list(map(_received, turns))
        self._last: tuple[int, Reply, Amounts] | None = None
        ratios = [
            (later.context - reply.context - reply.output) / size
            for (turn, reply), (next_turn, later) in pairwise(placed)
            if next_turn == turn + 1 and (size := sum(self._received[turn].values())) > TELLING_TOKENS
        ]
        self._scale = min(max(median(ratios), SCALES[0]), SCALES[1]) if ratios else 1.0
        """The provider's tokens for one of our estimate."""

    def advance(self, turn: int, reply: Reply) -> tuple[Amounts, Amounts]:
        """The tokens that this request added to `held`, and those of its output."""
        added = self._growth(turn, reply.context, *self._last) if self._last else self._opening(turn, reply.context)
        add(self.held, added)
        output = self._output(self._turns[turn], reply)
        self._last = turn, reply, output
        return added, output

    def _output(self, turn: Turn, reply: Reply) -> Amounts:
        written = _written(turn)
        unseen = max(reply.output - self._scale * sum(written.values()), 0) if reply.thinks else 0
        thinking = min(reply.reasoning or unseen, reply.output)
        return {THINKING: thinking} | shared(reply.output - thinking, written)

    def _opening(self, turn: int, context: int) -> Amounts:
        """A fork or a compaction starts with turns that it did not ask for."""
        history = self._estimate(range(turn), range(turn))
        size = min(sum(history.values()), context)
        return {PREFIX: context - size} | (shared(size, history) if size else {})

    def _growth(self, turn: int, context: int, last_turn: int, last: Reply, output: Amounts) -> Amounts:
        said = {item: tokens for item, tokens in output.items() if item != THINKING}
        came = self._estimate(range(last_turn + 1, turn), range(last_turn, turn))
        growth: float = context - last.context
        said_size, came_size = sum(said.values()), sum(came.values())
        if growth < 0:
            growth = min(said_size + came_size, max(context - self.held[PREFIX], 0))
            self._shrink(last.context + growth - context)
        if growth <= said_size + came_size:
            return shared(growth, add(came, said))
        # Some models are not sent their thinking again, which shows in the growth.
        thinking = min(output[THINKING], growth - said_size - came_size)
        rest = growth - said_size - thinking
        seen = min(rest, came_size * DENSEST)
        return add(add(shared(seen, came), said), {THINKING: thinking, PROMPTS: rest - seen})

    def _estimate(self, written: range, received: range) -> Amounts:
        found: Amounts = {}
        for sizes in (*(_written(self._turns[n]) for n in written), *(self._received[n] for n in received)):
            add(found, sizes, self._scale)
        return found

    def _shrink(self, tokens: float) -> None:
        """Clients and providers drop old thinking first, then old tool output."""
        for part in (THINKING[0], TOOL_OUTPUT, "", PREFIX[0]):
            some = {i: size for i, size in self.held.items() if i[0] == part or (not part and i != PREFIX)}
            if (taken := min(tokens, sum(some.values()))) > 0:
                add(self.held, shared(taken, some), -1)
                tokens -= taken


def shared(total: float, weights: Mapping[Item, float]) -> Amounts:
    whole = sum(weights.values())
    return {item: total * weight / whole for item, weight in weights.items()} if whole > 0 else {PROMPTS: total}


def add(amounts: Amounts, more: Mapping[Item, float], times: float = 1) -> Amounts:
    for item, amount in more.items():
        amounts[item] = amounts.get(item, 0) + amount * times
    return amounts


def _written(turn: Turn) -> Amounts:
    calls = sum(estimate_tokens(call.text) + CALL_TOKENS for call in turn.calls)
    return {CALLS: calls, REPLIES: estimate_tokens(turn.assistant_text) or int(not calls)}


def _received(turn: Turn) -> Amounts:
    found: Amounts = {PROMPTS: sum(map(estimate_tokens, turn.user_texts + turn.instructions))}
    for output in turn.outputs:
        size = output.tokens + CALL_TOKENS + turn.wrapper_tokens / len(turn.outputs)
        add(found, {(TOOL_OUTPUT, label(output.call)): size})
    return found
