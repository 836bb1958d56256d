"""What a call is for."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["recall", "instruction", "read", "diff", "search", "edit", "listing", "run"]

_RULE_FILE = re.compile(
    r"(?:^|/)(?:(?:SKILL|AGENTS?|CLAUDE|GEMINI|PLANS?|copilot-instructions)(?:\.\w+)?\.md$|\.\w+rules\b"
    r"|\.\w+/(?:rules|skills|plans|commands|instructions)/)",
    re.IGNORECASE,
)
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


def reading(paths: tuple[str, ...]) -> Purpose:
    if any(map(_RULE_FILE.search, paths)):
        return Purpose("instruction", paths)
    return Purpose("run" if paths and all(map(LOG_FILE.search, paths)) else "read", paths)
