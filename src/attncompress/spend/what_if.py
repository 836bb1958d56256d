"""What `auto` would have saved: the replay's whole bill, net of look-ups, on a sample of the conversations."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import fsum
from operator import mul
from pathlib import Path
from typing import NamedTuple

from attncompress.errors import FormatError
from attncompress.logs import Log, each_log
from attncompress.logs.whole_sessions import conversations_in
from attncompress.replay.parallel import in_parallel, usable_cores
from attncompress.settings import Settings
from attncompress.spend.totals import Conversation

REQUESTS_FOR_A_PROCESS = 150
"""Starting a process takes about as long as replaying this many requests."""


@dataclass(frozen=True, kw_only=True)
class WhatIf:
    saved_usd: float
    """Negative if it would have cost more."""
    replayed: int
    conversations: int


class _Job(NamedTuple):
    """The work in one file."""

    file: Path
    counted: Mapping[int, Conversation]
    """All of the file's conversations that are in the bill, by their index."""
    sampled: frozenset[int]


class _Saved(NamedTuple):
    """What was saved in conversations that follow one another across compactions."""

    conversations: list[Conversation]
    usd: float


def sample(conversations: Sequence[Conversation], size: int) -> dict[Conversation, float]:
    """At most `size` conversations, each with the dollars that it stands for.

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
    chosen: Mapping[Conversation, float],
    conversations: Sequence[Conversation],
    advance: Callable[[int], None],
    skip: Callable[[str], None],
) -> WhatIf | None:
    """Replay a `sample` of these conversations. None if nothing could be replayed.

    Cuts put a compaction off, so each is replayed with all that its compactions join it to. `advance` is told how
    many more of the sample's requests are done.
    """
    jobs = _jobs(chosen, conversations)
    requests = sum(conversation.requests for conversation in chosen)
    processes = min(usable_cores(), requests // REQUESTS_FOR_A_PROCESS)
    savings: list[_Saved] = []
    for job, found in in_parallel(_replay_file, jobs, processes=processes):
        advance(sum(job.counted[index].requests for index in job.sampled))
        if isinstance(found, FormatError):
            skip(f"the replay: {found}")
        else:
            savings += found
    if not savings:
        return None
    weights = [sum(chosen.get(conversation, 0) for conversation in saved.conversations) for saved in savings]
    shares = [saved.usd / sum(conversation.usd for conversation in saved.conversations) for saved in savings]
    share = fsum(map(mul, weights, shares)) / fsum(weights)
    return WhatIf(
        saved_usd=share * sum(chosen.values()),
        replayed=sum(len(saved.conversations) for saved in savings),
        conversations=len(conversations),
    )


def _jobs(chosen: Mapping[Conversation, float], conversations: Sequence[Conversation]) -> list[_Job]:
    """A job for each file that holds any of the sample. The longest comes first."""
    by_file: dict[Path, dict[int, Conversation]] = defaultdict(dict)
    for conversation in conversations:
        by_file[conversation.file][conversation.index] = conversation
    jobs = []
    for file, counted in by_file.items():
        sampled = frozenset(index for index, conversation in counted.items() if conversation in chosen)
        if sampled:
            jobs.append(_Job(file=file, counted=counted, sampled=sampled))
    return sorted(jobs, key=lambda job: -sum(job.counted[index].requests for index in job.sampled))


def _replay_file(job: _Job) -> list[_Saved] | FormatError:
    try:
        return list(_savings(job))
    except FormatError as error:
        return error


def _savings(job: _Job) -> Iterator[_Saved]:
    # These are slow to load, and `spend` can run without a replay.
    from attncompress.replay.play import replay
    from attncompress.replay.run import Run

    settings = Settings(method="auto", recall="tool")
    logs = (log for log, _ in each_log(job.file, skip=lambda _: None))
    end = 0
    for stretches in conversations_in(logs):
        indexes = range(end, end + len(stretches))
        end = indexes.stop
        if job.sampled.isdisjoint(indexes):
            continue
        run = Run.of(*(_counting(log, job.counted.get(n)) for n, log in zip(indexes, stretches, strict=True)))
        saved = sum(outcome.paid.usd - outcome.cost.usd for _, outcome in replay(run, settings))
        yield _Saved(conversations=[job.counted[n] for n in indexes if n in job.counted], usd=saved)


def _counting(log: Log, conversation: Conversation | None) -> Log:
    """The log with each reply that is not in `spend`'s bill marked as copied, so that the replay does not count it."""
    start = conversation.start if conversation else 0
    left = conversation.requests if conversation else 0
    replies = []
    for reply in log.replies:
        if left and reply.position is not None and reply.position >= start:
            left -= 1
            replies.append(reply)
        else:
            replies.append(replace(reply, copied=True))
    return replace(log, replies=tuple(replies))
