"""The pipeline: request, history, schedule, store, request."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack, get_args

from attncompress import deadline
from attncompress.billing.binding import first_editable_turn, has_unrecorded_thinking, is_bound
from attncompress.billing.models import family_of
from attncompress.billing.prices import Usage, prices_for
from attncompress.cuts.decision import Decision, Work
from attncompress.cuts.excerpt import Place, excerpt
from attncompress.cuts.render import Cut, Recall
from attncompress.errors import SettingsError, StoreError
from attncompress.formats import Parser, Request
from attncompress.history.prompts import RequestKind
from attncompress.history.text import digest
from attncompress.history.turns import History
from attncompress.methods.base import Schedule, Situation, Terms
from attncompress.methods.table import build_schedule
from attncompress.reading import Reader
from attncompress.result import Result, summarise
from attncompress.settings import Edits, RecallKind, Settings, Thinking, ignored_settings, load_settings
from attncompress.store import open_store
from attncompress.store.base import Store
from attncompress.store.lineage import Lineage
from attncompress.store.plan import Plan
from attncompress.store.plans import Plans

Payload = Sequence[Mapping[str, Any]] | Mapping[str, Any]
"""A message list, or a whole request body with `messages`, `input` or `contents`."""

# These say where and how fast the work is done, not what is decided.
_OPERATIONAL = {"store", "store_limit_mb", "store_days", "device", "kv_budget_mb", "deadline", "recall", "edits"}

log = logging.getLogger(__name__)


class Options(TypedDict, total=False):
    """What may differ from one request to the next."""

    model: str | None
    """The agent's model, which sets the prices and the rules. Default: the body's."""
    format: str | None
    """chat, responses, anthropic, gemini or converse. Default: detected."""
    recall: RecallKind
    """Overrides the setting."""
    recall_name: str | None
    """The tool or command that markers name. Default: `expand`, or `attncompress expand`."""
    edits: Edits
    """Overrides the setting."""
    thinking: Thinking
    """Overrides the setting."""
    kind: RequestKind | None
    """main, side or subagent, where the caller knows. A side request is also recognised by its last message."""
    too_long: int
    """How many times the provider has refused this request as too long. `auto` cuts deeper each time, up to four."""
    breakpoints: bool
    """False adds no cache breakpoint, for a server that refuses them."""
    drops_voided: bool
    """The caller will ask the provider to drop thinking that an edit voids, so it need not be left out."""
    at: float | None
    """The request's time, in seconds since the epoch. Default: now."""
    owner: str
    """Keeps the users of a shared store apart."""
    dry_run: bool
    """Store nothing. For counting tokens: the result must not be sent to a model."""


