"""What one answered request cost, with and without us, and what of that could have been avoided."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from attncompress.billing import misses
from attncompress.billing.counterfactual import resized
from attncompress.billing.models import family_of
from attncompress.billing.money import cost_of
from attncompress.billing.prices import Prices, Usage, compaction_window, context_window, prices_for
from attncompress.formats.api import Tool, cache_controls
from attncompress.history.recalls import is_recall_tool
from attncompress.history.text import digest, estimate_tokens
from attncompress.history.turns import Output
from attncompress.recall import tool
from attncompress.result import Result
from attncompress.settings import Settings
from attncompress.stats.causes import count_of
from attncompress.stats.counts import SHADOW, Counts
from attncompress.stats.names import named
from attncompress.stats.savings import Saving
from attncompress.stats.signs import Signs

MOST_TOOLS = 500

_OUR_TOOL = Tool(tool.NAME, tool.DESCRIPTION, entry={"description": tool.DESCRIPTION, "input_schema": tool.SCHEMA})


def passed_through(model: str, usage: Usage, settings: Settings, shadow: bool) -> Counts:
    """The bill of a request that we could not change. It saved nothing, and is still a part of the whole."""
    return _money(uncut=usage, cut=usage, model=model, settings=settings, lifetime=None, shadow=shadow)


def notes_key(result: Result) -> str:
    """The key under which the next request looks for this one's `Bill.notes`."""
    if result.request.history.turns:
        return result.entry.request.record_key
    return _opening_key(result)


def earlier_notes_key(result: Result) -> str:
    """The `notes_key` of the request before this one."""
    previous = result.context.previous
    if previous:
        return previous.record_key
    return _opening_key(result) if len(result.request.history.turns) == 1 else ""


def _opening_key(result: Result) -> str:
    """A conversation's first request is not stored, and only its task ties it to the second."""
    return digest("opening", result.request.history.task)


