"""The pipeline: parse a request, find the one before it, decide what to change, save that, and apply it."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self, Unpack

from attncompress import deadline
from attncompress.billing.prices import Usage
from attncompress.billing.thinking import dropping_thinking
from attncompress.cuts.decision import Cut, Decision
from attncompress.cuts.excerpt import Place
from attncompress.cuts.reasons import Reason
from attncompress.cuts.render import Recall
from attncompress.errors import StoreError
from attncompress.formats import Parser
from attncompress.history.text import digest
from attncompress.methods.base import Method, build_method
from attncompress.methods.context import Context
from attncompress.options import Options, check_options, context_for
from attncompress.reading import Reader
from attncompress.result import Result
from attncompress.settings import OPERATIONAL_SETTINGS, Settings, ignored_settings, load_settings
from attncompress.store import open_store
from attncompress.store.archive import Archive, Peers
from attncompress.store.base import Store
from attncompress.store.keys import ConversationKeys
from attncompress.store.sent import Entry, SentRequest

Payload = Sequence[Mapping[str, Any]] | Mapping[str, Any]
"""A message list, or a whole request body with `messages`, `input` or `contents`."""

log = logging.getLogger(__name__)


class _Opened(NamedTuple):
    """A request that has been parsed and looked up, and awaits its decision."""

    context: Context
    keys: ConversationKeys
    previous_entry: Entry | None
    """The archive's entry for `context.previous`."""
    started: float
    """By `time.perf_counter`."""


