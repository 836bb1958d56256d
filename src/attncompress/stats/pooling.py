"""Read the hold-outs of several people, from the files that `stats --holdout --json` printed."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from attncompress.errors import FormatError
from attncompress.stats.trial import TrialSession

MOST_BYTES = 200 * 2**20
"""A session takes about 400 bytes."""
LARGEST_FIGURE = 1e12
SMALLEST_CHANCE = 1e-6

_SESSIONS = TypeAdapter(list[TrialSession])
_ADVICE = "make it with `attncompress stats --holdout --json`"


def pooled(paths: Sequence[Path]) -> list[TrialSession]:
    """The sessions in these files. One that several files hold with the same figures counts once."""
    sessions: Counter[TrialSession] = Counter()
    for path in paths:
        sessions |= Counter(_read(path))
    return sorted(sessions.elements())


def _read(path: Path) -> list[TrialSession]:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MOST_BYTES:
        raise FormatError(f"{path} is larger than {MOST_BYTES // 2**20} MB")
    try:
        summary = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not valid JSON ({error}); {_ADVICE}") from None
    match summary:
        case {"holdout": {"sessions": listed}} | {"sessions": listed, "verdict": _}:
            return _checked(listed, path)
    raise FormatError(f"{path} is not the summary of a hold-out; {_ADVICE}")


def _checked(listed: object, path: Path) -> list[TrialSession]:
    try:
        sessions = _SESSIONS.validate_python(listed)
    except ValidationError as error:
        problem = error.errors()[0]
        raise FormatError(f"{path}: sessions.{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    for number, session in enumerate(sessions):
        if not _is_possible(session):
            raise FormatError(f"{path}: sessions.{number} has a figure that no session can have")
    return sessions


def _is_possible(session: TrialSession) -> bool:
    # Only the saving can be negative.
    figures = [value for name, value in vars(session).items() if name != "saved_usd"]
    is_bounded = all(abs(value) < LARGEST_FIGURE for value in astuple(session))
    has_chance = SMALLEST_CHANCE <= session.chance <= 1
    return is_bounded and has_chance and min(figures) >= 0 and min(session.prompts, session.requests) >= 1
