"""What `compress` returns."""

from dataclasses import dataclass, field
from typing import Any

from attncompress.cuts.decision import Cut, Decision, Fold, View
from attncompress.formats.request import Request
from attncompress.history.turns import Message
from attncompress.methods.context import Context, Stats
from attncompress.store.sent import Entry

__all__ = ["Result", "Stats"]


@dataclass(frozen=True, kw_only=True)
class Result:
    """A request that is ready to send. The fields from `context` on serve the proxy and the reports, and may change."""

    messages: list[Message]
    body: Any
    """The messages in the shape that was passed in: a list, or the request body around it."""
    cuts: list[Cut]
    folds: list[Fold]
    stats: Stats
    format: str
    conversation: str

    context: Context = field(repr=False, compare=False)
    entry: Entry = field(repr=False, compare=False)
    """What is remembered of this request."""
    view: View = field(repr=False, compare=False)
    """The history as the agent sees it."""
    client_edited: bool = field(repr=False, compare=False)
    """The client has itself changed something that it sent before."""

    @property
    def request(self) -> Request:
        """The request as the client sent it."""
        return self.context.request

    @property
    def decision(self) -> Decision:
        return self.entry.request.decision
