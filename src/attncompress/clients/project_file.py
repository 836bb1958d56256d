"""A project's `.attncompress.toml`. It comes with cloned code, so it can only say how much is cut, and never fails."""

import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from attncompress.errors import SettingsError
from attncompress.settings import parse_setting

NAME = ".attncompress.toml"
MAX_BYTES = 8 * 1024
"""Parsing can take memory that grows with the square of the size."""
MAX_NOTES = 5
MAX_NOTE_CHARS = 200

AMOUNT_KEYS = ("ratio", "tail", "edits", "thinking", "fold", "arrival", "max_context", "protect")
"""The settings that say how much is cut. None of them names a store, a server, a model or a program."""
OFF_SWITCHES = {"enabled": False, "shadow": True}
"""The values that stop all cutting. A project cannot turn on what the user has turned off."""


@dataclass
class ProjectFile:
    path: Path
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """A line for the user on each thing that was ignored."""


def nearest_project_file(folder: Path) -> ProjectFile | None:
    """The file in this folder, or else in the nearest folder above it."""
    for parent in (folder, *folder.parents):
        if os.path.lexists(parent / NAME):
            return read_project_file(parent / NAME)
    return None


def read_project_file(path: Path) -> ProjectFile:
    try:
        table = _read_table(path)
    except SettingsError as error:
        return ProjectFile(path, notes=[_note(path, f"the file is ignored: {error}")])
    settings, notes = {}, []
    for key, value in table.items():
        try:
            settings[key] = _checked(key, value)
        except SettingsError as error:
            notes.append(_note(path, f"{key!r} is ignored: {error}"))
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [_note(path, f"{len(notes) - MAX_NOTES} more keys are ignored")]
    return ProjectFile(path, settings, notes)


def _read_table(path: Path) -> dict[str, Any]:
    try:
        # A link may lead to a pipe or a device, where reading never ends.
        if not path.is_file():
            raise SettingsError("it is not a regular file")
        size = path.stat().st_size
        if size > MAX_BYTES:
            raise SettingsError(f"it is larger than {MAX_BYTES // 1024} KB")
        with path.open("rb") as file:
            content = file.read(size)
    except OSError as error:
        raise SettingsError(error.strerror) from None
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingsError("save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"it is not valid TOML: {error}") from None


def _checked(key: str, value: Any) -> Any:
    if key not in AMOUNT_KEYS and key not in OFF_SWITCHES:
        raise SettingsError(f"a project may set only {', '.join([*AMOUNT_KEYS, *OFF_SWITCHES])}")
    try:
        parsed = parse_setting(key, value)
    except RecursionError:
        raise SettingsError("it has the wrong type") from None
    if key in OFF_SWITCHES and parsed != OFF_SWITCHES[key]:
        raise SettingsError("a project can only switch cutting off")
    return parsed


def _note(path: Path, text: str) -> str:
    return f"{path}: {text[:MAX_NOTE_CHARS]}"
