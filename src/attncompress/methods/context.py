"""All that a method is told about one request, and what it reports back."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from attncompress.billing.prices import Prices, Usage, prices_for
from attncompress.billing.thinking import ThinkingRules
from attncompress.cuts.decision import Cut, Decision
from attncompress.cuts.render import Recall
from attncompress.formats.api import Caching
from attncompress.formats.request import Request
from attncompress.history.prompts import RequestKind
from attncompress.history.turns import History, Slot
from attncompress.settings import Edits, Folding, Settings, Thinking
from attncompress.store.sent import SentRequest


@dataclass(kw_only=True)
class Stats:
    """Figures about one request. Sizes of the history are estimates, at four bytes a token."""

    raw_tokens: int = 0
    sent_tokens: int = 0
    edited: bool = False
    """Something that the previous request held is sent differently now."""
    rewritten_tokens: int = 0
    """Tokens from the first such change to the end of the previous request. The cache loses them."""
    voids_reasoning: bool = False
    """The edit invalidates bound thinking of the task in hand."""
    over_context: bool = False
    """The history does not fit `max_context`, even with every cut that is allowed."""
    seconds: float = 0.0

    scored_tokens: int = 0
    """Tokens of old output that were scored."""
    model_tokens: int = 0
    """Tokens that went through the scoring model."""
    unread_tokens: int = 0
    """Scored tokens that the scoring model did not read in time, and that text signals scored alone."""
    windowed: bool = False
    """The scoring model read the history in several windows, so the result is approximate."""
    llm_input_tokens: int = 0
    """Tokens that a baseline sent to its LLM."""
    llm_output_tokens: int = 0


@dataclass(frozen=True, kw_only=True)
class Context:
    """One request, the options that hold for it, and the request before it. `options.context_for` builds one."""

    request: Request
    settings: Settings
    owner: str = ""
    model: str | None = None
    recall: Recall = field(default_factory=Recall)
    edits: Edits = "auto"
    thinking_setting: Thinking = "auto"
    fold_setting: Folding = "auto"
    kind: RequestKind = "main"
    too_long: int = 0
    """How many times the provider has refused this request as too long."""
    adds_breakpoints: bool = True
    provider_can_drop_thinking: bool = False
    """The caller is able to ask the provider to discard invalidated thinking, so we need not leave it out."""
    thinking_is_separable: bool = True
    """False if the caller cannot send a turn without its thinking."""
    dry_run: bool = False
    now: float = 0.0
    """The request's time, in seconds since the epoch."""

    previous: SentRequest | None = None
    """None for a conversation that is new to us."""
    cache_key: str = ""
    """Names this conversation's part of the scoring model's KV cache. It differs between owners."""
    stats: Stats = field(default_factory=Stats)
    """The one thing here that a method changes: it adds what its work has cost."""

    @property
    def history(self) -> History:
        return self.request.history

    @cached_property
    def inherited(self) -> Decision:
        """What the previous request sent, as far as this one may send it again.

        Its `state` may have been written by another method, so every key in it needs a default.
        """
        if self.previous is None:
            return Decision()
        decision = self.previous.decision
        # A result without its call is refused, so a fold has to be undone if one of its calls is answered once more.
        late = {call_id for turn in self.history.turns[self.previous.turns - 1 :] for call_id in turn.late_answers}
        if late:
            called = [n for n, turn in enumerate(self.history.turns) if not late.isdisjoint(turn.call_ids)]
            decision = decision.with_folds(
                [fold for fold in decision.folds if not set(fold.turns).intersection(called)]
            )
        if self.may_refer:
            return decision
        standalone: Mapping[Slot, Cut] = {slot: cut for slot, cut in decision.cuts.items() if not cut.has_reference}
        return decision.with_cuts(standalone)

    @property
    def recorded_turns(self) -> int:
        """The length of the previous request, or 0 if we know of none."""
        return self.previous.turns if self.previous else 0

    @property
    def seen_turns(self) -> int:
        """The turns that the provider has been sent before. In a conversation new to us, that is all but the last."""
        return self.previous.turns if self.previous else max(len(self.history.turns) - 1, 0)

    @property
    def missed_requests(self) -> bool:
        """Whether the latest reply answered a request that did not come through us, and so went uncut."""
        return self.recorded_turns < len(self.history.turns) - 1

    @property
    def idle_seconds(self) -> float:
        """The time since the previous request."""
        return self.now - self.previous.sent_at if self.previous else 0.0

    @property
    def usage(self) -> Usage | None:
        """What the provider counted for the previous request."""
        return self.previous.usage if self.previous else None

    @cached_property
    def may_refer(self) -> bool:
        """Whether an output may point to an earlier one. It may not where the provider could clear that one."""
        return not self.request.api.may_lose_outputs(self.request.body or {})

    @cached_property
    def may_fold(self) -> bool:
        """Whether the user, the API and the model allow folds, and the agent could recall what is in one."""
        is_wanted = self.fold_setting != "never" and self.edits != "never" and bool(self.recall)
        return is_wanted and self.request.api.may_fold(self.model)

    @cached_property
    def prefix_hash(self) -> str:
        """A hash of what the provider caches ahead of the messages. A change of it loses the whole cache."""
        return self.request.prefix_hash(self.model)

    @cached_property
    def thinking(self) -> ThinkingRules:
        return ThinkingRules(
            history=self.history,
            model=self.model,
            user_allows_drop=self.thinking_setting != "keep",
            is_separable=self.thinking_is_separable,
            edits=self.edits,
            provider_can_drop=self.provider_can_drop_thinking,
            before=self.previous.decision if self.previous else Decision(),
            recorded_turns=self.recorded_turns,
            cannot_be_repeated=self.previous is not None and self.previous.cannot_be_repeated,
        )

    @cached_property
    def caching(self) -> Caching:
        """How the provider caches this request, by the request itself, the settings and earlier replies."""
        caching = self.request.caching(self.model)
        if self.previous and not self.previous.has_cache:
            caching = replace(caching, enabled=False)
        lifetime = self.settings.cache_lifetime
        if lifetime and caching.lifetime is None:
            caching = replace(caching, lifetime=lifetime, expiry=lifetime)
        if not self.adds_breakpoints:
            caching = replace(caching, free_breakpoints=0)
        return caching

    @cached_property
    def prices(self) -> Prices:
        size = self.usage.input if self.usage else self.history.tokens
        return prices_for(self.model, self.settings, tokens=size, lifetime=self.caching.lifetime)
