"""Lines that every cut keeps, whatever their score."""

import re
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from attncompress.history.turns import Output
from attncompress.methods.auto.lines import Flags, Lines, lines_of

EDGE_LINES = 6
ERRORS_SHARE, ERRORS_CHARS = 0.2, 2000
"""Error lines are pinned up to the larger of these. A log of nothing but errors has to shrink too."""

_TAG = re.compile(r"</?(?:\w*output\w*|std(?:out|err)|returncode|warning|elided\w*|content|path|type|file|result)>")
_ENVELOPE = re.compile(r"[A-Z][A-Za-z ]{2,24}:(?: \S.{0,60})?$|[\[(][A-Z].*[\])]$|<[A-Z]|Here's |.*[$#]$")
_STATUS = re.compile(r"\bexit(?:ed)?(?: with)?[ _](?:code|status)\W{0,3}\d|\breturn ?code\W{0,3}\d", re.IGNORECASE)
_TRUNCATION = re.compile(r"^\W.{0,80}\b(?:truncated|elided|omitted|clipped)\b|^Warning: truncated")
_COUNTS = re.compile(
    r"\b\d+ (?:tests? )?(?:passed|failed|passing|failing|errors?|failures?)\b|^Ran \d+ tests?|^test result:"
    r"|^Tests run: \d|^(?:OK|FAILED)(?: \(.*\))?$|\bBUILD (?:SUCCESS|FAIL)"
)
_NAMED_ERROR = re.compile(
    r"^(?:E +)?[\w.]*(?:Error|Exception)(?::|$| in )|\b(?:error|fatal|panic)(?:\[\w+\]| [A-Z]+\d+)?: \S"
    r"|^\W*(?:FAIL(?:ED)?|ERROR|FATAL)\b|^not ok\b|\bpanicked at\b|^Segmentation fault"
)
# In source code these are ordinary words, so they count in logs only.
_TROUBLE = re.compile(
    r"\w(?:Error|Exception)\b|\bERR!|[✗✘✕❌]|(?i:\b(?:errors?|fail(?:s|ed|ure)?|fatal|panic|denied|not found|no such"
    r"|undefined|cannot|killed|timed out|aborted|traceback)\b)"
)
_PASSED = re.compile(r"\bPASS(?:ED)?\b|^ok\b|\bok$|[✓✔]")
_REMINDER = re.compile(r"<system-reminder>.*?(?:</system-reminder>|\Z)", re.DOTALL)
_DIGITS = re.compile(r"\d+")


@cached(LRUCache(4096), key=lambda output: (output.id, output.call.purpose.kind, output.failed), lock=Lock())
def pinned(output: Output) -> Flags:
    """The envelope, the exit status, errors, test summaries and reminders. Do not change the array: it is shared."""
    lines, kind = lines_of(output.text), output.call.purpose.kind
    is_log = kind == "run" or output.failed
    keep = _edges(lines, last=3 if is_log else 0) | _verbatim(output, lines)
    # A numbered line of a file or a search hit reports nothing, whatever it says.
    reports = [n for n, number in enumerate(lines.numbers) if is_log or not number]
    found = [n for n in reports if _is_status(lines.content[n])]
    named = [n for n in reports if _NAMED_ERROR.search(lines.content[n])]
    vague = [n for n in reports if is_log and _TROUBLE.search(line := lines.content[n]) and not _PASSED.search(line)]
    allowance = max(ERRORS_CHARS, ERRORS_SHARE * len(output.text))
    keep[within(lines, _varied_first(lines, [found, named, vague]), allowance)] = True
    return keep


def _edges(lines: Lines, last: int) -> Flags:
    keep = np.zeros(len(lines.units), dtype=bool)
    filled = np.flatnonzero(lines.keys)
    keep[[*filled[:1], *filled[::-1][:last]]] = True
    for edge in (filled[:EDGE_LINES], filled[::-1][:EDGE_LINES]):
        for n in edge:
            line = lines.content[n]
            if lines.numbers[n] or not (keep[n] or _ENVELOPE.match(line) or _is_status(line)):
                break
            keep[n] = True
    return keep


def _verbatim(output: Output, lines: Lines) -> Flags:
    keep = np.zeros(len(lines.units), dtype=bool)
    ends = np.cumsum(lines.sizes)
    for start, end in [*(match.span() for match in _REMINDER.finditer(output.text)), *output.secrets]:
        keep[np.searchsorted(ends, start, side="right") : np.searchsorted(ends, end) + 1] = True
    return keep


def _is_status(line: str) -> bool:
    return bool(_TAG.match(line) or _STATUS.search(line) or _COUNTS.search(line) or _TRUNCATION.search(line))


def _varied_first(lines: Lines, groups: list[list[int]]) -> list[int]:
    """The first and last line of each wording in each group, then those that differ from them only in numbers."""
    varied: list[int] = []
    for group in groups:
        first: dict[str, int] = {}
        last: dict[str, int] = {}
        for n in group:
            wording = _DIGITS.sub("", lines.content[n])
            first.setdefault(wording, n)
            last[wording] = n
        examples = sorted({*first.values(), *last.values()})
        # From both ends: the first error is often the cause, and the last one the verdict.
        varied += [n for pair in zip(examples[::-1], examples, strict=True) for n in pair]
    rest = {lines.content[n]: n for group in groups[:-1] for n in group}
    return list(dict.fromkeys([*varied, *rest.values()]))


def within(lines: Lines, wanted: list[int], chars: float) -> list[int]:
    """As many of the wanted lines, from the first on, as fit in this many characters."""
    return wanted[: np.searchsorted(np.cumsum(lines.sizes[wanted]), chars, side="right")]
