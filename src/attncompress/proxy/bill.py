"""What one answered request cost, with and without us, and what of that could have been avoided."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from attncompress.billing.prices import Prices, Usage, context_window, prices_for
from attncompress.formats.api import Tool
from attncompress.history.recalls import is_recall_tool
from attncompress.history.text import digest, estimate_tokens
from attncompress.proxy.rewrite import Job
from attncompress.recall import tool
from attncompress.result import Result
from attncompress.settings import Settings
from attncompress.stats import causes
from attncompress.stats.counts import SHADOW, Counts
from attncompress.stats.names import named
from attncompress.stats.savings import Comparison

MOST_TOOLS = 500

_OUR_TOOL = Tool(tool.NAME, tool.DESCRIPTION, entry={"description": tool.DESCRIPTION, "input_schema": tool.SCHEMA})


def passed_through(job: Job, usage: Usage, settings: Settings, shadow: bool) -> Counts:
    """It saved nothing, and is still a part of the bill."""
    return _money(usage, usage, job.model, settings, None, shadow)


class Bill:
    def __init__(self, result: Result, usage: Usage | None, earlier: Mapping[str, Any], shadow: bool) -> None:
        """`earlier` are the `notes` of the previous request's bill."""
        self._result = result
        self._reported = usage
        self._earlier = earlier
        self._shadow = shadow
        self._settings = result.context.settings
        request = result.request
        self._tools = list(request.api.tools(request.body or {}))
        self._prefix = {
            causes.SWITCHED: digest(result.context.model or ""),
            causes.TOOLS: digest(request.api.cached_tools(request.body or {})),
            causes.SYSTEM: digest(request.history.system),
        }

    def counts(self) -> Counts:
        context = self._result.context
        usage = self._usage
        uncut = usage if self._shadow else self._comparison.uncut(usage)
        counts = _money(uncut, self.usage_as_cut, context.model, self._settings, context.caching.lifetime, self._shadow)
        counts.update(recalls=self._comparison.recalls, no_usage=int(self._reported is None))
        if self._reported:
            prices = prices_for(context.model, self._settings, tokens=usage.input, lifetime=context.caching.lifetime)
            counts.update(self._miss(usage, prices) | self._definitions(usage, prices))
        return counts

    @cached_property
    def notes(self) -> dict[str, Any]:
        """What the next request's bill needs, on whichever replica that is counted."""
        spared = self._comparison.spared(self._usage, cut=not self._shadow) if self._reported else None
        return {**self._prefix, "input": self._usage.input, "spared": spared}

    @cached_property
    def usage_as_cut(self) -> Usage:
        """The usage of the cut request: the real one, or in shadow the one that it would have had."""
        return self._comparison.cut(self._usage) if self._shadow else self._usage

    @cached_property
    def _usage(self) -> Usage:
        return self._reported or self._comparison.guess(cut=not self._shadow)

    @property
    def needs_cuts(self) -> bool:
        """Whether the request fitted the model's context window only because of our cuts."""
        if self._shadow or not self._reported:
            return False
        if self._result.context.too_long:
            return True
        uncut = self._reported.input + self._comparison.spared(self._reported, cut=True)
        return self._reported.input <= context_window(self._result.context.model) < uncut

    @cached_property
    def _comparison(self) -> Comparison:
        ours = sum(_size(one) for one in self._tools if is_recall_tool(one.name, one.description))
        if not ours and self._result.context.recall.kind == "tool":
            ours = _size(_OUR_TOOL)  # A script's description lists it, or in shadow it would be there.
        elif self._shadow:
            ours = 0
        carried = None if self._change else self._earlier.get("spared")
        return Comparison(self._result, sum(map(_size, self._tools)), ours, self._cause is None, carried)

    @cached_property
    def _change(self) -> str | None:
        """The first thing that the client has changed since the previous request."""
        changed = (cause for cause, now in self._prefix.items() if self._earlier.get(cause, now) != now)
        return next(changed, causes.REWRITTEN if self._result.client_edited else None)

    @cached_property
    def _cause(self) -> str | None:
        """What, apart from us, has cost this request the cache."""
        result, usage = self._result, self._reported
        if result.context.previous is None:
            return None
        if result.entry.request.cache_misses is not None and usage and not (usage.read or usage.written):
            return causes.UNCACHED
        expiry = result.context.caching.expiry
        return causes.IDLE if expiry and result.context.idle_seconds > expiry else self._change

    def _miss(self, usage: Usage, prices: Prices) -> dict[str, float]:
        edited = self._result.stats.edited and not self._shadow
        old = usage.input - self._comparison.new_tokens if edited else usage.input
        missed = min(self._earlier.get("input", 0), old) - (usage.read or 0)
        if missed < causes.SMALLEST_MISS:
            return {}
        name = causes.count_of(self._cause or (causes.OUR_EDIT if edited else causes.UNEXPLAINED))
        paid = Usage(missed, 0, min(missed, usage.written))
        return {name: 1, f"{name}_usd": prices.dollars(paid) - prices.dollars(Usage(missed, missed))}

    def _definitions(self, usage: Usage, prices: Prices) -> dict[str, float]:
        """They come first, so any read covers them."""
        token = Usage(1, 1) if usage.read else Usage(1, 0, min(usage.written, 1))
        price = self._comparison.scale * prices.dollars(token)
        # One with no description is the provider's own, whose calls are not in the history as calls.
        own = (t for t in self._tools if t.description and not is_recall_tool(t.name, t.description))
        counts = {named("defined", one.name): price * _size(one) for one in list(own)[:MOST_TOOLS]}
        previous = self._result.context.previous
        turns = self._result.request.history.turns[previous.turns if previous and self._earlier else 0 :]
        return counts | {named("called", name): 1 for name in {call.name for turn in turns for call in turn.calls}}


def _size(one: Tool) -> int:
    if one.entry and one.entry.get("defer_loading"):
        return 0
    return estimate_tokens(json.dumps(one.entry or one.description, ensure_ascii=False, separators=(",", ":")))


def _money(
    raw: Usage, sent: Usage, model: str | None, settings: Settings, lifetime: float | None, shadow: bool
) -> Counts:
    counts, prefix = Counts(), SHADOW * shadow
    for side, usage in (("raw", raw), ("sent", sent)):
        # Uncut, a request may be in a dearer tier.
        prices = prices_for(model, settings, tokens=usage.input, lifetime=lifetime)
        counts.update({f"{prefix}{side}_bill": prices.cost(usage), f"{prefix}{side}_usd": prices.dollars(usage)})
        counts["unpriced"] = int(not prices.input_per_token)
    return counts
