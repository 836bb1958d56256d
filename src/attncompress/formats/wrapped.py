"""Output inside a JSON document is cut within its string literals, so that the document stays valid."""

import json
import re
from collections.abc import Iterator
from typing import Any

from attncompress.history.text import Span
from attncompress.history.turns import Path

SHORTEST_LITERAL = 200
"""The fewest characters of a string in a JSON document that count as an output of their own."""

_LITERAL = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_KEY = re.compile(r'"(\w+)"\s*:\s*\Z')
# The literal comes before the test for a line's start, so that `re` can skip to it.
_OBJECT_LINE = re.compile(r'\{"(?<=^\{")[^\n]*\}(?=\r?$)', re.MULTILINE)
_DOCUMENT_START = re.compile(r'\s*[{\["]')


def unwrap(text: str) -> list[tuple[str, Span | None]]:
    """Split a result into texts that can be cut, each with the span of its string literal. Plain text has no span."""
    if len(text) < SHORTEST_LITERAL:
        return [(text, None)]
    if is_document(text):
        return _literals(text, (0, len(text))) or [(text, None)]
    # Some agents print a warning first, or one wrapper to a line.
    lines = [match.span() for match in _OBJECT_LINE.finditer(text) if is_document(match[0])]
    found = [literal for line in lines for literal in _literals(text, line)]
    chars_in_literals = sum(len(inner) for inner, _ in found)
    if chars_in_literals > len(text) / 2:
        return found
    return [(text, None)]


def strings_in(result: Any, path: Path) -> Iterator[tuple[str, Path]]:
    """The texts of a result that is a JSON value: the strings at its top, and the long ones further in."""
    waiting = [(result, path)]
    while waiting:
        value, value_path = waiting.pop()
        if isinstance(value, str) and (len(value_path) <= len(path) + 1 or len(value) >= SHORTEST_LITERAL):
            yield value, value_path
        elif isinstance(value, dict | list):
            # Sorted, because a client need not keep the order of keys.
            keys = sorted(value, key=str) if isinstance(value, dict) else range(len(value))
            waiting += [(value[key], (*value_path, key)) for key in reversed(keys)]


def key_of(text: str, literal: Span | None) -> str:
    """The JSON key whose value is the literal at this span, or "" if there is none."""
    if not literal:
        return ""
    start, _ = literal
    found = _KEY.search(text, max(start - 80, 0), start)
    return found[1] if found else ""


def rewrap(text: str, replacements: list[tuple[Span, str]]) -> str:
    """Put new texts in place of literals, escaped in the way that the old ones were."""
    pieces = []
    position = 0
    for (start, end), inner in sorted(replacements):
        # A string knows whether it is ASCII, so asking the whole text first spares the copy of a huge literal.
        was_ascii = text.isascii() or text[start:end].isascii()
        pieces += [text[position:start], json.dumps(inner, ensure_ascii=was_ascii)]
        position = end
    return "".join([*pieces, text[position:]])


def is_document(text: str) -> bool:
    """Whether a text is one JSON object, array or string."""
    if not _DOCUMENT_START.match(text):
        return False
    try:
        # The hooks throw the values away, which would otherwise take many times the text's size.
        json.loads(text, object_pairs_hook=bool, parse_int=bool, parse_float=bool)
    except (ValueError, RecursionError):
        return False
    return True


def _literals(text: str, document: Span) -> list[tuple[str, Span | None]]:
    """The long strings of a JSON document within a text, decoded, each with the span of its literal."""
    matches = _LITERAL.finditer(text, *document)
    return [(json.loads(match[0]), match.span()) for match in matches if len(match[0]) >= SHORTEST_LITERAL]
