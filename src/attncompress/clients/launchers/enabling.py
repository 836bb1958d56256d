"""Work out what `enable` will do, so that it can be shown first, and then do it."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attncompress.clients.finding import real_program
from attncompress.clients.launchers import shells, startup_file, windows_path
from attncompress.clients.launchers.folder import LAUNCHED, LauncherFolder
from attncompress.clients.launchers.record import Record
from attncompress.clients.launchers.startup_file import CannotEdit
from attncompress.clients.run_settings import absolute_store, as_flags, as_text, holds_secret
from attncompress.clients.table import CLIENTS
from attncompress.errors import AttnCompressError, SettingsError
from attncompress.settings import load_settings, parse_setting, settings_in_variables, variable_of
from attncompress.store import open_store


class Enabling:
    """One run of `enable`. Creating it checks everything and changes nothing."""

    def __init__(self, clients: Sequence[str], flags: Mapping[str, Any]) -> None:
        self.folder = LauncherFolder()
        _check_places(self.folder.path)
        # Launchers that are there already are written again, so that all start this copy.
        wanted = {*(clients or _installed_clients()), *self.folder.clients()}
        self.clients = [client for client in LAUNCHED if client in wanted]
        if not self.clients:
            raise AttnCompressError(f"found none of {', '.join(LAUNCHED)}; install one, or name it")
        self._record = Record.load(self.folder.path)
        was_in_shadow = self._is_in_shadow
        if not (clients or flags):
            # Shadow is a trial before the real thing, which a plain `enable` asks for.
            self._record.settings.pop("shadow", None)
        self._record.settings |= _settings_to_save(flags)
        self._ends_shadow = was_in_shadow and not self._is_in_shadow
        open_store(load_settings(**self._record.settings)).close()
        self._lines: dict[Path, str] = {}
        """The start-up files to change, each with its line."""
        self.left_to_user: list[str] = []
        """What the user has to do, because we cannot."""
        if os.name != "nt":
            self._plan_startup_files()

    def describe(self) -> Iterator[str]:
        yield f"Launchers for {', '.join(self.clients)} go in {self.folder.path}"
        if self._record.settings:
            yield f"They run with {as_flags(self._record.settings)}"
        if self._ends_shadow:
            yield "Shadow ends: from now on, old output is really cut."
        elif self._is_in_shadow:
            yield "In shadow nothing is cut. To end it, run a plain `attncompress enable`."
        if os.name == "nt":
            yield "That folder goes first in your user's Path."
        for path, line in self._lines.items():
            if startup_file.has_line(path):
                yield f"Our line in {path} moves to the end:"
            elif path.exists():
                yield f"{path} gets one line at its end:"
            else:
                yield f"{path} is created, with one line:"
            yield f"  {line}"

    def apply(self) -> None:
        for path in self._lines:
            self._record.startup_files[str(path)] = startup_file.state_of(path)
        self.folder.install(self.clients)
        # Before the lines, so that `disable` finds them even if this run stops half way.
        self.folder.save(self._record)
        for path, line in self._lines.items():
            startup_file.append_line(path, line)
        if os.name == "nt":
            windows_path.write(windows_path.with_folder_first(windows_path.read(), self.folder.path))

    @property
    def _is_in_shadow(self) -> bool:
        return bool(parse_setting("shadow", self._record.settings.get("shadow", False)))

    def _plan_startup_files(self) -> None:
        for path in shells.files_to_edit():
            line = shells.path_line(path, self.folder.path)
            try:
                if not startup_file.ends_with(path, line):
                    startup_file.check_can_append(path)
                    self._lines[path] = line
            except CannotEdit as reason:
                if not startup_file.has_line(path):
                    self.left_to_user.append(f"{path} {reason}, so add this line to it yourself:\n  {line}")
        if shells.login_shell() not in (*shells.SHELLS, "sh", "dash", "ash"):
            self.left_to_user.append(f"In {shells.login_shell()}, put {self.folder.path} first on PATH yourself.")


def _installed_clients() -> list[str]:
    """An editor's extension puts no command on PATH, so a client's own files count too."""
    with_files = [client for client in LAUNCHED if any(map(Path.exists, CLIENTS[client].user_files(os.environ)))]
    return [client for client in LAUNCHED if real_program(client) or client in with_files]


def _check_places(folder: Path) -> None:
    if {"archive-v0", ".cache"} & {*Path(sys.prefix).parts}:
        raise SettingsError("this copy is in a cache that may be cleared; first install it with `uv tool install`")
    if os.pathsep in str(folder) or "\n" in str(folder):
        raise SettingsError(f"PATH cannot hold the folder {str(folder)!r}; set XDG_DATA_HOME to another")


def _settings_to_save(flags: Mapping[str, Any]) -> dict[str, str]:
    """The settings in flags and variables, as text that means the same in any folder."""
    given = {**settings_in_variables(), **flags}
    settings = {name: as_text(value) for name, value in given.items()}
    for name, value in settings.items():
        if holds_secret(value):
            variable = variable_of(name)
            raise SettingsError(
                f"the setting {name} holds a password or a key, and `enable` saves no secret. Run it without that "
                f"setting and with {variable} unset. Then export {variable}: launchers read it at each start"
            )
    if "store" in settings:
        settings["store"] = absolute_store(settings["store"])
    if "scoring_model" in settings and Path(settings["scoring_model"]).is_dir():
        settings["scoring_model"] = str(Path(settings["scoring_model"]).absolute())
    return settings
