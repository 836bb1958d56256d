"""What to send once the provider has refused a request, where the cause may be a change of ours."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import NamedTuple

from attncompress.methods.auto.planner import DEPTHS
from attncompress.proxy.rejections import Rejection
from attncompress.proxy.rewrite import Job, Rewriter
from attncompress.result import Result

_BINDING_ERROR = b"bound to a different conversation"
_THINKING_WORDS = (b"thinking", b"reasoning")
_BREAKPOINTS = (b'"prompt_cache_breakpoint"', b'"cachePoint"', b'"cache_control"')


class Remedy(NamedTuple):
    how: str
    propose: Callable[[], Awaitable[Result]]
    settle: Callable[[], object] = lambda: None
    """Makes later requests go the same way. Called only if the provider accepts."""


def remedies(rewriter: Rewriter, job: Job, first: Result, sent: bytes, rejection: Rejection) -> Iterator[Remedy]:
    """What may cure the latest rejection of a request, the least loss first. `first` and `sent` are its first try."""
    if not rejection.is_too_long:
        yield from _undoing(rewriter, job, first, sent, rejection.message)
    elif rewriter.may_shorten:
        for depth in range(1, DEPTHS + 1):
            yield Remedy(f"cut deeper (step {depth} of {DEPTHS})", partial(rewriter.shorten, job, depth))


def _undoing(rewriter: Rewriter, job: Job, first: Result, sent: bytes, error: bytes) -> Iterator[Remedy]:
    """Take back a change of ours. The last remedy sends no bound thinking, so it works whatever the store has lost."""
    is_void = _BINDING_ERROR in error

    def holding(how: str, uncut: bool = False, drop_thinking: bool = False) -> Remedy:
        hold = partial(rewriter.hold, job, uncut=uncut, drop_thinking=drop_thinking)
        return Remedy(how, partial(rewriter.briefly, partial(hold, dry_run=True)), hold)

    # Servers word this refusal in many ways, and some give no reason.
    if not is_void and any(sent.count(mark) > job.data.count(mark) for mark in _BREAKPOINTS):
        unmarked = partial(rewriter.briefly, partial(rewriter.hold, job, breakpoints=False))
        yield Remedy("without our cache breakpoints", unmarked, partial(rewriter.stop_marking, job))
    # A server may also insist on the thinking that an edit took along.
    if first.stats.edited and rewriter.may_stop_editing and (is_void or any(w in error for w in _THINKING_WORDS)):
        unedited = partial(rewriter.briefly, partial(rewriter.compress, job, edits="never"))
        yield Remedy("without its edit", unedited, partial(rewriter.stop_editing, job))
    elif is_void and first.cuts:
        # The cuts of a conversation that is new to us are a guess at what it sent before.
        yield holding("uncut", uncut=True)
    # A client that has changed its own history is told, once: it may have a better remedy.
    if is_void and not first.client_edited:
        yield holding("without the thinking so far", drop_thinking=True)