class Bill:
    """The bill of one answered request. `earlier` are the `notes` of the previous request's."""

    def __init__(
        self, result: Result, usage: Usage | None, *, earlier: Mapping[str, Any], signs: Signs, shadow: bool
    ) -> None:
        self._signs = signs
        self._result = result
        self._context = result.context
        self._reported = usage
        self._shadow = shadow
        self._turns = result.request.history.turns
        self._is_unbroken = not self._context.missed_requests
        """No request of this conversation has gone past us since the previous one that we know."""
        self._earlier = earlier if self._is_unbroken else {}
        self._body = result.request.body or {}
        self._tools = list(result.request.api.tools(self._body))

    def counts(self) -> Counts:
        context = self._context
        counts = _money(
            uncut=self._usage_as_uncut,
            cut=self.usage_as_cut,
            model=context.model,
            settings=context.settings,
            lifetime=context.caching.lifetime,
            shadow=self._shadow,
        )
        counts["no_usage"] = int(self._reported is None)
        if self._reported:
            usage = self._reported
            prices = self._prices(usage)
            counts.update(self._miss(usage, prices))
            counts.update(self._definitions(usage, prices))
        return counts

    @cached_property
    def notes(self) -> dict[str, Any]:
        """What the next request's bill needs, on whichever replica that is counted."""
        harmless = set(self._earlier.get("harmless", ()))
        outlived = self._earlier.get("outlived", 0)
        if self._read_history:
            harmless.update(self._changed_prefix)
            outlived = max(outlived, self._idle_seconds)
        return {
            **self._prefix,
            "at": self._context.now,
            "input": self._usage.input,
            "output": self._usage.output,
            "reply": self._reply_tokens,
            "spared": self._removed if self._reported else None,
            "token_ratio": self._result.decision.token_ratio,
            "never_counted": self._never_counted,
            "rereads": [[*output.slot, output.id] for output in self._caused_rereads],
            "harmless": sorted(harmless),
            "outlived": outlived,
        }

    @cached_property
    def usage_as_cut(self) -> Usage:
        """The usage of the cut request: the real one, or in shadow the one that it would have had."""
        return self._saving.cut(self._usage) if self._shadow else self._usage

    @property
    def newly_removed(self) -> int:
        """The tokens that we take out of this request, and did not take out of the one before."""
        return self._saving.newly_removed(self._usage, is_cut=not self._shadow)

    @property
    def lost_cache_usd(self) -> float:
        """What the cut request costs beyond one that finds all its history in the cache. 0 if that was lost anyway."""
        if not self._saving.cache_was_kept:
            return 0.0
        usage = self.usage_as_cut
        as_hit = resized(usage, size=usage.input, read=usage.input - self._saving.new_tokens)
        prices = self._prices(usage)
        return max(prices.dollars(usage) - prices.dollars(as_hit), 0.0)

    def usd_to_resend(self, tokens: int) -> float:
        """What this many tokens of history would add to each later request."""
        tokens = max(tokens, 0)
        return self._context.prices.dollars(Usage(input=tokens, read=tokens if self._context.caching.enabled else 0))

    @property
    def needs_cuts(self) -> bool:
        """Whether the request fitted the model's context window only because of our cuts."""
        if self._shadow or not self._reported:
            return False
        return bool(self._context.too_long) or self._outgrew(context_window(self._context.model))

    @property
    def _usage_as_uncut(self) -> Usage:
        # Past the window the client alone would have compacted, and carried no more than it does under us.
        if self._shadow or self._outgrew(compaction_window(self._context.model)):
            return self._usage
        return self._saving.uncut(self._usage)

    def _prices(self, usage: Usage) -> Prices:
        context = self._context
        return prices_for(context.model, context.settings, tokens=usage.input, lifetime=context.caching.lifetime)

    def _outgrew(self, window: int) -> bool:
        return self._usage.input <= window < self._usage.input + self._removed

    @cached_property
    def _usage(self) -> Usage:
        return self._reported or self._saving.guess(is_cut=not self._shadow)

    @cached_property
    def _removed(self) -> int:
        return self._saving.removed(self._usage, is_cut=not self._shadow)

    @cached_property
    def _saving(self) -> Saving:
        has_changed = bool(self._suspects - {misses.UNCACHED, misses.IDLE})
        return Saving(
            result=self._result,
            definitions=self._definition_tokens,
            our_definition=self._our_definition_tokens,
            cache_was_kept=not self._suspects if self._is_unbroken else self._may_have_been_cached,
            removed_before=None if has_changed else self._removed_before,
            reply_tokens=self._reply_tokens,
            caused_rereads={output.slot for output in self._caused_rereads},
        )

    @cached_property
    def _caused_rereads(self) -> list[Output]:
        """Those of this history. In shadow the agent has seen everything, so we have caused none."""
        if self._shadow:
            return []
        outputs = []
        for turn, index, output_id in self._earlier.get("rereads", ()):
            # The client may have compacted or rewound its history since.
            in_place = self._context.history.outputs_in(turn, turn + 1)[index : index + 1]
            outputs += [output for output in in_place if output.id == output_id]
        return outputs + [reread.output for reread in self._signs.rereads if reread.is_plain]

    @property
    def _removed_before(self) -> int | None:
        """What was removed from the previous request, by the token ratio as it is known now."""
        removed: int | None = self._earlier.get("spared")
        if removed is None:
            return None
        ratio = self._result.decision.token_ratio
        correction: float = self._earlier.get("never_counted", 0) * (ratio - self._earlier.get("token_ratio", ratio))
        return removed + round(correction)

    @property
    def _never_counted(self) -> int:
        """Estimated tokens that were cut on arrival, so that no reply has shown their real size."""
        tokens: int = self._earlier.get("never_counted", 0)
        if self._turns and not (self._shadow or self._follows_sibling):
            tokens += self._turns[-1].tokens - self._result.view.turn_tokens[-1]
        return tokens

    @cached_property
    def _sizes(self) -> list[int]:
        """The estimated tokens of each tool's definition."""
        return [_size(one) for one in self._tools]

    @property
    def _definition_tokens(self) -> int:
        return sum(self._sizes)

    @property
    def _our_definition_tokens(self) -> int:
        declared = sum(map(_size, self._our_tools))
        if not declared and self._context.recall.kind == "tool":
            # A script's description lists it, or in shadow it would be there.
            return _size(_OUR_TOOL)
        return 0 if self._shadow else declared

    @cached_property
    def _our_tools(self) -> list[Tool]:
        return [one for one in self._tools if is_recall_tool(one.name, one.description)]

    @property
    def _follows_sibling(self) -> bool:
        """Whether the previous request, such as a retry or a side request, followed the same reply as this one."""
        return self._context.previous is not None and self._context.previous.turns == len(self._turns)

    @property
    def _reply_tokens(self) -> int:
        """The size of the agent's latest reply, or 0 if we did not see it."""
        if self._follows_sibling:
            return int(self._earlier.get("reply", 0))
        usage = self._context.usage if self._is_unbroken else None
        return int(self._earlier.get("output", usage.output if usage else 0))

    @cached_property
    def _prefix(self) -> dict[str, str]:
        """A hash of each thing that the provider caches ahead of the messages, by the cause that its change is."""
        request = self._result.request
        model = self._context.model
        system = request.history.system.removeprefix(request.api.uncached_system(self._body, model))
        return {
            misses.SWITCHED: digest(model or ""),
            misses.TOOLS: digest(request.api.cached_tools(self._body)),
            misses.SYSTEM: digest(system),
            misses.PARAMETERS: digest(request.api.cached_parameters(self._body)),
        }

    @cached_property
    def _changed_prefix(self) -> set[str]:
        return {cause for cause, now in self._prefix.items() if self._earlier.get(cause, now) != now}

    @property
    def _idle_seconds(self) -> float:
        if self._context.previous:
            return self._context.idle_seconds
        return float(self._context.now - self._earlier.get("at", self._context.now))

    @cached_property
    def _opening_tokens(self) -> float:
        estimate = self._definition_tokens + self._result.request.history.opening_tokens
        return self._result.decision.token_ratio * estimate

    @property
    def _read_history(self) -> bool:
        """Whether the reply shows that this conversation's own entry was in the cache, and not just a shared prefix."""
        read = (self._reported.read or 0) if self._reported else 0
        is_most = 2 * read > self._earlier.get("input", 0)
        return is_most and read > self._opening_tokens + misses.SMALLEST_MISS

    @cached_property
    def _suspects(self) -> set[str]:
        """The things, apart from our edits, that can have cost this request the cache.

        Replies outrank beliefs: a change or a pause after which the history was once read is no suspect again.
        """
        usage = self._reported
        suspects = set()
        has_shown_cache = self._result.entry.request.cache_misses is None
        if self._context.previous and usage and not (has_shown_cache or usage.read or usage.written):
            suspects.add(misses.UNCACHED)
        # A new system prompt makes the whole history look rewritten.
        if self._result.client_edited and not (self._follows_sibling or misses.SYSTEM in self._changed_prefix):
            suspects.add(misses.REWRITTEN)
        if self._read_history:
            return suspects
        suspects |= self._changed_prefix.difference(self._earlier.get("harmless", ()))
        expiry = self._context.caching.expiry
        if expiry and self._idle_seconds > max(expiry, self._earlier.get("outlived", 0)):
            suspects.add(misses.IDLE)
        return suspects

    @property
    def _may_have_been_cached(self) -> bool:
        """Whether the provider may hold a history that reached it without us. In doubt it does, which saves least."""
        usage = self._reported
        if usage is None or usage.read:
            return True
        if usage.read is None or (family_of(self._context.model).breakpoints and not usage.written):
            return False
        is_deferred = bool(self._our_tools) and not any(map(_size, self._our_tools))
        if self._context.recall.kind == "tool" and not is_deferred:
            # Our tool comes first in the prompt, so it may be why nothing was read.
            return True
        # Nothing was read, which shows a cold cache only if the opening would have had an entry of its own.
        has_breakpoint = any(any(cache_controls(self._body.get(field))) for field in ("system", "tools"))
        has_entry = has_breakpoint or not self._context.caching.breakpoints
        return not (has_entry and self._opening_tokens > misses.SMALLEST_MISS)

    def _miss(self, usage: Usage, prices: Prices) -> dict[str, float]:
        """The count and the cost of this request's cache miss, if it had one."""
        suspects = self._suspects
        sent_before = min(self._earlier.get("input", 0), usage.input)
        if self._result.stats.edited and not self._shadow:
            suspects = suspects | {misses.OUR_EDIT}
            sent_before = min(sent_before, usage.input - self._saving.new_tokens)
        elif self._follows_sibling and self._result.client_edited:
            sent_before = min(sent_before, usage.input - self._saving.new_tokens)
        missed = sent_before - (usage.read or 0)
        if missed < misses.SMALLEST_MISS:
            return {}
        name = count_of(misses.cause_of_miss(suspects))
        as_hit = resized(usage, size=usage.input, read=sent_before)
        return {name: 1, f"{name}_usd": prices.dollars(usage) - prices.dollars(as_hit)}

    def _definitions(self, usage: Usage, prices: Prices) -> dict[str, float]:
        """What each tool's definition cost, and which tools were called. Definitions come first in the cache."""
        token = Usage(input=1, read=1) if usage.read else Usage(input=1, written=min(usage.written, 1))
        price = self._saving.token_ratio * prices.dollars(token)
        # One with no description is the provider's own, whose calls are not in the history as calls.
        sized = zip(self._tools, self._sizes, strict=True)
        clients = [(one.name, size) for one, size in sized if one.description and one not in self._our_tools]
        counts = {named("defined", name): price * size for name, size in clients[:MOST_TOOLS]}
        new_turns = self._turns[self._context.recorded_turns :] if self._earlier else self._turns
        called = {call.name for turn in new_turns for call in turn.calls}
        return counts | {named("called", name): 1 for name in called}


def _size(one: Tool) -> int:
    """The estimated tokens that a tool's definition adds to the prompt."""
    if one.entry and one.entry.get("defer_loading"):
        return 0
    return estimate_tokens(json.dumps(one.entry or one.description, ensure_ascii=False, separators=(",", ":")))


def _money(
    *, uncut: Usage, cut: Usage, model: str | None, settings: Settings, lifetime: float | None, shadow: bool
) -> Counts:
    counts = Counts(unpriced=int(not prices_for(model).input_per_token))
    prefix = SHADOW if shadow else ""
    for side, usage in (("raw", uncut), ("sent", cut)):
        cost = cost_of(usage, model, settings, lifetime=lifetime)
        counts[f"{prefix}{side}_bill"] = cost.tokens
        counts[f"{prefix}{side}_usd"] = cost.usd
    return counts
