"""What every adapter shares: one compressor for one set of settings, recall, and the fall-back."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from functools import partial
from threading import Lock
from typing import Any, Self, Unpack

from attncompress.billing.prices import Usage
from attncompress.compressor import Compressor, Payload
from attncompress.errors import SettingsError, StoreError
from attncompress.fallback import compress_or_hold
from attncompress.formats import APIS
from attncompress.options import Options
from attncompress.recall import tool
from attncompress.result import Result
from attncompress.settings import RecallKind, load_settings
from attncompress.store.base import Tally

_compressors: dict[str, Compressor] = {}
_lock = Lock()


def shared_compressor(**settings: Any) -> Compressor:
    """Frameworks build and copy their plug-ins freely, and each new compressor would start with empty caches."""
    chosen = load_settings(**settings)
    key = chosen.model_dump_json(chosen.given)
    with _lock:
        if key not in _compressors:
            _compressors[key] = Compressor(**settings)
        return _compressors[key]


def usage_in(reported: Mapping[str, Any] | None) -> Usage | None:
    """From a reply's `usage` in Chat Completions, Responses or Messages."""
    found = (api.usage({k: n for k, n in api.counts_in({"usage": reported}) if n is not None}) for api in APIS.values())
    # Messages and Responses share a name for input. The one that it is knows the cache reads.
    return max(filter(None, found), key=lambda usage: usage.read is not None, default=None)


class Adapter:
    """`recall` is the way that the framework offers. It holds unless the user has set another."""

    def __init__(
        self, recall: RecallKind, settings: Mapping[str, Any], compressor: Compressor | None = None, owner: str = ""
    ) -> None:
        if compressor and settings:
            raise SettingsError(f"give either a compressor or settings such as {min(settings)!r}, not both")
        self.compressor = compressor or shared_compressor(**settings)
        chosen = self.compressor.settings
        self.recall = chosen.recall if "recall" in chosen.given else recall
        self.owner = owner
        self.fallbacks = 0
        """Requests on which compression failed."""

    def compress(self, payload: Payload, **options: Unpack[Options]) -> Result | None:
        """Compress, or on a failure repeat the earlier cuts. This never raises. None means: send the original."""
        options = {"recall": self.recall, "owner": self.owner, **options}
        outcome = compress_or_hold(self.compressor, payload, options)
        if outcome.error:
            self._count_failure(options["owner"])
        return outcome.result

    def observe(self, result: Result | None, usage: Usage | None) -> None:
        """Tell what the provider counted. Frameworks fill in zeros where it did not say."""
        if result and usage and usage.input:
            self.compressor.record_reply(result, usage)

    def answer(self, call: Mapping[str, Any] | str, owner: str | None = None) -> tool.Answer:
        """Answer the arguments of an `expand` call, or an `attncompress expand` command."""
        return tool.answer(partial(self.compressor.expand, owner=self.owner if owner is None else owner), call)

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of the plug-in that holds this adapter shares it: a store and a model cannot be copied."""
        return self

    def _count_failure(self, owner: str) -> None:
        with _lock:
            self.fallbacks += 1
        with suppress(StoreError):
            self.compressor.store.add_to_tally(owner, Tally(date.today().isoformat(), "", {"failures": 1}))
