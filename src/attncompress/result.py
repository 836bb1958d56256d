"""What `compress` returns."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from attncompress.cuts.decision import Work
from attncompress.cuts.render import Cut, turn_sizes
from attncompress.formats import Request
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Message
from attncompress.methods.base import Terms
from attncompress.store.lineage import Lineage
from attncompress.store.plan import Plan


@dataclass
class Stats(Work):
    """Token counts of the history are estimates: see `estimate_tokens`."""

    raw_tokens: int = 0
    sent_tokens: int = 0
    edited: bool = False
    """An output that the previous request held is sent differently now."""
    rewritten_tokens: int = 0
    """Tokens from the first such output to the end of the previous request: the cache loses them."""
    voids_reasoning: bool = False
    """The edit costs bound thinking of the task in hand. `auto` does so only with `edits="always"`."""
    seconds: float = 0.0


@dataclass(frozen=True)
class Result:
    messages: list[Message]
    body: Any
    """The shape that was passed in: the message list, or the request body around it."""
    cuts: list[Cut]
    stats: Stats
    format: str
    conversation: str
    request: Request = field(repr=False, compare=False)
    """The request as it was parsed, for the proxy and the adapters. Like all that follows, not a stable interface."""
    terms: Terms = field(repr=False, compare=False)
    plan: Plan = field(repr=False, compare=False)
    owner: str = field(repr=False, compare=False)
    client_edited: bool = field(repr=False, compare=False)
    """The client has itself changed something that it sent before."""
    previous: Plan | None = field(repr=False, compare=False)


def summarise(
    request: Request, terms: Terms, lineage: Lineage, plan: Plan, previous: Plan | None, work: Work, seconds: float
) -> Result:
    history, decision = request.history, plan.decision
    messages, sizes = (
        request.rewritten(replace(decision, anchors=decision.anchors[: terms.caching.free_breakpoints])),
        turn_sizes(history, decision.cuts),
    )
    sent = history.opening_tokens + estimate_tokens(decision.summary) + sum(sizes[decision.dropped_turns :])
    stats = Stats(**asdict(work), raw_tokens=history.tokens, sent_tokens=sent, seconds=seconds)
    if previous and (first := decision.first_change(previous.decision, history, previous.turns)) is not None:
        stats.edited = True
        stats.rewritten_tokens = sum(sizes[max(first, decision.dropped_turns) : previous.turns])
    cuts = [decision.cuts[slot] for slot in sorted(decision.cuts)]
    client_edited = previous is not None and bool(previous.exact) and not lineage.extends(previous)
    public = (messages, request.body_with(messages), cuts, stats, request.format, plan.conversation)
    return Result(*public, request, terms, plan, lineage.owner, client_edited, previous)
