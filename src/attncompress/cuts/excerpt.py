"""The part of an original that a recall asks for."""

from collections.abc import Iterator
from itertools import islice

import regex

from attncompress.cuts.numbering import Numbering
from attncompress.cuts.render import PAGE_CHARS, readable
from attncompress.errors import RecallError
from attncompress.history.text import Span

Place = int | tuple[int, int]
"""A line, or a line and a character of it. Both count from 1."""

SEARCH_SECONDS = 2.0
PATTERN_CHARS = 1000
LONG_LINE_CHARS = 1000
"""A search shows only the surroundings of a match in a line that is longer than this."""
AROUND_MATCH_CHARS = 200
"""How much of a long line is shown on each side of a match."""

_HUGE_REPEAT = regex.compile(r"\{\d*,?\d{4,}|\}\)+\{")
_RANGE = regex.compile(r"(?:(\d{1,9})(?::(\d{1,9}))?)?(-)?(?(3)(?:(\d{1,9})(?::(\d{1,9}))?)?)")
_BREAK = regex.compile("\n")


def excerpt(
    stored: str, start: Place | None = None, end: Place | None = None, pattern: str | None = None, paged: bool = False
) -> str:
    """A stored original from start to end, verbatim. With a pattern, the matching lines, numbered as by `grep -n`.

    If `paged`, the answer is at most a page, and a page that is not the last ends by saying what to ask for next.
    """
    numbering, text = Numbering.split_from(stored)
    if not text:
        return ""
    low, high = _bounds(text, numbering, start, end)
    limit = PAGE_CHARS if paged else None
    if pattern:
        shown, page_end = _page_of_hits(_hits(text, numbering, (low, high), pattern), limit, high)
    else:
        page_end = high
        if limit and high - low > limit:
            # A page ends with a whole line, unless that would leave it half empty.
            last_break = text.rfind("\n", low + limit // 2, low + limit)
            page_end = last_break + 1 if last_break >= 0 else low + limit
        shown = text[low:page_end]
    shown = readable(shown)
    if page_end == high:
        return shown
    if not shown.endswith("\n"):
        shown += "\n"
    following = f"{spelled(_place(text, numbering, page_end))}-{spelled(end)}"
    return f"{shown}[A page holds {PAGE_CHARS:,} characters. For the next, ask again with lines {following}]\n"


def parse_lines(lines: str | None) -> tuple[Place | None, Place | None]:
    """Read `A-B`, `A`, `A-` or `-B`, where each is a line, or a line and a character as in `7:200`."""
    if lines is None:
        return None, None
    found = _RANGE.fullmatch(lines.strip())
    if not found or not (found[1] or found[4]):
        raise RecallError(f"cannot read the line range {lines!r}; write it as 10-40")
    start_line, start_character, dash, end_line, end_character = found.groups()
    start = _parsed(start_line, start_character)
    if not dash:
        return start, int(start_line)
    return start, _parsed(end_line, end_character)


def spelled(place: Place | None) -> str:
    """One end of a range as `parse_lines` reads it: `7`, `7:200`, or nothing for an open end."""
    if place is None:
        return ""
    if isinstance(place, int):
        return str(place)
    return f"{place[0]}:{place[1]}"


def _parsed(line: str | None, character: str | None) -> Place | None:
    if line is None:
        return None
    if character is None:
        return int(line)
    return int(line), int(character)


def _bounds(text: str, numbering: Numbering, start: Place | None, end: Place | None) -> Span:
    """The offsets in the text of a range whose ends are numbered as in the markers. Raises if it holds nothing."""
    line_count = text.count("\n")
    if not text.endswith("\n"):
        line_count += 1
    first_number, first_char = start if isinstance(start, tuple) else (start, 1)
    last_number, last_char = end if isinstance(end, tuple) else (end, len(text))
    first_line = 1
    if first_number is not None:
        first_line = max(numbering.last_line_until(first_number - 1), numbering.header_lines) + 1
    last_line = line_count
    if last_number is not None:
        last_line = numbering.last_line_until(last_number)
    if first_number != 0 and first_line <= min(last_line, line_count) and first_char >= 1:
        low = _line_start(text, first_line) + first_char - 1
        high = min(_line_start(text, last_line) + last_char, _line_start(text, last_line + 1))
        if low < min(high, _line_start(text, first_line + 1)):
            return low, high
    held = f"{numbering.stretches[0][1]}-{numbering.number(line_count)}"
    raise RecallError(f"lines {spelled(start)}-{spelled(end)} are not in this output, which has lines {held}")


def _line_start(text: str, line: int) -> int:
    """The offset at which a line, counted from 1, starts. The text's length if it has fewer lines."""
    if line == 1:
        return 0
    found = next(islice(_BREAK.finditer(text), min(line - 2, len(text)), None), None)
    return found.end() if found else len(text)


def _place(text: str, numbering: Numbering, offset: int) -> Place:
    """The line number at an offset, with the character's if the offset is inside the line."""
    number = numbering.number(text.count("\n", 0, offset) + 1)
    character = offset - text.rfind("\n", 0, offset)
    return number if character == 1 else (number, character)


def _page_of_hits(hits: Iterator[tuple[int, str]], limit: int | None, end: int) -> tuple[str, int]:
    """The hits that fit in `limit` characters, and the offset at which the next page starts (`end` if all fit)."""
    rows: list[str] = []
    size = 0
    for offset, row in hits:
        if limit and rows and size + len(row) > limit:
            return "".join(rows), offset
        rows.append(row)
        size += len(row)
    return "".join(rows), end


def _hits(text: str, numbering: Numbering, within: Span, pattern: str) -> Iterator[tuple[int, str]]:
    """The offset and the row to show for each line that matches.

    For a very long line, each row is only the surroundings of a match, after the range that they cover.
    """
    # The timeout below does not cover compiling, which unrolls counted repeats.
    if len(pattern) > PATTERN_CHARS or _HUGE_REPEAT.search(pattern):
        raise RecallError(f"the pattern is too large: use at most {PATTERN_CHARS} characters and plain repeats")
    line = 0
    line_start = 0
    line_end = 0
    shown_until = 0
    try:
        for match in regex.compile(pattern, regex.MULTILINE).finditer(text, *within, timeout=SEARCH_SECONDS):
            at = match.start()
            if not shown_until <= at < within[1]:
                continue
            if at >= line_end:
                line += text.count("\n", line_end, at) + 1
                line_start = text.rfind("\n", 0, at) + 1
                line_end = text.find("\n", at) + 1 or len(text)
            number = max(numbering.number(line), 0)
            if line_end - line_start <= LONG_LINE_CHARS:
                shown_until = line_end
                yield line_start, f"{number}:{text[line_start:line_end]}"
            else:
                low = max(at - AROUND_MATCH_CHARS, line_start, shown_until)
                shown_until = min(match.end() + AROUND_MATCH_CHARS, at + LONG_LINE_CHARS, line_end)
                place = f"{number}:{low - line_start + 1}-{number}:{shown_until - line_start}"
                yield low, f"{place}:{text[low:shown_until]}".removesuffix("\n") + "\n"
    except (regex.error, RecursionError) as error:
        raise RecallError(f"{pattern!r} is not a valid regular expression: {error}") from None
    except TimeoutError:
        raise too_slow(pattern) from None


def too_slow(pattern: str) -> RecallError:
    """The error for a search that has taken more than `SEARCH_SECONDS`."""
    return RecallError(f"the search for {pattern!r} took too long; use a simpler pattern")
