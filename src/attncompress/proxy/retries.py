"""What to send in place of a request that the provider has rejected, where we may be the cause or the cure."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import NamedTuple

from attncompress.errors import AttnCompressError
from attncompress.methods.auto.planner import DEPTHS
from attncompress.proxy.rejections import Rejection
from attncompress.proxy.rewrite import Job, Rewriter
from attncompress.result import Result

_THINKING_WORDS = (b"thinking", b"reasoning")
_BREAKPOINTS = (b'"prompt_cache_breakpoint"', b'"cachePoint"', b'"cache_control"')


class Strategy(NamedTuple):
    """One other way to send a request."""

    name: str
    """Completes the sentence "The provider accepted it …"."""
    make: Callable[[], Awaitable[Result]]
    remember: Callable[[], object] = lambda: None
    """Makes later requests go the same way. It is called only if the provider accepts."""


class Retries:
    """The further tries for one rejected request. Each strategy is tried once, the least loss first."""

    def __init__(self, rewriter: Rewriter, job: Job, first: Result, first_body: bytes) -> None:
        self._rewriter = rewriter
        self._job = job
        self._first = first
        self._first_body = first_body
        self._tried: dict[str, Strategy] = {}

    async def next_body(self, rejection: Rejection) -> bytes | None:
        """What to send after this rejection, or None if nothing is left to try. This sets the job's result."""
        strategies = self._shortening() if rejection.is_too_long else self._undoing(rejection)
        for strategy in strategies:
            if strategy.name in self._tried:
                continue
            self._tried[strategy.name] = strategy
            try:
                self._job.result = await strategy.make()
            except (AttnCompressError, TimeoutError):
                continue
            body = await self._rewriter.encode(self._job)
            if len(body) < len(self._first_body) or not rejection.is_too_long:
                return body
        return None

    async def accept(self) -> str:
        """Keep to the latest try, which the provider has accepted. Returns the name of its strategy."""
        strategy = next(reversed(self._tried.values()))
        await self._rewriter.briefly(strategy.remember)
        return strategy.name

    async def give_up(self) -> None:
        """Go back to the first try, so that deeper cuts which did not help do not last."""
        latest = self._job.result
        if latest and latest.context.too_long and not latest.context.dry_run:
            await self._rewriter.briefly(partial(self._rewriter.compressor.reinstate, self._first))
        self._job.result = self._first

    def _shortening(self) -> Iterator[Strategy]:
        if self._rewriter.may_shorten:
            for depth in range(1, DEPTHS + 1):
                shorten = partial(self._rewriter.shorten, self._job, depth)
                yield Strategy(f"cut deeper (step {depth} of {DEPTHS})", shorten)

    def _undoing(self, rejection: Rejection) -> Iterator[Strategy]:
        """Take back a change of ours. The last strategy sends no bound thinking, so it works with any store."""
        rewriter = self._rewriter
        job = self._job
        is_about_binding = rejection.is_about_binding
        # Servers word the refusal of a breakpoint in many ways, and some give no reason.
        has_our_breakpoint = any(self._first_body.count(mark) > job.data.count(mark) for mark in _BREAKPOINTS)
        if has_our_breakpoint and not is_about_binding:
            yield Strategy(
                "without our cache breakpoints",
                make=partial(rewriter.briefly, partial(rewriter.hold, job, breakpoints=False)),
                remember=partial(rewriter.stop_adding_breakpoints, job),
            )
        # A gateway may have rules of its own for the order of roles.
        has_new_fold = self._first.decision.folds != self._first.context.inherited.folds
        if has_new_fold and not is_about_binding:
            yield Strategy(
                "without its new folds",
                make=partial(rewriter.briefly, partial(rewriter.compress, job, fold="never")),
                remember=partial(rewriter.stop_folding, job),
            )
        # A server may also insist on the thinking that an edit has dropped.
        is_about_thinking = is_about_binding or any(word in rejection.message for word in _THINKING_WORDS)
        if is_about_thinking and self._first.stats.edited and rewriter.may_stop_editing:
            yield Strategy(
                "without its edit",
                make=partial(rewriter.briefly, partial(rewriter.compress, job, edits="never")),
                remember=partial(rewriter.stop_editing, job),
            )
        elif is_about_binding and (self._first.cuts or self._first.folds):
            # The cuts of a conversation that is new to us are only a guess at what it sent before.
            yield self._holding("uncut", uncut=True)
        # A client that has changed its own history gets the error, since it may have a better cure.
        if is_about_binding and not self._first.client_edited:
            yield self._holding("without the thinking so far", drop_thinking=True)

    def _holding(self, name: str, *, uncut: bool = False, drop_thinking: bool = False) -> Strategy:
        """A strategy that is stored only once the provider has accepted it."""
        hold = partial(self._rewriter.hold, self._job, uncut=uncut, drop_thinking=drop_thinking)
        return Strategy(name, make=partial(self._rewriter.briefly, partial(hold, dry_run=True)), remember=hold)
