"""A time limit for the work on one request, which waits and long loops deep in that work obey."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_end: ContextVar[float] = ContextVar("deadline", default=math.inf)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Set a deadline for the work inside, this many seconds from now. Inside another limit, the earlier one holds."""
    token = _end.set(min(_end.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _end.reset(token)


def remaining() -> float:
    """The seconds until the deadline: 0 once it has passed, and infinity if none is set."""
    return max(_end.get() - time.monotonic(), 0.0)


def check() -> None:
    """Raise `TimeoutError` if the deadline has passed."""
    if not remaining():
        raise TimeoutError("it took too long")
