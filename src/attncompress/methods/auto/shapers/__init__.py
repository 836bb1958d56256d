"""Each shaper knows one kind of noise. What none of them recognises arrives whole."""

from collections.abc import Callable, Iterable

from attncompress.methods.auto.lines import Lines
from attncompress.methods.auto.shapers import passing_tests, progress, routine_logs

Shaper = Callable[[Lines], Iterable[int]]
"""Gives the lines of a command's output that are noise."""

SHAPERS: dict[str, Shaper] = {
    "passing tests": passing_tests.noise,
    "progress": progress.noise,
    "similar log lines": routine_logs.noise,
}
"""By what a marker calls it."""
