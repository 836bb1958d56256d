"""Add our one line to a shell's start-up file, and take it out. Every other byte stays as it is.

Files are changed in place, never replaced, so that links, owners, modes and a container's mounts survive.
"""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from attncompress.clients.launchers.record import EarlierState
from attncompress.errors import AttnCompressError

MARK = "# added by `attncompress enable`"
"""The comment that ends our line. It also makes a carriage return harmless."""

_OUR_LINE = re.compile(rb"^if .* " + re.escape(MARK.encode()) + rb"[ \t\r]*(?:\n|\Z)", re.MULTILINE)


class CannotEdit(AttnCompressError):
    """The file must be left as it is. The message says why, in words that follow the file's name."""


def has_line(path: Path) -> bool:
    try:
        return bool(_OUR_LINE.search(_read(path)))
    except CannotEdit:
        return False


def ends_with(path: Path, line: str) -> bool:
    """Whether this is the file's last line, so that nothing in the file puts another folder ahead of ours."""
    last_line = _read(path).rstrip().rpartition(b"\n")[2]
    return last_line == os.fsencode(line)


def check_can_append(path: Path) -> None:
    """Raise CannotEdit unless a line can be added without harm."""
    _check_writable(path)
    content = _read(path)
    if b"\0" in content:
        raise CannotEdit("is not plain text")
    if b"\r" in content and b"\n" not in content:
        raise CannotEdit("has line endings that a shell does not know")
    if content.removesuffix(b"\n").endswith(b"\\"):
        raise CannotEdit("ends in an unfinished command")


def state_of(path: Path) -> EarlierState:
    if not path.exists():
        return "absent"
    content = _read(path)
    return "unterminated" if content and not content.endswith(b"\n") else "ordinary"


def append_line(path: Path, line: str) -> None:
    """Make this the last line, in place of any earlier line of ours."""
    remove_line(path, "ordinary")
    newline = b"\r\n" if _read(path).endswith(b"\r\n") else b"\n"
    # With a carriage return, the user's last command would get another argument.
    start = b"\n" if state_of(path) == "unterminated" else b""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(start + os.fsencode(line) + newline)


def remove_line(path: Path, earlier: EarlierState) -> None:
    """Take our line out, and undo what else adding it took: a final newline, or the file itself."""
    content = _read(path)
    first = _OUR_LINE.search(content)
    if first is None:
        return
    _check_writable(path)
    start = first.start()
    rest = _OUR_LINE.sub(b"", content[start:])
    if earlier == "absent" and start == 0 and not rest and not path.is_symlink():
        path.unlink()
        if path.parent.name == "fish":
            with suppress(OSError):  # It stays if fish has put files there.
                path.parent.rmdir()
        return
    if earlier == "unterminated" and start > 0 and not rest:
        start -= 1
    with path.open("r+b") as file:
        file.seek(start)
        file.write(rest)
        file.truncate()


def _read(path: Path) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise CannotEdit("is not a regular file")
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise CannotEdit(f"cannot be read ({error.strerror})") from None


def _check_writable(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise CannotEdit("is a link to a missing file")
    nearest = next(one for one in (path, *path.parents) if one.exists())
    # Root may write anything, so the mode is asked too.
    if not os.access(nearest, os.W_OK) or not nearest.stat().st_mode & stat.S_IWUSR:
        raise CannotEdit("is read-only")
