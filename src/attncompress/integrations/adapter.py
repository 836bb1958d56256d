"""What every adapter shares: one compressor for one set of settings, recall, the fall-back, shadow and counting."""

import logging
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any, Self, Unpack

from attncompress.billing.prices import Usage
from attncompress.compressor import Compressor, Payload
from attncompress.cuts.reasons import Reason
from attncompress.errors import SettingsError
from attncompress.fallback import compress_or_hold
from attncompress.formats import APIS
from attncompress.options import Options
from attncompress.recall import tool
from attncompress.result import Result
from attncompress.settings import RecallKind, load_settings
from attncompress.stats.arms import OUTSIDE, Arms
from attncompress.stats.counter import Exchange, RequestCounter
from attncompress.stats.names import shadow_of

log = logging.getLogger(__name__)

_compressors: dict[str, Compressor] = {}
_lock = Lock()


def shared_compressor(**settings: Any) -> Compressor:
    """The one compressor for these settings. Frameworks copy plug-ins freely, and a new one has empty caches."""
    chosen = load_settings(**settings)
    key = chosen.model_dump_json(chosen.given)
    with _lock:
        if key not in _compressors:
            _compressors[key] = Compressor(**settings)
        return _compressors[key]


def usage_in(reported: Mapping[str, Any] | None) -> Usage | None:
    """The usage in a reply's field `usage`, in the format of Chat Completions, Responses or Messages."""
    readings = []
    for api in APIS.values():
        counts = {name: count for name, count in api.counts_in({"usage": reported}) if count is not None}
        usage = api.usage(counts)
        if usage:
            readings.append(usage)
    # Messages and Responses share a name for input. Only the right one of the two finds the cache reads.
    return max(readings, key=lambda usage: usage.read is not None, default=None)


class Adapter:
    """Compresses and counts the requests of one framework's plug-in."""

    def __init__(
        self,
        recall: RecallKind,
        settings: Mapping[str, Any],
        compressor: Compressor | None = None,
        owner: str = "",
        *,
        client: str = "",
        shadow: bool | None = None,
    ) -> None:
        """Take either settings or a ready compressor.

        Args:
            recall: The way to recall that the framework offers. It holds unless the user has set another.
            client: The framework's name in `stats`.
            shadow: Overrides the setting.
        """
        if compressor and settings:
            raise SettingsError(f"give either a compressor or settings such as {min(settings)!r}, not both")
        self.compressor = compressor or shared_compressor(**settings)
        chosen = self.compressor.settings
        self.recall = chosen.recall if "recall" in chosen.given else recall
        self.shadow = chosen.shadow if shadow is None else shadow
        self.owner = owner
        self.fallbacks = 0
        """Requests on which compression failed."""
        self._arms = Arms(self.compressor.store, 0 if self.shadow else chosen.holdout)
        self._counters = {kind: RequestCounter(self.compressor, shadow=kind, client=client) for kind in (False, True)}
        """By whether they count requests in shadow."""

    @property
    def adds_tool(self) -> bool:
        """Whether the agent is to be given the `expand` tool. In shadow it gets nothing of ours."""
        return self.recall == "tool" and not self.shadow

    def compress(
        self, payload: Payload, *, headers: Mapping[str, str] | None = None, **options: Unpack[Options]
    ) -> Result | None:
        """Compress, or on a failure repeat the earlier cuts. This never raises. None means: send the original.

        In shadow the result's `messages` and `body` are the original ones, and the rest tells what would have been cut.
        So it is for a session that is held out. `headers` name the session.
        """
        options = {"recall": self.recall, "owner": self.owner, **options}
        owner = options["owner"]
        place = self._arms.place_of(
            payload, format=options.get("format"), owner=owner, headers=headers or {}, kind=options.get("kind")
        )
        in_shadow = self.shadow or place.is_held_out
        if in_shadow:
            options["owner"] = shadow_of(owner)
        result, error = compress_or_hold(self.compressor, payload, options)
        if error:
            with _lock:
                self.fallbacks += 1
        if result and in_shadow:
            return replace(result, messages=list(result.request.messages), body=payload)
        return result

    def observe(
        self,
        result: Result | None,
        usage: Usage | None,
        *,
        model: str = "",
        owner: str | None = None,
        headers: Mapping[str, str] | None = None,
        events: Mapping[str, int] | None = None,
    ) -> None:
        """Count an answered request for `stats`, and hand its usage back to the compressor. This never raises.

        `result` is what `compress` gave. `counter.Exchange` explains the other arguments.
        """
        owner = self.owner if owner is None else owner
        place = self._arms.remembered(owner, headers or {}) or OUTSIDE
        in_shadow = result.context.owner == shadow_of(owner) if result else self.shadow or place.is_held_out
        happened = Counter(events)
        if result is None or Reason.HELD in result.decision.obstacles:
            happened["failures"] = 1
        if result and result.request.is_held_by_server:
            happened["server_held"] = 1
            result = None
        exchange = Exchange(
            owner=owner,
            arrived=result.context.now if result else time.time(),
            result=result,
            model=model,
            headers=headers or {},
            # Frameworks fill in zeros where the provider reported nothing.
            usage=usage if usage and usage.input else None,
            events=happened,
            place=place,
        )
        try:
            self._counters[in_shadow].count(exchange)
            self._counters[in_shadow].save()
        except Exception:
            log.exception("a request will be missing from `stats`")

    def answer(self, call: Mapping[str, Any] | str, owner: str | None = None) -> tool.Answer:
        """Answer the arguments of an `expand` call, or an `attncompress expand` command."""
        expand = partial(self.compressor.expand, owner=self.owner if owner is None else owner)
        return tool.answer(expand, call)

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of the plug-in that holds this adapter shares it: a store and a model cannot be copied."""
        return self
