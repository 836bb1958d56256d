"""Two simulated prompt caches. Each is shown a run's requests in order, and says how each is billed."""

from itertools import accumulate, takewhile

from attncompress.billing.prices import Usage
from attncompress.lab.bench.prompt import BilledPrompt, Piece

LOOK_BACK = 20
SHORTEST_ENTRY = 1024
ENTRY_REQUESTS = 20
"""How long an unused entry lives: five minutes, at 15 seconds a turn."""


def shared_start(first: list[Piece], second: list[Piece]) -> list[Piece]:
    return [piece for piece, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))]


class PrefixCache:
    """The best case: whatever a request shares with the one before it is read, and the rest is written."""

    def __init__(self) -> None:
        self._previous: list[Piece] = []

    def __call__(self, prompt: BilledPrompt) -> Usage:
        read = sum(piece.tokens for piece in shared_start(self._previous, prompt.pieces))
        self._previous = prompt.pieces
        return Usage(input=prompt.tokens, read=read, written=prompt.tokens - read)


class BreakpointCache:
    """Anthropic's rules: entries exist only at breakpoints, and a breakpoint finds one only a short way back.

    Besides the prompt's own marks, the client sets one after the system prompt and one at the end.
    """

    def __init__(self) -> None:
        self._last_used: dict[int, int] = {}
        self._now = 0

    def __call__(self, prompt: BilledPrompt) -> Usage:
        self._now += 1
        pieces = prompt.pieces
        sizes = list(accumulate((piece.tokens for piece in pieces), initial=0))
        prefixes = list(accumulate(pieces, lambda prefix, piece: hash((prefix, piece)), initial=0))
        system = sum(1 for _ in takewhile(lambda piece: piece.kind == "system", pieces))
        marks = [mark for mark in (system, *prompt.marks, len(pieces)) if sizes[mark] >= SHORTEST_ENTRY]
        hits = [self._look_back(pieces, prefixes, mark) for mark in marks]
        self._last_used.update((prefixes[end], self._now) for end in (*hits, *marks))
        read, cached = sizes[max(hits, default=0)], sizes[max(marks, default=0)]
        return Usage(input=sizes[-1], read=read, written=cached - read)

    def _look_back(self, pieces: list[Piece], prefixes: list[int], mark: int) -> int:
        """The number of pieces in the longest live entry that this breakpoint reaches."""
        positions = 0
        for end in range(mark, 0, -1):
            if self._last_used.get(prefixes[end], -ENTRY_REQUESTS) + ENTRY_REQUESTS >= self._now:
                return end
            kind = pieces[end - 1].kind
            # A run of calls, or of results, is one position.
            positions += not (kind in ("call", "result") and pieces[end - 2].kind == kind)
            if positions == LOOK_BACK:
                break
        return 0
