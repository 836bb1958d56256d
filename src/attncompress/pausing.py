"""The user's pause switch. It is a file, so that sessions which are already running see it at their next request."""

import os
from pathlib import Path

import platformdirs

from attncompress.errors import AttnCompressError


def is_paused() -> bool:
    """Whether the user has asked for no new cuts. This costs one `stat`, and never raises."""
    return os.path.exists(_marker())  # noqa: PTH110 (`Path.exists` raises if the folder cannot be read)


def pause() -> None:
    """Stop new cuts in all of this user's sessions, until `resume`."""
    marker = _marker()
    try:
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    except OSError as error:
        raise AttnCompressError(f"cannot write {marker}: {error.strerror}") from None


def resume() -> None:
    """Allow new cuts again."""
    marker = _marker()
    try:
        marker.unlink(missing_ok=True)
    except OSError as error:
        raise AttnCompressError(f"cannot delete {marker}: {error.strerror}") from None


def _marker() -> Path:
    return platformdirs.user_state_path("attncompress", appauthor=False) / "paused"
