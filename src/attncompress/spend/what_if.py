"""What `auto` would have saved: bench's whole bill, net of look-ups, on a sample of the conversations."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby

from attncompress.errors import FormatError
from attncompress.logs import each_log
from attncompress.spend.totals import Conversation


@dataclass(frozen=True)
class WhatIf:
    saved_usd: float
    """Negative if it would have cost more."""
    replayed: int
    conversations: int


def sample(conversations: Sequence[Conversation], size: int) -> dict[Conversation, float]:
    """Each with the dollars that it stands for.

    They are taken at even steps through the dollars, from the cheapest conversation to the dearest. So the sample is
    the same each time, and has long and short ones as the bill does.
    """
    if len(conversations) <= size:
        return {conversation: conversation.usd for conversation in conversations}
    ordered = sorted(conversations, key=lambda conversation: conversation.usd)
    ends = list(accumulate(conversation.usd for conversation in ordered))
    hits = Counter(ordered[bisect_left(ends, ends[-1] * (step + 0.5) / size)] for step in range(size))
    return {conversation: ends[-1] * count / size for conversation, count in hits.items()}


def what_if(
    chosen: dict[Conversation, float], conversations: int, advance: Callable[[], None], skip: Callable[[str], None]
) -> WhatIf | None:
    """`advance` is called after each request. None if nothing could be replayed."""
    # The split needs none of these, and they are slow to load.
    from attncompress.billing.prices import prices_for
    from attncompress.replay.recorded import cache_lifetime
    from attncompress.replay.replay import replay
    from attncompress.replay.run import Run
    from attncompress.replay.whole_bill import Meter
    from attncompress.settings import Settings

    settings = Settings(method="auto", recall="tool")
    shares: dict[Conversation, float] = {}
    for file, some in groupby(sorted(chosen, key=lambda c: c.file), key=lambda c: c.file):
        wanted = {conversation.index: conversation for conversation in some}
        try:
            for index, (log, _) in enumerate(each_log(file, skip=lambda _: None)):
                if conversation := wanted.get(index):
                    run = Run.of(replace(log, copied=max(log.copied, conversation.start)))
                    timed = replace(settings, cache_lifetime=cache_lifetime(run, log.model))
                    meter = Meter(run, lambda n: prices_for(log.model, tokens=n, lifetime=timed.cache_lifetime))
                    times = meter.recorded.times
                    for _ in replay(
                        run.requests(), run.format, log.model, timed, None, times, lambda r: meter.charge(r.decision)
                    ):
                        advance()
                    bill = meter.bill
                    shares[conversation] = 1 - bill.sent / bill.raw if bill.raw else 0
        except FormatError as error:
            skip(f"the replay: {error}")
    if not shares:
        return None
    share = sum(chosen[c] * share for c, share in shares.items()) / sum(chosen[c] for c in shares)
    return WhatIf(share * sum(chosen.values()), len(shares), conversations)
