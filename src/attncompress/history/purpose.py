"""What a call is for."""

import re
from dataclasses import dataclass
from typing import Literal

from attncompress.history.instructions import is_rule_file

Kind = Literal["recall", "instruction", "read", "diff", "search", "edit", "listing", "run"]

LOG_FILE = re.compile(r"\.(?:log|out|err|output)$")


@dataclass(frozen=True)
class Purpose:
    kind: Kind
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    only_reads: bool = False
    """It surely does nothing else, so making it again is harmless."""
    first_line: int | None = None
    """Where it surely prints one stretch of one file and nothing else: the number, in the file, of its first line."""
    selects: bool = False
    """It filters, queries or measures, so each line that it prints was asked for."""


def reading(paths: tuple[str, ...]) -> Purpose:
    if any(map(is_rule_file, paths)):
        return Purpose("instruction", paths)
    return Purpose("run" if paths and all(map(LOG_FILE.search, paths)) else "read", paths)
