"""What to send once the provider has said that a request's thinking is bound to a different conversation."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from attncompress.proxy.rewrite import Job, Rewriter
from attncompress.result import Result


class Remedy(NamedTuple):
    how: str
    propose: Callable[[], Result]
    settle: Callable[[], object]
    """Makes later requests go the same way. Called only if the provider accepts."""


def remedies(rewriter: Rewriter, job: Job) -> Iterator[Remedy]:
    """The least loss first. The last holds no thinking, so it is accepted whatever the store has lost."""
    result = job.result
    assert result is not None

    def holding(how: str, **change: bool) -> Remedy:
        hold = partial(rewriter.hold, job, **change)
        return Remedy(how, partial(hold, dry_run=True), hold)

    if result.stats.edited and rewriter.may_stop_editing:
        yield Remedy(
            "without its edit", partial(rewriter.compress, job, edits="never"), partial(rewriter.stop_editing, job)
        )
    elif result.cuts:
        # The cuts of a conversation that is new to us are a guess at what it sent before.
        yield holding("uncut", uncut=True)
    # A client that has changed its own history is told, once: it may have a better remedy.
    if not result.client_edited:
        yield holding("without the thinking so far", drop_thinking=True)
