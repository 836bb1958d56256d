"""The part of an original that a recall asks for."""

import regex

from attncompress.errors import RecallError
from attncompress.text import split_lines

SEARCH_SECONDS = 2.0
PATTERN_CHARS = 1000
_HUGE_REPEAT = regex.compile(r"\{\d*,?\d{4,}|\}\)+\{")


def excerpt(text: str, start: int | None = None, end: int | None = None, pattern: str | None = None) -> str:
    """Lines start to end, verbatim; with a pattern, those among them that match, numbered as by `grep -n`."""
    lines = split_lines(text)
    first, last = 1 if start is None else start, len(lines) if end is None else end
    if not 1 <= first <= min(last, len(lines)):
        raise RecallError(f"lines {first}-{last} are not in this output, which has lines 1-{len(lines)}")
    chosen = lines[first - 1 : last]
    return _search(chosen, first, pattern) if pattern else "".join(chosen)


def parse_lines(lines: str | None) -> tuple[int | None, int | None]:
    """Read `A-B`, `A`, `A-` or `-B`. A range copied from a marker, such as 7:200-7:900, gives whole lines."""
    if lines is None:
        return None, None
    found = regex.fullmatch(r"(\d{1,9})?(?::\d+)?(-)?(?(2)(\d{1,9})?(?::\d+)?)", lines.strip())
    if not found or not (found[1] or found[3]):
        raise RecallError(f"cannot read the line range {lines!r}; write it as 10-40")
    start, end = (int(number) if number else None for number in (found[1], found[3]))
    return start, end if found[2] else start


def _search(lines: list[str], first: int, pattern: str) -> str:
    # The timeout below does not cover compiling, which unrolls counted repeats.
    if len(pattern) > PATTERN_CHARS or _HUGE_REPEAT.search(pattern):
        raise RecallError(f"the pattern is too large: use at most {PATTERN_CHARS} characters and plain repeats")
    text = "".join(lines)
    matched: dict[int, str] = {}
    index = position = 0
    try:
        for match in regex.finditer(pattern, text, flags=regex.MULTILINE, timeout=SEARCH_SECONDS):
            index += text.count("\n", position, match.start())
            position = match.start()
            if index < len(lines):
                matched[first + index] = lines[index]
    except (regex.error, RecursionError) as error:
        raise RecallError(f"{pattern!r} is not a valid regular expression: {error}") from None
    except TimeoutError:
        raise RecallError(f"the search for {pattern!r} took too long; use a simpler pattern") from None
    return "".join(f"{number}:{line}" for number, line in matched.items())
