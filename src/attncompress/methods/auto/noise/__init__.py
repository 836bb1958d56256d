"""The noise filters. Each knows one kind of noise in a command's output, and what none recognises is sent whole."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from attncompress.methods.auto.lines import Lines
from attncompress.methods.auto.noise import passing_tests, progress


class NoiseFilter(NamedTuple):
    """How to find one kind of noise, and how to sum it up."""

    noise: Callable[[Lines], Iterable[int]]
    """Gives the lines of a command's output that are noise."""
    describe: Callable[[Sequence[str]], str]
    """Gives the words of the marker that stands for these lines: what they were, and what varied among them."""


NOISE_FILTERS = {
    "passing tests": NoiseFilter(passing_tests.noise, passing_tests.describe),
    "progress": NoiseFilter(progress.noise, progress.describe),
}
"""The filters, by the name of their kind of noise."""