class Compressor:
    """Compresses the requests of any number of conversations. Safe to share between threads."""

    def __init__(
        self,
        *,
        reader: Reader | None = None,
        clock: Callable[[], float] = time.time,
        peers: Peers | None = None,
        **settings: Any,
    ) -> None:
        """`store` and `method` may be ready objects, in place of those settings. `peers` is for replicas."""
        store = settings.pop("store") if isinstance(settings.get("store"), Store) else None
        method = settings.pop("method") if callable(settings.get("method")) else None
        self.settings = load_settings(**settings)
        _warn_of_ignored_settings(self.settings, reader)
        self.store: Store = store or open_store(self.settings)
        self.archive = Archive(self.store, peers)
        self._method: Method = method or build_method(self.settings, reader)
        self._parser = Parser()
        self._clock = clock

    def compress(self, messages: Payload, **options: Unpack[Options]) -> Result:
        """Return the request to send in place of this one, which is left as it is."""
        opened = self._parse(messages, options)
        context = opened.context
        if context.request.is_held_by_server:
            return self._pass_through(opened)
        if context.too_long:
            return self._shorten(self._look_up(opened, despite_failure=True))
        if context.kind == "side":
            return self._hold(self._look_up(opened, despite_failure=True), Reason.SIDE_REQUEST)
        opened = self._look_up(opened, despite_failure=False)
        previous = opened.context.previous
        # A retry, or a request that differs from an earlier one only in its last message, goes as that one did.
        is_repeat = previous is not None and opened.keys.repeats(previous)
        decision = opened.context.inherited if is_repeat else self._method(opened.context)
        # A retry is saved again for its time, because it has refreshed the provider's cache.
        is_retry = previous is not None and opened.keys.is_retry_of(previous)
        return self._finish(opened, decision, overwrite=is_retry)

    def hold(
        self, messages: Payload, *, uncut: bool = False, drop_thinking: bool = False, **options: Unpack[Options]
    ) -> Result:
        """Make no new cut: earlier cuts stay and new outputs go whole. This works while the store is down.

        It is the fall-back for when `compress` fails or takes too long. A `compress` of the same request that ends
        later yields to it. `uncut` drops the earlier cuts and folds too, and `drop_thinking` all thinking so far, for
        good.
        """
        opened = self._parse(messages, options)
        if opened.context.request.is_held_by_server:
            return self._pass_through(opened)
        reason = Reason.PAUSED if options.get("_paused") else Reason.HELD
        opened = self._look_up(opened, despite_failure=True)
        return self._hold(opened, reason, uncut=uncut, drop_thinking=drop_thinking)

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
        self.record_reply(result, Usage(input_tokens, cache_read_tokens, cache_write_tokens, output_tokens))

    def record_reply(
        self, result: Result, usage: Usage, *, notes: Mapping[str, Any] | None = None, in_store: bool = True
    ) -> None:
        """The one way by which a reply's usage reaches the next request's `Context.previous`.

        Without `in_store` only this process learns it, and the call never waits.
        """
        answered = replace(result.entry.request, usage=usage, notes=notes or {})
        try:
            self.archive.update(result.context.owner, replace(result.entry, request=answered), in_store=in_store)
        except StoreError as error:
            log.warning("only this process knows the usage of a reply: %s", error)

    def reinstate(self, result: Result) -> None:
        """Make this result the one that stands for its request, after deeper cuts with `too_long` have not helped."""
        self.archive.save_despite_failure(self._keys(result.context), result.entry, None, overwrite=True)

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
        """The original of a cut output: all of it, lines start to end (from 1, both included), or a search.

        The id of a fold lists or searches its outputs. With `.3` added, it names the output of the fold's third call.
        """
        return self.archive.expand(owner, id, start, end, pattern=pattern, paged=paged)

    def cuts_of(self, conversation: str, *, owner: str = "") -> list[Cut]:
        """The cuts in the latest request of a conversation, which `Result.conversation` names."""
        return list(self.archive.latest_decision(owner, conversation).cuts.values())

    def close(self) -> None:
        self._parser.clear()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _deciding_settings(self) -> str:
        """The settings that bear on what is decided, as the text that goes into a request's settings hash."""
        return self.settings.model_dump_json(exclude=OPERATIONAL_SETTINGS)

    def _keys(self, context: Context) -> ConversationKeys:
        parts = [self._deciding_settings, context.model or "", repr(context.recall), context.edits]
        # Only a difference from the setting is added, so that stored requests keep their hashes.
        if context.thinking_setting != self.settings.thinking:
            parts.append(context.thinking_setting)
        if context.fold_setting != "auto":
            parts.append(f"fold={context.fold_setting}")
        return ConversationKeys(history=context.history, owner=context.owner, settings_hash=digest(*parts))

    def _parse(self, messages: Payload, options: Options) -> _Opened:
        started = time.perf_counter()
        now = self._clock()
        check_options(options)
        request = self._parser(messages, options.get("format"), options.get("owner", ""))
        context = context_for(request, self.settings, options, now)
        return _Opened(context=context, keys=self._keys(context), previous_entry=None, started=started)

    def _look_up(self, opened: _Opened, *, despite_failure: bool) -> _Opened:
        """Add the request that this one continues."""
        keys = opened.keys
        entry = self.archive.find_despite_failure(keys) if despite_failure else self.archive.find(keys)
        previous = entry.request if entry else None
        cache_key = digest(keys.owner, keys.conversation(previous))
        context = replace(opened.context, previous=previous, cache_key=cache_key)
        return opened._replace(context=context, previous_entry=entry)

    def _pass_through(self, opened: _Opened) -> Result:
        """The provider holds a part of this history, so nothing can be changed and nothing is stored."""
        return _result(opened, _entry(opened, Decision()))

    def _shorten(self, opened: _Opened) -> Result:
        """Decide anew on a request that the provider has refused as too long, with the store or without it."""
        try:
            return self._finish(opened, self._method(opened.context), overwrite=True)
        except StoreError:
            # The session is stuck unless something is cut. With no original stored, no marker may promise a recall.
            opened = opened._replace(context=replace(opened.context, recall=Recall("none")))
            return self._finish(opened, self._method(opened.context), overwrite=True, despite_failure=True)

    def _hold(self, opened: _Opened, reason: Reason, *, uncut: bool = False, drop_thinking: bool = False) -> Result:
        """Repeat the earlier cuts, and note `reason` as why no new one is made."""
        context = opened.context
        if uncut and context.previous:
            # The caller has learned that the provider never saw the cuts that we have on record.
            whole = Decision(context.previous.decision.other_changes)
            context = replace(context, previous=replace(context.previous, decision=whole))
            opened = opened._replace(context=context)
        decision = replace(context.inherited, obstacles=[reason])
        if drop_thinking:
            decision = dropping_thinking(decision, len(context.history.turns), Reason.REFUSED)
        elif context.settings.method == "auto" and not uncut and reason is not Reason.PAUSED:
            cuts_on_arrival = bool(context.recall) and context.settings.arrival != "none"
            decision = context.thinking.without_unsafe_thinking(decision, cuts_on_arrival=cuts_on_arrival)
        return self._finish(opened, decision, overwrite=uncut or drop_thinking, despite_failure=True, is_held=True)

    def _finish(
        self,
        opened: _Opened,
        decision: Decision,
        *,
        overwrite: bool,
        despite_failure: bool = False,
        is_held: bool = False,
    ) -> Result:
        """Make a decision valid for the model's thinking, save it with the originals, and only then apply it."""
        if not is_held:
            deadline.check()
        context = opened.context
        invalidated_until = context.thinking.invalidated_until(decision)
        context.stats.voids_reasoning = bool(invalidated_until)
        entry = _entry(opened, context.thinking.made_valid(decision, invalidated_until), is_held=is_held)
        if not context.dry_run:
            save = self.archive.save_despite_failure if despite_failure else self.archive.save
            entry = save(opened.keys, entry, opened.previous_entry, overwrite=overwrite)
        return _result(opened, entry)