class Compressor:
    """Compresses the requests of any number of conversations. Safe to share between threads."""

    def __init__(
        self, *, reader: Reader | None = None, clock: Callable[[], float] = time.time, **settings: Any
    ) -> None:
        """`store` may be a ready `Store`, in place of the setting."""
        store = settings.pop("store") if isinstance(settings.get("store"), Store) else None
        self.settings, self._clock, self._parse = load_settings(**settings), clock, Parser()
        _warn_of_ignored(self.settings, reader)
        self.store: Store = store or open_store(self.settings)
        self.plans = Plans(self.store)
        self._schedule: Schedule = build_schedule(self.settings, reader)

    def compress(self, messages: Payload, **options: Unpack[Options]) -> Result:
        """Return the request to send in place of this one, which is left as it is."""
        started, now = time.perf_counter(), self._now(options)
        request, lineage = self._open(messages, options)
        too_long = options.get("too_long", 0)
        if request.is_held_by_server or (_kind(request, options) == "side" and not too_long):
            return self.hold(messages, **options)
        previous = self.plans.find_despite_failure(lineage) if too_long else self.plans.find(lineage)
        terms = self._terms(request, options, previous)
        # A retry is saved again for its time: it has refreshed the provider's cache.
        overrule = bool(too_long) or (previous is not None and lineage.is_retry_of(previous))
        plan, work, voids_reasoning = self._decide(lineage, terms, previous, now, options)
        try:
            if not options.get("dry_run"):
                plan = self.plans.save(lineage, plan, previous, overrule=overrule)
        except StoreError:
            if not too_long:
                raise
            # The session is stuck unless something is cut. With no original stored, no marker may promise a recall.
            terms = replace(terms, recall=Recall("none"))
            plan, work, voids_reasoning = self._decide(lineage, terms, previous, now, options)
            plan = self.plans.save_despite_failure(lineage, plan, previous, overrule=True)
        result = summarise(request, terms, lineage, plan, previous, work, time.perf_counter() - started)
        result.stats.voids_reasoning = voids_reasoning
        return result

    def hold(
        self, messages: Payload, *, uncut: bool = False, drop_thinking: bool = False, **options: Unpack[Options]
    ) -> Result:
        """Make no new cut: earlier cuts stay and new outputs go whole. Works while the store is down.

        This is the fall-back for when `compress` fails or takes too long; a `compress` of the same request that ends
        later yields to it. `uncut` drops the earlier cuts too, and `drop_thinking` all thinking so far, for good.
        """
        started, now = time.perf_counter(), self._now(options)
        request, lineage = self._open(messages, options)
        history = request.history
        previous = None if request.is_held_by_server else self.plans.find_despite_failure(lineage)
        terms = self._terms(request, options, previous)
        decision = Decision()
        if not (uncut or request.is_held_by_server):
            decision = _inherited(previous, terms)
            voided_until = _voided_until(history, terms, decision, previous)
            if self._may_have_cut_unrecorded(history, terms, previous):
                voided_until = len(history.turns)
            decision = replace(decision, thinking_from=max(decision.thinking_from, voided_until))
        if drop_thinking:
            decision = replace(decision, thinking_from=len(history.turns))
        plan = replace(_plan(lineage, terms, decision, previous, now), is_held=True)
        if not (options.get("dry_run") or request.is_held_by_server):
            plan = self.plans.save_despite_failure(lineage, plan, previous, overrule=uncut or drop_thinking)
        return summarise(request, terms, lineage, plan, previous, Work(), time.perf_counter() - started)

    def reinstate(self, result: Result) -> None:
        """Make this result the one that stands for its request, after deeper cuts with `too_long` have not helped."""
        lineage = Lineage(result.request.history, result.owner, result.plan.policy)
        self.plans.save_despite_failure(lineage, result.plan, None, overrule=True)

    def observe(
        self,
        result: Result,
        *,
        input_tokens: int,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int = 0,
        output_tokens: int = 0,
    ) -> None:
        """Tell what the provider counted for this result's request. `input_tokens` includes the cached ones."""
        result.plan.usage = Usage(input_tokens, cache_read_tokens, cache_write_tokens, output_tokens)
        try:
            self.plans.save_usage(result.owner, result.plan)
        except StoreError as error:
            log.warning("only this process knows the usage of a reply: %s", error)

    def expand(
        self,
        id: str,
        start: Place | None = None,
        end: Place | None = None,
        *,
        pattern: str | None = None,
        paged: bool = False,
        owner: str = "",
    ) -> str:
        """The original of a cut output: all of it, lines start to end (from 1, both included), or a search."""
        return excerpt(self.plans.original(owner, id), start, end, pattern, paged)

    def cuts_of(self, conversation: str, *, owner: str = "") -> list[Cut]:
        """The cuts in the latest request of a conversation, which `Result.conversation` names."""
        return self.plans.latest_cuts(owner, conversation)

    def close(self) -> None:
        self._parse.clear()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _policy(self) -> str:
        return self.settings.model_dump_json(exclude=_OPERATIONAL)

    def _now(self, options: Options) -> float:
        return self._clock() if (at := options.get("at")) is None else at

    def _decide(
        self, lineage: Lineage, terms: Terms, previous: Plan | None, now: float, options: Options
    ) -> tuple[Plan, Work, bool]:
        """The plan for this request, what making it cost, and whether it voids bound thinking."""
        if previous and lineage.repeats(previous) and not terms.too_long:
            decision = replace(_inherited(previous, terms), work=Work())
        else:
            decision = self._schedule(_situation(lineage, terms, previous, now))
        deadline.check()
        voided_until = _voided_until(lineage.history, terms, decision, previous)
        if not options.get("drops_voided"):
            decision = replace(decision, thinking_from=max(decision.thinking_from, voided_until))
        return _plan(lineage, terms, decision, previous, now), decision.work, bool(voided_until)

    def _may_have_cut_unrecorded(self, history: History, terms: Terms, previous: Plan | None) -> bool:
        """Whether bound thinking may rest on cuts that the store has lost, and that `hold` cannot make again."""
        cuts_on_arrival = bool(terms.recall) and self.settings.arrival != "none"
        if self.settings.method != "auto" or terms.thinking == "keep":
            return False
        if not cuts_on_arrival and (terms.edits == "never" or not history.task_starts):
            return False
        return has_unrecorded_thinking(history, terms.model, previous.turns if previous else 0)

    def _open(self, messages: Payload, options: Options) -> tuple[Request, Lineage]:
        _check(options)
        request = self._parse(messages, options.get("format"), options.get("owner", ""))
        model, recall, edits = self._choices(request, options)
        policy = digest(self._policy, model or "", repr(recall), edits)
        return request, Lineage(request.history, options.get("owner", ""), policy)

    def _choices(self, request: Request, options: Options) -> tuple[str | None, Recall, Edits]:
        recall = Recall(options.get("recall", self.settings.recall) or "none", options.get("recall_name"))
        return options.get("model") or request.model, recall, options.get("edits") or self.settings.edits

    def _terms(self, request: Request, options: Options, previous: Plan | None) -> Terms:
        model, recall, edits = self._choices(request, options)
        caching = replace(request.caching(model), enabled=previous is None or previous.has_cache)
        if (lifetime := self.settings.cache_lifetime) and caching.lifetime is None:
            caching = replace(caching, lifetime=lifetime, expiry=lifetime)
        size = previous.usage.input if previous and previous.usage else request.history.tokens
        prices = prices_for(model, self.settings, tokens=size, lifetime=caching.lifetime)
        body, thinking = request.body or {}, options.get("thinking") or self.settings.thinking
        return Terms(
            *(
                model,
                prices,
                caching if options.get("breakpoints", True) else replace(caching, free_breakpoints=0),
                recall,
                edits,
            ),
            thinking=thinking if family_of(model).optional_thinking else "keep",
            references=not request.api.may_lose_outputs(body),
            cached_prefix=request.cached_prefix(model),
            is_subagent=options.get("kind") == "subagent",
            too_long=options.get("too_long", 0),
        )


