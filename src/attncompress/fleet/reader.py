"""The `Reader` of a proxy replica: each conversation's calls go to the scoring replica that holds its KV cache."""

from collections.abc import Sequence
from threading import Lock
from typing import Any

from cachetools import LRUCache
from ray.exceptions import RayActorError, RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from attncompress.errors import AttnCompressError, ModelError
from attncompress.history.text import digest
from attncompress.reading import ModelInfo, Offsets, Prompt, Reading

TIMEOUT_SECONDS = 120
"""For one call, the wait for a replica included. Clients give up on a silent request after 300 s."""

STARTS_BYTES = 32 * 2**20


class RemoteReader:
    def __init__(self, handle: DeploymentHandle[Any]) -> None:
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
            answers = self._call("token_starts", list(new.values()))
            found = {key: starts.copy() for key, starts in zip(new, answers, strict=True)}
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
                answer = _result(handle.remote(*arguments))
            except RayActorError:
                # The replica died. Another has none of its cache, and gives the same answer more slowly.
                answer = _result(handle.remote(*arguments))
        except (RayError, RayServeException, TimeoutError) as error:
            reason = str(error).strip().rpartition("\n")[2] or type(error).__name__
            raise ModelError(f"no scoring replica answered: {reason}") from error
        if isinstance(answer, AttnCompressError):
            raise answer
        return answer


def _weight(starts: Offsets) -> int:
    """Bytes that it takes in the cache. Only a copy may go there: an array from Ray pins its whole message."""
    return starts.nbytes + 400


def _result(response: Any) -> Any:
    try:
        return response.result(timeout_s=TIMEOUT_SECONDS)
    except TimeoutError:
        response.cancel()
        raise
