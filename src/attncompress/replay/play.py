"""Send a run's requests through a method, one by one, and add up the bill."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from attncompress.compressor import Compressor
from attncompress.reading import Reader
from attncompress.replay.account import Account, Outcome
from attncompress.replay.run import Run
from attncompress.replay.scratch_store import ScratchStore
from attncompress.result import Result
from attncompress.settings import FIELDS, Settings, ignored_settings


class Replayed(NamedTuple):
    """One request of a replay."""

    result: Result
    outcome: Outcome


@dataclass(kw_only=True)
class WholeBill:
    """Sums over replayed requests. `raw` is as recorded, and `sent` as it would have been with the method."""

    raw: float = 0.0
    """In input tokens at the full price of each request's model."""
    sent: float = 0.0
    raw_usd: float = 0.0
    sent_usd: float = 0.0
    requests: int = 0
    lookups: int = 0
    raw_compactions: int = 0
    sent_compactions: int = 0
    raw_largest_context: int = 0
    """In the provider's tokens."""
    sent_largest_context: int = 0
    recent_lines: int = 0
    """Lines in the newest outputs, over the requests that `bench` sampled."""
    recent_lines_in_view: int = 0
    simulated: bool = False
    """No log records any usage."""

    def add(self, outcome: Outcome) -> None:
        self.raw += outcome.paid.tokens
        self.sent += outcome.cost.tokens
        self.raw_usd += outcome.paid.usd
        self.sent_usd += outcome.cost.usd
        if not outcome.is_counted:
            return
        self.requests += 1
        self.lookups += outcome.looks_up
        self.raw_compactions += outcome.was_compacted
        self.sent_compactions += outcome.compacts
        self.raw_largest_context = max(self.raw_largest_context, outcome.recorded.input)
        self.sent_largest_context = max(self.sent_largest_context, outcome.usage.input)


def replay(run: Run, settings: Settings, reader: Reader | None = None) -> Iterator[Replayed]:
    """Each request of a run in turn. The method is told its recorded time and the usage that it would have had."""
    account = Account(run, settings)
    started = time.time()
    with scratch_compressor(replace(settings, cache_lifetime=account.lifetime), reader) as compressor:
        for turn in range(len(run.history.turns)):
            result = compressor.compress(
                run.body(turn, compacted_at=account.compacted_at),
                model=run.model_at(turn),
                format=run.format,
                kind=run.kind,
                at=started + account.recorded.times[turn],
            )
            outcome = account.charge(result.decision, result.request.history)
            compressor.record_reply(result, outcome.usage, in_store=False)
            yield Replayed(result=result, outcome=outcome)


def scratch_compressor(settings: Settings, reader: Reader | None) -> Compressor:
    """A compressor with an empty store of its own. It always waits for the scoring model, so a replay is repeatable."""
    # Flags are shared by all the methods of a table, so those that this one ignores deserve no warning.
    unused: dict[str, Any] = {name: FIELDS[name].default for name in ignored_settings(settings)}
    own: dict[str, Any] = {"store": ScratchStore(), "deadline": None}
    return Compressor(reader=reader, **settings.model_dump() | unused | own)
