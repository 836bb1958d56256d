"""Find the requests that several logs hold, so that each is counted once."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from attncompress import formats
from attncompress.formats.events import Said
from attncompress.history.text import digest
from attncompress.logs import Log

_RANDOM_ID = re.compile(r"[A-Za-z0-9]{20}")
"""A provider's call id. Some clients only number their calls."""


class _Reply(NamedTuple):
    key: str
    start: int
    certain: bool
    """Its key rests on a provider's id. Without one, two attempts at a task may just have begun alike."""


def without_copies(logs: Sequence[Log]) -> list[Log | None]:
    """Each log with the start that another one accounts for marked as copied. None if that is all of it."""
    replies = [list(_replies(log)) for log in logs]
    found: list[Log | None] = [None] * len(logs)
    counted: set[str] = set()
    # The longest first, so that an earlier state of the same session falls away whole.
    for index in sorted(range(len(logs)), key=lambda index: -len(replies[index])):
        log = logs[index]
        own = [reply for reply in replies[index] if reply.start >= max(log.kept, log.copied)]
        shared = max((n for n, reply in enumerate(own, 1) if reply.key in counted), default=0)
        if shared == len(own):
            continue
        if shared and (log.forks or own[shared - 1].certain):
            log, own = replace(log, copied=own[shared].start), own[shared:]
        counted.update(reply.key for reply in own)
        found[index] = log
    return found


def _replies(log: Log) -> Iterator[_Reply]:
    """A reply is known by its call's id, which outlasts a change of format, or else by all that led to it."""
    request = formats.parse(log.payload, log.format)
    turns = request.history.turns
    # A fork may go on with another model or newer instructions.
    key, certain = digest(request.history.task, "" if log.forks else f"{log.model} {request.history.system}"), False
    for turn, end in zip(turns, [*(turn.start for turn in turns[1:]), None], strict=False):
        events = (
            e for message in request.messages[turn.start : end] for e in formats.APIS[request.format].events(message, 0)
        )
        ids = [str(event.call_id) for event in events if isinstance(event, Said) and event.call]
        if ids and _RANDOM_ID.search(ids[0]):
            key, certain = ids[0], True
        else:
            key = digest(key, turn.action, *ids)
        yield _Reply(key, turn.start, certain)
        if not certain:
            key = digest(key, *(output.text for output in turn.outputs), *turn.user_texts)
