"""Each noise filter knows one kind of noise. What none of them recognises arrives whole."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from attncompress.methods.auto.lines import Lines
from attncompress.methods.auto.noise import passing_tests, progress


class NoiseFilter(NamedTuple):
    noise: Callable[[Lines], Iterable[int]]
    """Gives the lines of a command's output that are noise."""
    describe: Callable[[Sequence[str]], str]
    """Gives the words of the marker that stands for these lines: what they were, and what varied among them."""


NOISE_FILTERS = {
    "passing tests": NoiseFilter(passing_tests.noise, passing_tests.describe),
    "progress": NoiseFilter(progress.noise, progress.describe),
}
"""By the name of their kind of noise."""
