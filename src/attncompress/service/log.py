"""The service's log: the same file on every platform, so that `status` can quote it."""

import logging
from pathlib import Path

from attncompress.service.state import LOG

MOST_BYTES = 2**20


class _Bounded(logging.FileHandler):
    """Two processes append to the file, so it is emptied rather than renamed."""

    def emit(self, record: logging.LogRecord) -> None:
        if self.stream and self.stream.tell() > MOST_BYTES:
            self.stream.truncate(0)
        super().emit(record)


def start_log(folder: Path) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", handlers=[_Bounded(folder / LOG, encoding="utf-8")])


def last_lines(folder: Path, count: int = 3) -> list[str]:
    path = folder / LOG
    return path.read_text("utf-8", "replace").splitlines()[-count:] if path.is_file() else []
