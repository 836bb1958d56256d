"""Take out what `enable` installed. This needs neither valid settings nor the store."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from attncompress.clients.launchers import shells, startup_file, windows_path
from attncompress.clients.launchers.folder import EDITOR_SETTINGS, LauncherFolder
from attncompress.clients.launchers.record import Record
from attncompress.clients.launchers.startup_file import CannotEdit
from attncompress.errors import SettingsError


def disable(clients: Sequence[str]) -> Iterator[str]:
    """Delete these clients' launchers, or all if none is named, and with the last everything else. Yields each step."""
    folder = LauncherFolder()
    leaving = [client for client in folder.clients() if not clients or client in clients]
    for client in leaving:
        folder.launcher(client).unlink()
        yield f"Deleted the launcher for {client}."
        if client in EDITOR_SETTINGS and os.name != "nt":
            yield f"  If you set {EDITOR_SETTINGS[client]} in an editor, remove that setting."
    if not folder.clients():
        yield from _leave_windows_path(folder) if os.name == "nt" else _leave_startup_files(folder)
        if folder.path.exists():
            folder.delete()
    if leaving and os.name != "nt":
        yield "In shells that are already open, run `hash -r`."


def _leave_startup_files(folder: LauncherFolder) -> Iterator[str]:
    try:
        recorded = Record.load(folder.path).startup_files
    except SettingsError:
        recorded = {}
    for path in dict.fromkeys([*map(Path, recorded), *shells.known_files()]):
        if not startup_file.has_line(path):
            continue
        try:
            startup_file.remove_line(path, recorded.get(str(path), "ordinary"))
        except CannotEdit as reason:
            yield f"{path} {reason}, so our line is still in it. It does nothing now."
        else:
            yield f"Took our line out of {path}"


def _leave_windows_path(folder: LauncherFolder) -> Iterator[str]:
    path = windows_path.read()
    others = windows_path.without_folder(path, folder.path)
    if others != path:
        windows_path.write(others)
        yield f"Took {folder.path} out of your user's Path."
