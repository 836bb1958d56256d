"""A scoring replica: one model with its KV cache. `reader.py` is its client."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from ray import serve

from attncompress.engine import LocalReader
from attncompress.errors import AttnCompressError
from attncompress.fleet.queue import FairQueue
from attncompress.fleet.replica import settle_in
from attncompress.reading import ModelInfo, Offsets, Prompt, Reading
from attncompress.settings import load_settings


class ScoringReplica:
    def __init__(self, settings: dict[str, Any]) -> None:
        settle_in()
        self._reader = LocalReader(load_settings(**settings))
        self._info = self._reader.info()  # Loads the model, so that Serve sends nothing here until it can be read.
        self._queue = FairQueue()
        self._thread = ThreadPoolExecutor(1, "model")

    async def info(self) -> ModelInfo:
        return self._info

    async def token_starts(self, texts: Sequence[str]) -> list[Offsets]:
        return await asyncio.to_thread(self._reader.token_starts, texts)

    async def read(self, prompt: Prompt) -> Reading | AttnCompressError:
        """An expected error is returned, because Serve logs a traceback for each one that is raised."""
        try:
            async with self._queue.turn(prompt.conversation):
                return await asyncio.wrap_future(self._thread.submit(self._reader.read, prompt))
        except AttnCompressError as error:
            return error

    async def counters(self) -> tuple[str, dict[str, int]]:
        counts = {**asdict(self._reader.counters()), "refused": self._queue.refused, "waiting": len(self._queue)}
        return serve.get_replica_context().replica_id.unique_id, counts
