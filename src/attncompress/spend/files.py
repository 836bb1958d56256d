"""Find the logs that `spend` reads."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from attncompress.errors import FormatError
from attncompress.logs import SUFFIXES, client_files, opencode

_SUBAGENT_NOTES = ".meta.json"
"""Claude Code keeps such a file beside each subagent's log."""


def find_files(paths: Sequence[Path], skip: Callable[[str], None]) -> dict[Path, int]:
    """The logs at these paths, or every client's if there are none, each with its size in bytes.

    The oldest comes first, so that an original is read before its copies. `skip` is told of each that is unreadable.
    """
    files = [file for path in paths for file in _logs_at(path, skip)]
    if not paths:
        files = _every_clients_logs()
    by_real_path = {}
    for file in files:
        is_named = file in paths
        try:
            status = file.stat()
        except OSError as error:
            problem = f"cannot read {file}: {error.strerror}"
            if is_named:
                raise FormatError(problem) from None
            skip(problem)
            continue
        if is_named or (status.st_size and file.is_file()):
            by_real_path[file.resolve()] = (status.st_mtime, file, status.st_size)
    return {file: size for _, file, size in sorted(by_real_path.values())}


def _every_clients_logs() -> list[Path]:
    by_client = client_files(Path.home(), os.environ)
    files = [file for some in by_client.values() for file in some]
    if not files:
        raise FormatError(f"found no logs of {', '.join(by_client)} on this machine; name a log or a folder of logs")
    return files


def _logs_at(path: Path, skip: Callable[[str], None]) -> Iterator[Path]:
    """The path itself or, for a folder, every file under it that is named as logs are."""
    if not os.path.isdir(path):  # noqa: PTH112 (Path's can raise)
        yield path
        return
    for folder, _, names in os.walk(path, onerror=lambda e: skip(f"cannot read {e.filename}: {e.strerror}")):
        for name in names:
            if name.endswith(_SUBAGENT_NOTES):
                continue
            is_database = name.startswith("opencode") and name.endswith(opencode.SUFFIX)
            if is_database or name.lower().endswith(SUFFIXES):
                yield Path(folder, name)
