"""What it would cost if the agent fetched every piece of evidence that it lacked."""

from attncompress.billing.prices import Prices
from attncompress.history.turns import Output
from attncompress.lab.bench.caches import shared_start
from attncompress.lab.bench.evidence import Items, items_in, missing
from attncompress.lab.bench.prompt import CALL_TOKENS, Piece, Prompt


class Recalls:
    """Before an action that quotes missing evidence, one more turn fetches the whole outputs that hold it.

    They stay in the context, uncut, to the end of the run, so this errs on the costly side. The cache is perfect.
    """

    def __init__(self, prices: Prices) -> None:
        self.turns = 0
        self.cost = 0.0
        self._prices = prices
        self._previous: list[Piece] = []
        self._texts: list[str] = []
        self._fetches: list[tuple[int, int]] = []  # pieces before it, tokens

    def charge(self, lacking: Items, outputs: list[Output], prompt: Prompt) -> None:
        """Account for the next request of the run."""
        read, write = self._prices.read, self._prices.write
        cached = len(shared_start(self._previous, prompt.pieces))
        self._previous = prompt.pieces
        self.cost += sum(tokens * (read if place <= cached else write) for place, tokens in self._fetches)
        if fetched := self._fetch(missing(lacking, self._texts), outputs):
            self.turns += 1
            self.cost += (prompt.tokens + sum(tokens for _, tokens in self._fetches)) * read + fetched * write
            self._fetches.append((len(prompt.pieces), fetched))

    def _fetch(self, lacking: Items, outputs: list[Output]) -> int:
        tokens = 0
        for output in reversed(outputs) if lacking else ():
            if lacking & items_in(output.text):
                lacking -= items_in(output.text)
                self._texts.append(output.text)
                tokens += output.tokens + CALL_TOKENS
        return tokens
