"""Conversations take turns at one scoring model."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from attncompress.errors import ModelError

MOST_WAITING = 24
MOST_OF_ONE_CONVERSATION = 4


class FairQueue:
    """Each conversation has one place in the line. Its other readings join the end as that one leaves."""

    def __init__(self) -> None:
        self.refused = 0
        self._counts: Counter[str] = Counter()
        self._places: dict[str, asyncio.Lock] = {}
        self._model = asyncio.Lock()

    def __len__(self) -> int:
        return self._counts.total()

    @asynccontextmanager
    async def turn(self, conversation: str) -> AsyncIterator[None]:
        # Once it is half full, the room that is left is for conversations that have no place yet.
        share = MOST_OF_ONE_CONVERSATION if len(self) < MOST_WAITING // 2 else 1
        if len(self) >= MOST_WAITING or self._counts[conversation] >= share:
            self.refused += 1
            raise ModelError("the scoring replica is overloaded; add replicas")
        self._counts[conversation] += 1
        try:
            async with self._places.setdefault(conversation, asyncio.Lock()), self._model:
                yield
        finally:
            self._counts[conversation] -= 1
            if not self._counts[conversation]:
                del self._counts[conversation], self._places[conversation]
