"""Lines that every cut keeps, whatever their score."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from attncompress.cuts.numbering import PLAIN, numbering_of
from attncompress.history.text import Span, merge_spans, wording
from attncompress.history.turns import Output
from attncompress.methods.auto.lines import Lines
from attncompress.methods.auto.voices import spoken_spans

FAILURE_CHARS = 2400
"""The most characters kept for failures, and again for statuses. A log of nothing but failures has to shrink too."""
DETAIL_LINES = 25
"""How many lines from a failure on are searched for its place and its values."""
VERDICT_CHARS = 500
"""The most characters kept for a log's last lines and its vaguer complaints, which tell whether the run went well."""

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


def why_kept(output: Output) -> dict[int, str]:
    """The reason for each line that every cut keeps, in words for the user.

    Those lines are the opening, statuses, handles, failures, secrets, and what the user or the client says.
    """
    lines = output.analysis(Lines)
    spoken = _lines_touching(lines, merge_spans(spoken_spans(output)))
    kept = dict.fromkeys(spoken, "a message to the agent")
    kept |= dict.fromkeys(_lines_touching(lines, merge_spans(output.secrets)), "it holds a secret")
    kept |= dict.fromkeys(_opening(output), "the opening")
    every_line = range(len(lines))
    may_hold_status: Sequence[int] = every_line
    is_log = output.failed or output.call.purpose.kind == "run"
    if is_log:
        # This reason is the vaguest, so any other goes before it.
        for n in _verdict(lines):
            kept.setdefault(n, "a complaint in a log" if TROUBLE.search(lines.whole[n]) else "the end of a log")
        failures = lines.within(_varied_first(lines, _failures(lines)), FAILURE_CHARS)
        kept |= dict.fromkeys(failures, "a failure")
    else:
        # In a file or a search hit, a status is only text. The client's own lines lie around that, with no gutter.
        edges = sorted({*every_line[:6], *every_line[-3:]})
        may_hold_status = [n for n in edges if lines.rows[n] == lines.whole[n]]
    statuses = [[n] for n in may_hold_status if _STATUS.search(lines.whole[n]) or _HANDLE.search(lines.whole[n])]
    for n in lines.within(_varied_first(lines, statuses), FAILURE_CHARS):
        kept[n] = "a status" if _STATUS.search(lines.whole[n]) else "a process handle"
    return kept


def lines_of(output: Output, texts: Collection[str]) -> set[int]:
    """The lines that hold nothing but one of these messages to the agent."""
    lines = output.analysis(Lines)
    spans = [(start, end) for start, end in merge_spans(spoken_spans(output)) if output.text[start:end] in texts]
    return {n for n in _lines_touching(lines, spans) if any(lines.whole[n] in text for text in texts)}


def _lines_touching(lines: Lines, spans: list[Span]) -> Iterator[int]:
    starts = [start for start, _ in lines.units]
    for start, end in spans:
        yield from range(bisect_right(starts, start) - 1, bisect_left(starts, end))


def _opening(output: Output) -> range:
    """The lines before a file's text, which markers cannot number, or else the first line."""
    header_lines = (output.analysis(numbering_of) or PLAIN).header_lines
    if output.call.purpose.only_reads:
        # The call says which file this is, so the first line would add nothing.
        return range(header_lines)
    return range(max(header_lines, 1))


def _verdict(lines: Lines) -> list[int]:
    """As many as fit of a log's last two lines, its last two complaints and its first complaint."""
    filled = [n for n, line in enumerate(lines.whole) if line.strip()]
    complaints = [n for n in filled if TROUBLE.search(lines.whole[n])]
    wanted = [*reversed(filled[-2:]), *reversed(complaints[-2:]), *complaints[:1]]
    return lines.within(wanted, VERDICT_CHARS)


def _failures(lines: Lines) -> list[list[int]]:
    """For each failure in a log: its line, and the lines after it that give its place and its values."""
    starts = [n for n, line in enumerate(lines.whole) if _FAILURE.search(line)]
    failures = []
    for start, next_start in pairwise([*starts, len(lines)]):
        following = range(start + 1, min(start + DETAIL_LINES, next_start))
        details = [n for n in following if _DETAIL.search(lines.whole[n])]
        failures.append([start, *details])
    return failures


def _varied_first(lines: Lines, groups: list[list[int]]) -> Iterator[int]:
    """The lines of these groups, the most telling groups first.

    Groups are taken from both ends in turn, since the first error is often the cause and the last the verdict. A group
    whose first line repeats an earlier one's, but for its digits, comes after all the others.
    """
    wordings = set()
    repeats = []
    for step in range(len(groups)):
        from_end = step % 2 == 1
        group = groups[-1 - step // 2] if from_end else groups[step // 2]
        words = wording(lines.rows[group[0]])
        if words in wordings:
            repeats += group
        else:
            wordings.add(words)
            yield from group
    yield from repeats
