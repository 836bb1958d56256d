"""The units that `auto` keeps or drops: lines, and pieces of very long ones."""

from attncompress.text import Span, split_lines

LONG_LINE_CHARS = 600
PIECE_CHARS = 300


def line_units(text: str) -> list[Span]:
    """Spans that cover the text, in order. A long line is split after a space or comma where it has one."""
    units = []
    start = 0
    for line in split_lines(text):
        end = start + len(line)
        while end - start > LONG_LINE_CHARS:
            earliest, latest = start + PIECE_CHARS // 2, start + PIECE_CHARS
            cut = max(text.rfind(" ", earliest, latest), text.rfind(",", earliest, latest)) + 1 or latest
            units.append((start, cut))
            start = cut
        units.append((start, end))
        start = end
    return units