def _warn_of_ignored(settings: Settings, reader: Reader | None) -> None:
    if ignored := ignored_settings(settings) + ["reader"] * (reader is not None and not settings.uses_model):
        has_idle_model = settings.method == "auto" and not {"scoring_model", "reader"}.isdisjoint(ignored)
        advice = "; it uses a model only with rank_by=attention" * has_idle_model
        log.warning("the method %s ignores %s%s", settings.method, ", ".join(ignored), advice)


def _check(options: Options) -> None:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword {min(unknown)!r}; settings go to Compressor(...)")
    for name, choices in (
        ("recall", get_args(RecallKind)),
        ("edits", get_args(Edits)),
        ("thinking", get_args(Thinking)),
        ("kind", get_args(RequestKind)),
    ):
        if (value := options.get(name)) is not None and value not in choices:
            raise SettingsError(f"{name}={value!r} is not valid: choose {', '.join(choices)}")


def _kind(request: Request, options: Options) -> RequestKind:
    """A subagent has side requests too, so what the request shows outranks what the caller says."""
    return "side" if request.is_side_request else options.get("kind") or "main"


def _inherited(previous: Plan | None, terms: Terms) -> Decision:
    """What the previous request sent, as far as this one may send it again."""
    if previous is None:
        return Decision()
    return previous.decision if terms.references else previous.decision.without_references()


def _voided_until(history: History, terms: Terms, decision: Decision, previous: Plan | None) -> int:
    """The turn after the last whose thinking this decision's edit has voided; 0 if it sends none such."""
    first = decision.first_change(previous.decision, history, previous.turns) if previous else None
    if previous is None or first is None:
        return 0
    last_bound = first_editable_turn(history, terms.model, max(decision.thinking_from, previous.decision.thinking_from))
    return last_bound + 1 if first < last_bound else 0


def _plan(lineage: Lineage, terms: Terms, decision: Decision, previous: Plan | None, now: float) -> Plan:
    turns = lineage.history.turns
    if previous:
        is_void = previous.restored and is_bound(lineage.history, terms.model)
        earliest = len(turns) if is_void else previous.decision.thinking_from
        decision = replace(decision, thinking_from=max(decision.thinking_from, earliest))
    return Plan(
        *(lineage.conversation(previous), lineage.spines[-1], lineage.exacts[-1], lineage.policy),
        turns=len(turns),
        sent_at=now,
        decision=decision,
        output_ids=[turn.output_ids for turn in turns],
        stem=lineage.stem,
        cache_misses=previous.misses_with_reply if previous else 0,
    )


def _situation(lineage: Lineage, terms: Terms, previous: Plan | None, now: float) -> Situation:
    situation = Situation(lineage.history, terms, digest(lineage.owner, lineage.conversation(previous)))
    if previous is None:
        return situation
    earlier = _inherited(previous, terms)
    return replace(
        situation,
        cuts=earlier.cuts,
        memo=earlier.memo,
        seen=previous.turns,
        idle=now - previous.sent_at,
        usage=previous.usage,
        thinking_from=earlier.thinking_from,
    )
