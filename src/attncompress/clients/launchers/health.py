"""What `status` reports: whether this shell reaches each launcher, and what a client would run with in this folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from attncompress.clients import old_service
from attncompress.clients.finding import real_program
from attncompress.clients.launchers import shells, startup_file
from attncompress.clients.launchers.folder import LAUNCHED, LauncherFolder
from attncompress.clients.launchers.record import Record
from attncompress.clients.run_settings import as_flags, run_settings
from attncompress.errors import AttnCompressError
from attncompress.pausing import is_paused
from attncompress.store import open_store


class Finding(NamedTuple):
    subject: str
    text: str
    is_fault: bool = False


def health() -> Iterator[Finding]:
    folder = LauncherFolder()
    enabled = folder.clients()
    if not enabled:
        yield Finding("launchers", "off; `attncompress enable` installs them")
    else:
        yield Finding("launchers", str(folder.path))
        for client in LAUNCHED:
            if client in enabled:
                yield _launcher(client, folder)
            elif real_program(client):
                yield Finding(client, f"off; `attncompress enable {client}` turns it on")
    yield from _settings(folder)
    if is_paused():
        yield Finding("paused", "no new cuts are made until `attncompress resume`")
    for line in old_service.leftovers(LAUNCHED):
        yield Finding("upgrade", line, is_fault=True)


def _launcher(client: str, folder: LauncherFolder) -> Finding:
    if fault := _why_not_reached(client, folder):
        return Finding(client, fault, is_fault=True)
    if program := real_program(client):
        return Finding(client, f"on; runs {program}")
    return Finding(client, "on, but the client itself is not on PATH")


def _why_not_reached(client: str, folder: LauncherFolder) -> str | None:
    """Why typing the client's name in this shell would not run it under this copy of attncompress."""
    if not folder.starts_this_copy(client):
        return "its launcher does not start this copy of attncompress; run `attncompress enable`"
    if folder.path not in map(Path, os.get_exec_path()):
        if os.name == "nt" or any(map(startup_file.has_line, shells.known_files())):
            return "the launchers are not on this shell's PATH; open a new terminal"
        return "no start-up file puts the launchers on PATH; run `attncompress enable`"
    found = shutil.which(client)
    if not found:
        return "its launcher cannot be run; run `attncompress enable`"
    if not folder.launcher(client).samefile(found):
        return f"this shell finds {found} first; run `attncompress enable` and open a new terminal, or reorder PATH"
    if os.name != "nt" and (file := shells.file_with_alias(client)):
        return f"an alias in {file} bypasses the launcher; remove it"
    return None


def _settings(folder: LauncherFolder) -> Iterator[Finding]:
    try:
        found = run_settings(flags={}, saved=Record.load(folder.path).settings, folder=Path.cwd())
        for source, values in found.by_source.items():
            yield Finding("using", f"{as_flags(values)}, from {source}")
        for note in found.notes:
            yield Finding("project", note)
        if found.off_reason:
            yield Finding("here", f"clients run without compression: {found.off_reason}")
        elif folder.clients():
            with closing(open_store(found.settings)) as store:
                store.size()
        if folder.clients() and not found.by_source:
            yield Finding("using", "the default settings")
    except AttnCompressError as error:
        yield Finding("using", f"{error}. Nothing is cut until that is mended", is_fault=True)