def _entry(opened: _Opened, decision: Decision, *, is_held: bool = False) -> Entry:
    context = opened.context
    keys = opened.keys
    request = SentRequest(
        conversation=keys.conversation(context.previous),
        action_hash=keys.action_hashes[-1],
        content_hash=keys.content_hashes[-1],
        stem_hash=keys.stem_hash,
        settings_hash=keys.settings_hash,
        turns=len(context.history.turns),
        sent_at=context.now,
        decision=decision,
        output_ids=[turn.output_ids for turn in context.history.turns],
        cache_misses=context.previous.cache_misses_with_reply if context.previous else 0,
    )
    return Entry(request=request, is_held=is_held)


def _result(opened: _Opened, entry: Entry) -> Result:
    """Apply the entry's decision to a copy of the request, and count."""
    context = opened.context
    request = context.request
    previous = context.previous
    decision = entry.request.decision
    view = decision.view(request.history)
    messages = request.rewritten(view, breakpoints=decision.breakpoints[: context.caching.free_breakpoints])

    stats = context.stats
    stats.raw_tokens = request.history.tokens
    stats.sent_tokens = view.tokens
    client_edited = False
    if previous:
        first_change = view.first_change(previous.decision.view(request.history), previous.turns)
        if first_change is not None:
            stats.edited = True
            stats.rewritten_tokens = sum(view.turn_tokens[first_change : previous.turns])
        # A request from before a compaction has no content hash.
        client_edited = bool(previous.content_hash) and not opened.keys.extends(previous)
    stats.seconds = time.perf_counter() - opened.started

    return Result(
        messages=messages,
        body=request.body_with(messages),
        cuts=[decision.cuts[slot] for slot in sorted(decision.cuts)],
        folds=list(decision.folds),
        stats=stats,
        format=request.format,
        conversation=entry.request.conversation,
        context=context,
        entry=entry,
        view=view,
        client_edited=client_edited,
    )


def _warn_of_ignored_settings(settings: Settings, reader: Reader | None) -> None:
    ignored = ignored_settings(settings)
    if reader is not None and not settings.uses_model:
        ignored.append("reader")
    if not ignored:
        return
    message = f"the method {settings.method} ignores {', '.join(ignored)}"
    if settings.method == "auto" and ("scoring_model" in ignored or "reader" in ignored):
        message += "; it uses a model only with rank_by=attention"
    log.warning("%s", message)
