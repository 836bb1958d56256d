"""A time limit for the work on one request, which waits and long loops deep in that work obey."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_end: ContextVar[float] = ContextVar("deadline", default=math.inf)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Inside another limit, the earlier of the two holds."""
    token = _end.set(min(_end.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _end.reset(token)


def remaining() -> float:
    return max(_end.get() - time.monotonic(), 0.0)


def check() -> None:
    if not remaining():
        raise TimeoutError("it took too long")
