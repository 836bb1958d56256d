"""A scoring replica, and the `Reader` through which proxy replicas use it."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache
from ray import serve
from ray.exceptions import RayActorError, RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from attncompress.engine import LocalReader
from attncompress.errors import AttnCompressError, ModelError
from attncompress.fleet.queue import FairQueue
from attncompress.fleet.replica import settle_in
from attncompress.reading import ModelInfo, Offsets, Prompt, Reading
from attncompress.settings import load_settings
from attncompress.text import digest

TIMEOUT_SECONDS = 120
"""For one call, the wait for a replica included. Clients give up on a silent request after 300 s."""

STARTS_BYTES = 32 * 2**20


class ScoringReplica:
    """One model with its KV cache. Expected errors are returned: Serve would log a traceback for each one raised."""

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
        try:
            async with self._queue.turn(prompt.conversation):
                return await asyncio.wrap_future(self._thread.submit(self._reader.read, prompt))
        except AttnCompressError as error:
            return error

    async def counters(self) -> tuple[str, dict[str, int]]:
        counts = {**asdict(self._reader.counters()), "refused": self._queue.refused, "waiting": len(self._queue)}
        return serve.get_replica_context().replica_id.unique_id, counts


class RemoteReader:
    def __init__(self, handle: DeploymentHandle) -> None:
        self._handle = handle
        self._info: ModelInfo | None = None
        self._starts: LRUCache[str, Offsets] = LRUCache(STARTS_BYTES, getsizeof=_weight)
        self._lock = Lock()

    def info(self) -> ModelInfo:
        self._info = self._info or self._call("info")
        return self._info

    def token_starts(self, texts: Sequence[str]) -> list[Offsets]:
        """Every request asks about its whole history. Only texts that are new here travel."""
        keys = list(map(digest, texts))
        with self._lock:
            known = {key: self._starts[key] for key in keys if key in self._starts}
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
            # Copies, because an array from Ray keeps its whole message in shared memory.
            found = dict(zip(new, map(np.array, self._call("token_starts", list(new.values()))), strict=True))
            with self._lock:
                self._starts.update({key: starts for key, starts in found.items() if _weight(starts) <= STARTS_BYTES})
            known |= found
        return [known[key] for key in keys]

    def read(self, prompt: Prompt) -> Reading:
        reading: Reading = self._call("read", prompt, conversation=prompt.conversation)
        return reading

    def _call(self, method: str, *arguments: Any, conversation: str = "") -> Any:
        handle = self._handle.options(method_name=method, session_id=conversation)
        try:
            try:
                answer = _ask(handle, arguments)
            except RayActorError:
                # The replica died. Another has none of its cache, and gives the same answer more slowly.
                answer = _ask(handle, arguments)
        except (RayError, RayServeException, TimeoutError) as error:
            reason = str(error).strip().rpartition("\n")[2] or type(error).__name__
            raise ModelError(f"no scoring replica answered: {reason}") from error
        if isinstance(answer, AttnCompressError):
            raise answer
        return answer


def _weight(starts: Offsets) -> int:
    return starts.nbytes + 400


def _ask(handle: DeploymentHandle, arguments: tuple[Any, ...]) -> Any:
    response: Any = handle.remote(*arguments)
    try:
        return response.result(timeout_s=TIMEOUT_SECONDS)
    except TimeoutError:
        response.cancel()
        raise
