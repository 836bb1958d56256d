"""What it would cost if the agent fetched every piece of evidence that it lacked."""

from attncompress.bench.evidence import Items, items_in, missing
from attncompress.bench.prompt import CALL_TOKENS
from attncompress.history import Output
from attncompress.prices import Prices


class Recalls:
    """Before an action that quotes missing evidence, one more turn fetches the whole outputs that hold it.

    They stay in the context to the end of the run, so this errs on the costly side.
    """

    def __init__(self, prices: Prices) -> None:
        self.turns = 0
        self.cost = 0.0
        self._prices = prices
        self._texts: list[str] = []
        self._tokens = 0

    def charge(self, lacking: Items, outputs: list[Output], request_tokens: int, edited: bool) -> None:
        """Account for one request. `edited` says that it broke the cache, so that fetched text is written again."""
        read, write = self._prices.read, self._prices.write
        self.cost += self._tokens * (write if edited else read)
        lacking = missing(lacking, self._texts)
        fetched = 0
        for output in reversed(outputs) if lacking else ():
            if lacking & items_in(output.text):
                lacking -= items_in(output.text)
                self._texts.append(output.text)
                fetched += output.tokens + CALL_TOKENS
        if fetched:
            self.turns += 1
            self.cost += (request_tokens + self._tokens) * read + fetched * write
            self._tokens += fetched
