"""What to send once the provider has refused a request, where the cause may be a change of ours."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from attncompress.proxy.rewrite import Job, Rewriter
from attncompress.result import Result

REFUSALS = (400, 422)

_BINDING_ERROR = b"bound to a different conversation"
_THINKING_WORDS = (b"thinking", b"reasoning")
_BREAKPOINTS = (b'"prompt_cache_breakpoint"', b'"cachePoint"')


class Remedy(NamedTuple):
    how: str
    propose: Callable[[], Result]
    settle: Callable[[], object]
    """Makes later requests go the same way. Called only if the provider accepts."""


def remedies(rewriter: Rewriter, job: Job, sent: bytes, error: bytes) -> Iterator[Remedy]:
    """The least loss first. The last for bound thinking holds none, so it is accepted whatever the store has lost."""
    result, is_void = job.result, _BINDING_ERROR in error
    assert result is not None

    def holding(how: str, uncut: bool = False, drop_thinking: bool = False) -> Remedy:
        hold = partial(rewriter.hold, job, uncut=uncut, drop_thinking=drop_thinking)
        return Remedy(how, partial(hold, dry_run=True), hold)

    # Servers word this refusal in many ways, and some give no reason.
    if not is_void and any(sent.count(mark) > job.data.count(mark) for mark in _BREAKPOINTS):
        unmarked = partial(rewriter.hold, job, breakpoints=False)
        yield Remedy("without our cache breakpoints", unmarked, partial(rewriter.stop_marking, job))
    # A server may also insist on the thinking that an edit took along.
    if result.stats.edited and rewriter.may_stop_editing and (is_void or any(w in error for w in _THINKING_WORDS)):
        unedited = partial(rewriter.compress, job, edits="never")
        yield Remedy("without its edit", unedited, partial(rewriter.stop_editing, job))
    elif is_void and result.cuts:
        # The cuts of a conversation that is new to us are a guess at what it sent before.
        yield holding("uncut", uncut=True)
    # A client that has changed its own history is told, once: it may have a better remedy.
    if is_void and not result.client_edited:
        yield holding("without the thinking so far", drop_thinking=True)
