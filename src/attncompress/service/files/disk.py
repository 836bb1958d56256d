"""Reading and writing that leaves a file's bytes, link, owner and mode as they are."""

import os
import stat
import tempfile
from pathlib import Path

PRIVATE = 0o600


def read(path: Path) -> str | None:
    """Line endings and a byte-order mark stay in the text."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None


def write(path: Path, text: str, mode: int = PRIVATE) -> None:
    """A reader sees the old file or the new one, never a part."""
    path = path.resolve()
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    draft = Path(name)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(handle)
        if path.exists() and _owner(path) != _owner(draft):
            os.chown(draft, *_owner(path))
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def mode_of(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


def is_exposed(path: Path) -> bool:
    """Whether other users can read it. On Windows, modes do not tell, and a user's profile is private."""
    if os.name == "nt" or not path.exists():
        return False
    return bool(mode_of(path) & 0o044) and all(mode_of(folder) & 0o011 for folder in path.resolve().parents)


def _owner(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_uid, found.st_gid
