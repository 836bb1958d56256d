"""Which files we have edited, and how. It needs neither the settings, the store nor the service."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tomlkit.exceptions import TOMLKitError

from attncompress.clients.launch import CannotWrap
from attncompress.clients.setup import Edit
from attncompress.service.files import changes, disk
from attncompress.service.files.changes import Change, Changes
from attncompress.service.files.document import Document


@dataclass
class Entry:
    client: str
    changes: Changes
    mode: int | None
    """What it was, if we had to make the file private."""
    folders: list[str]
    """Those that we made for it."""


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "edits.json"
        self.entries: dict[Path, Entry] = {}
        # Our edits can still be told by their looks: see `changes.undo`.
        with suppress(OSError, ValueError, TypeError, LookupError, AttributeError):
            self.entries = {Path(path): _entry(**one) for path, one in json.loads(self._path.read_bytes()).items()}

    @property
    def clients(self) -> list[str]:
        return list(dict.fromkeys(entry.client for entry in self.entries.values()))

    def files_of(self, client: str) -> list[Path]:
        return [path for path, entry in self.entries.items() if entry.client == client]

    def original(self, path: Path) -> dict[str, Any]:
        with _about(path):
            return Document(path, self._without_ours(path)).config

    def would_change(self, path: Path, edits: Sequence[Edit]) -> bool:
        with _about(path):
            text = changes.apply(path, self._without_ours(path), edits)[0]
            if path.exists() and not os.access(path, os.W_OK):
                raise ValueError("it is read-only")
            return Document(path, text).config != Document(path, disk.read(path)).config

    def missing(self, path: Path) -> list[str]:
        with _about(path):
            return changes.missing(path, disk.read(path), self.entries[path].changes)

    def edit(self, client: str, path: Path, edits: Sequence[Edit], *, secret: bool) -> None:
        """In place of any earlier edits."""
        with _about(path):
            text, made = changes.apply(path, self._without_ours(path), edits)
            folders = [str(folder) for folder in path.parents if not folder.exists()]
            entry = self.entries.setdefault(path, Entry(client, made, None, folders))
            entry.changes, mode = made, disk.mode_of(path) if path.exists() else disk.PRIVATE
            if secret and disk.is_exposed(path):
                entry.mode, mode = mode, mode & 0o700
            # First, so that a crash leaves no edit unrecorded.
            self._save()
            disk.write(path, text, mode)

    def restore(self, path: Path) -> bool:
        """Whether there was anything of ours in it."""
        entry = self.entries.get(path)
        with _about(path):
            if not entry and not (path.is_file() and changes.looks_edited(path.read_bytes())):
                return False
            text = self._without_ours(path)
            changed = text != disk.read(path)
            if changed and text is None:
                path.resolve().unlink()
            elif changed and text is not None:
                mode = disk.mode_of(path)
                # Unless the user has chosen another since.
                disk.write(path, text, entry.mode if entry and entry.mode and entry.mode & 0o700 == mode else mode)
            if entry:
                with suppress(OSError):
                    for folder in entry.folders:
                        Path(folder).rmdir()
                del self.entries[path]
                self._save()
        return changed

    def _without_ours(self, path: Path) -> str | None:
        entry = self.entries.get(path)
        return changes.undo(path, disk.read(path), entry.changes if entry else None)

    def _save(self) -> None:
        disk.write(self._path, json.dumps({str(path): asdict(entry) for path, entry in self.entries.items()}))


def _entry(changes: dict[str, Any], **rest: Any) -> Entry:
    return Entry(changes=Changes(**{**changes, "made": [Change(**one) for one in changes["made"]]}), **rest)


@contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RecursionError, TOMLKitError) as error:
        raise CannotWrap(f"cannot edit {path}: {getattr(error, 'strerror', None) or error}") from None
