"""Lines that every cut keeps, whatever their score."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, takewhile

from attncompress.cuts.numbering import PLAIN, numbering_of
from attncompress.history.text import merge_spans
from attncompress.history.turns import Output
from attncompress.methods.auto.lines import Lines
from attncompress.methods.auto.voices import spoken_spans

FAILURE_CHARS = 2400
"""A log of nothing but failures has to shrink too."""
DETAIL_LINES = 25
VERDICT_CHARS = 500
"""For a log's last lines and its vaguer complaints, which tell whether it went well."""

TROUBLE = re.compile(
    r"\w(?:Error|Exception)\b|\bERR!|[✗✘✕❌⚠]|(?i:(?<![\w-])(?:errors?|warn(?:ing)?s?|fail(?:s|ed|ure)?|fatal|panic|denied"
    r"|not found|no such|undefined|cannot|killed|timed out|aborted|traceback|conflict|deprecated|refused)(?![\w-]))"
)

_STATUS = re.compile(
    r"\b[Ee]xit(?:ed)?(?: with)?[ _](?:code|status)\W{0,3}\d|\b[Rr]eturn ?code\W{0,3}\d|^</?\w*(?:output|content)\w*>"
    r"|\b\d+ (?:tests? )?(?:passed|failed|passing|failing|errors?|failures?)\b|^Ran \d+ tests?|^test result:"
    r"|^Tests run: \d|^(?:OK|FAILED)(?: \(.*\))?$|\bBUILD (?:SUCCESS|FAIL)|^\W.{0,80}\b(?:truncated|elided|clipped)\b"
)
_HANDLE = re.compile(
    r"\b(?:running|started|launched|background|spawned)\b.{0,60}\b(?:p?id|job|session|cell)\b\W{0,3}\w"
    r"|\b(?:session|shell|bash|task|process|job|cell)[ _]id\W{0,3}\w|\boutput (?:is being written|saved) to\b",
    re.IGNORECASE,
)
_FAILURE = re.compile(
    r"^(?:E +)?[\w.]*(?:Error|Exception)(?::|$| in )|\b(?:error|fatal|panic)(?:\[\w+\]| [A-Z]+\d+)?: \S|^CONFLICT\b"
    r"|^\W*(?:FAIL(?:ED)?|ERROR|FATAL)\b|^not ok\b|\bpanicked at\b|^Segmentation fault|^\s*[●✗✘✕] |^Traceback "
)
_DETAIL = re.compile(
    r"^\s*(?:[-+>] |E  |at \S.*:\d|--> |File \".*\", line \d|\S+\.\w+:\d+)"
    r"|\b(?:[Ee]xpected|[Rr]eceived|[Aa]ctual|got|want(?:ed)?|left|right)\b ?[:=]"
)
_DIGITS = re.compile(r"\d+")


def always_kept(output: Output) -> frozenset[int]:
    return frozenset(why_kept(output))


def why_kept(output: Output) -> dict[int, str]:
    """The opening, statuses, handles, failures, secrets, and what a person or a client says inside the output."""
    lines = output.analysis(Lines)
    spans = merge_spans([*output.secrets, *spoken_spans(output)])
    is_log = output.failed or output.call.purpose.kind == "run"
    starts = [start for start, _ in lines.units]
    said = (n for start, end in spans for n in range(bisect_right(starts, start) - 1, bisect_left(starts, end)))
    kept = dict.fromkeys(said, "a secret, or the words of a person or the client")
    # Markers can number no line before the file's first. Of a file, the call tells more than the first line.
    opening = range(max((output.analysis(numbering_of) or PLAIN).header_lines, not output.call.purpose.only_reads))
    kept |= dict.fromkeys(opening, "the opening")
    reports: Sequence[int] = range(len(lines))
    if is_log:
        filled = [n for n in reports if lines.whole[n].strip()]
        troubled = [n for n in filled if TROUBLE.search(lines.whole[n])]
        verdict = _within(lines, [*filled[:-3:-1], *troubled[:-3:-1], *troubled[:1]], VERDICT_CHARS)
        kept = dict.fromkeys(verdict, "the end of a log, or a complaint in it") | kept
        kept |= dict.fromkeys(_within(lines, _varied_first(lines, _failures(lines)), FAILURE_CHARS), "a failure")
    else:
        # In a file or a search hit they are only text, whatever they say. The client's own lines lie around it.
        reports = [n for n in sorted({*reports[:6], *reports[-3:]}) if lines.rows[n] == lines.whole[n]]
    statuses = [n for n in reports if _STATUS.search(lines.whole[n]) or _HANDLE.search(lines.whole[n])]
    statuses = _within(lines, _varied_first(lines, [[n] for n in statuses]), FAILURE_CHARS)
    return kept | dict.fromkeys(statuses, "a status or a process handle")


def _failures(lines: Lines) -> list[list[int]]:
    """Each with the lines after it that give its place and its values."""
    found = [[n] for n, line in enumerate(lines.whole) if _FAILURE.search(line)]
    for failure, following in zip(found, [*found[1:], [len(lines)]], strict=False):
        after = range(failure[0] + 1, min(failure[0] + DETAIL_LINES, following[0]))
        failure += (n for n in after if _DETAIL.search(lines.whole[n]))
    return found


def _varied_first(lines: Lines, groups: list[list[int]]) -> Iterator[int]:
    """From both ends, since the first error is often the cause and the last the verdict; then those that repeat one."""
    order = dict.fromkeys(n for pair in enumerate(reversed(range(len(groups)))) for n in pair)
    wordings: dict[str, int] = {}
    for n in order:
        wordings.setdefault(_DIGITS.sub("", lines.rows[groups[n][0]]), n)
    return (line for n in dict.fromkeys([*wordings.values(), *order]) for line in groups[n])


def _within(lines: Lines, wanted: Iterable[int], chars: int) -> list[int]:
    wanted = list(wanted)
    return wanted[: len(list(takewhile(lambda total: total <= chars, accumulate(map(lines.size, wanted)))))]
