"""Find the files to read."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from attncompress.errors import FormatError
from attncompress.logs import SUFFIXES, client_files, opencode


def find_files(paths: Sequence[Path], skip: Callable[[str], None]) -> dict[Path, int]:
    """Each with its size, the oldest first, so that an original comes before its copies. No paths: every client's."""
    if paths:
        files = [file for path in paths for file in _under(path, skip)]
    else:
        clients = client_files(Path.home(), os.environ)
        if not (files := [file for some in clients.values() for file in some]):
            raise FormatError(f"found no logs of {', '.join(clients)} on this machine; name a log or a folder of logs")
    found = {}
    for file in files:
        try:
            status = file.stat()
        except OSError as error:
            if file in paths:
                raise FormatError(f"cannot read {file}: {error.strerror}") from None
            skip(f"cannot read {file}: {error.strerror}")
        else:
            if file in paths or (status.st_size and file.is_file()):
                found[file.resolve()] = status.st_mtime, file, status.st_size
    return {file: size for _, file, size in sorted(found.values())}


def _under(path: Path, skip: Callable[[str], None]) -> Iterator[Path]:
    if not os.path.isdir(path):  # noqa: PTH112 (Path's can raise)
        yield path
        return
    for folder, _, names in os.walk(path, onerror=lambda e: skip(f"cannot read {e.filename}: {e.strerror}")):
        for name in names:
            if name.lower().endswith(SUFFIXES) or (name.startswith("opencode") and name.endswith(opencode.SUFFIX)):
                yield Path(folder, name)
