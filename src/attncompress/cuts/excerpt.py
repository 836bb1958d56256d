"""The part of an original that a recall asks for."""

from collections.abc import Iterator
from itertools import islice

import regex

from attncompress.cuts.numbering import Numbering
from attncompress.cuts.render import readable
from attncompress.errors import RecallError
from attncompress.history.text import Span

Place = int | tuple[int, int]
"""A line, or a line and a character of it. Both count from 1."""

PAGE_CHARS = 30_000
"""The most that one recall gives an agent. Clients clip a result at about 40 kB."""
SEARCH_SECONDS = 2.0
PATTERN_CHARS = 1000
LONG_LINE_CHARS, AROUND_MATCH_CHARS = 1000, 200

_HUGE_REPEAT = regex.compile(r"\{\d*,?\d{4,}|\}\)+\{")
_RANGE = regex.compile(r"(?:(\d{1,9})(?::(\d{1,9}))?)?(-)?(?(3)(?:(\d{1,9})(?::(\d{1,9}))?)?)")
_BREAK = regex.compile("\n")


def excerpt(
    stored: str, start: Place | None = None, end: Place | None = None, pattern: str | None = None, paged: bool = False
) -> str:
    """From start to end, verbatim; with a pattern, the lines there that match, numbered as by `grep -n`.

    A page that is not the last ends with a line that says what to ask for next.
    """
    numbering, text = Numbering.split_from(stored)
    low, high = _bounds(text, numbering, start, end)
    limit = PAGE_CHARS if paged else None
    if pattern:
        shown, rest = _search(_hits(text, numbering, (low, high), pattern), limit, high)
    else:
        rest = high
        if limit and high - low > limit:
            rest = text.rfind("\n", low + limit // 2, low + limit) + 1 or low + limit
        shown = text[low:rest]
    shown = readable(shown)
    if rest == high:
        return shown
    following = f"{spelled(_place(text, numbering, rest))}-{spelled(end)}"
    notice = f"[A page holds {PAGE_CHARS:,} characters. For the next, ask again with lines {following}]\n"
    return shown + ("" if shown.endswith("\n") else "\n") + notice


def parse_lines(lines: str | None) -> tuple[Place | None, Place | None]:
    """Read `A-B`, `A`, `A-` or `-B`, where each is a line, or a line and a character as in `7:200`."""
    if lines is None:
        return None, None
    found = _RANGE.fullmatch(lines.strip())
    if not found or not (found[1] or found[4]):
        raise RecallError(f"cannot read the line range {lines!r}; write it as 10-40")
    start, end = _parsed(found[1], found[2]), _parsed(found[4], found[5])
    return start, end if found[3] else int(found[1])


def spelled(place: Place | None) -> str:
    return "" if place is None else str(place) if isinstance(place, int) else f"{place[0]}:{place[1]}"


def _parsed(line: str | None, character: str | None) -> Place | None:
    return None if line is None else int(line) if character is None else (int(line), int(character))


def _bounds(text: str, numbering: Numbering, start: Place | None, end: Place | None) -> Span:
    count = text.count("\n") + (not text.endswith("\n"))
    from_number, first_char = start if isinstance(start, tuple) else (start, 1)
    to_number, last_char = end if isinstance(end, tuple) else (end, len(text))
    first = 1 if from_number is None else max(numbering.last_line_until(from_number - 1), numbering.header_lines) + 1
    last = count if to_number is None else numbering.last_line_until(to_number)
    if from_number != 0 and first <= min(last, count) and first_char >= 1:
        low = _line_start(text, first) + first_char - 1
        high = min(_line_start(text, last) + last_char, _line_start(text, last + 1))
        if low < min(high, _line_start(text, first + 1)):
            return low, high
    held = f"{numbering.stretches[0][1]}-{numbering.number(count)}"
    raise RecallError(f"lines {spelled(start)}-{spelled(end)} are not in this output, which has lines {held}")


def _line_start(text: str, line: int) -> int:
    if line == 1:
        return 0
    found = next(islice(_BREAK.finditer(text), min(line - 2, len(text)), None), None)
    return found.end() if found else len(text)


def _place(text: str, numbering: Numbering, offset: int) -> Place:
    line, character = numbering.number(text.count("\n", 0, offset) + 1), offset - text.rfind("\n", 0, offset)
    return line if character == 1 else (line, character)


def _search(hits: Iterator[tuple[int, str]], limit: int | None, end: int) -> tuple[str, int]:
    """The hits that fit, and where the next page starts."""
    rows: list[str] = []
    size = 0
    for offset, row in hits:
        if limit and rows and size + len(row) > limit:
            return "".join(rows), offset
        rows.append(row)
        size += len(row)
    return "".join(rows), end


def _hits(text: str, numbering: Numbering, within: Span, pattern: str) -> Iterator[tuple[int, str]]:
    """Of a very long line, only the surroundings of each match, behind the range that they have."""
    # The timeout below does not cover compiling, which unrolls counted repeats.
    if len(pattern) > PATTERN_CHARS or _HUGE_REPEAT.search(pattern):
        raise RecallError(f"the pattern is too large: use at most {PATTERN_CHARS} characters and plain repeats")
    line = line_start = line_end = shown_until = 0
    try:
        for match in regex.compile(pattern, regex.MULTILINE).finditer(text, *within, timeout=SEARCH_SECONDS):
            if not shown_until <= (at := match.start()) < within[1]:
                continue
            if at >= line_end:
                line += text.count("\n", line_end, at) + 1
                line_start, line_end = text.rfind("\n", 0, at) + 1, text.find("\n", at) + 1 or len(text)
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
        raise RecallError(f"the search for {pattern!r} took too long; use a simpler pattern") from None
