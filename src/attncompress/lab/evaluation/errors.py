"""The ways in which an experiment, or one attempt of it, ends early."""

from importlib.util import find_spec

from attncompress.errors import AttnCompressError


class EvalError(AttnCompressError):
    """Something that the experiment needs is missing or wrong. Within an attempt, it counts as a crash."""


class Stopped(AttnCompressError):
    """The experiment is ending. An attempt that this cuts short is no failure: it runs again next time."""


def require(module: str) -> None:
    if find_spec(module) is None:
        raise EvalError(f"eval needs the Python package {module}: install AttnCompress with its `eval` extra")
