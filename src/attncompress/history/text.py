"""How text is split, sized and named, the same way everywhere."""

import hashlib
import re
from collections.abc import Iterable

BYTES_PER_TOKEN = 4
ID_LENGTH = 13

Span = tuple[int, int]
"""Character offsets into a text: start included, end excluded."""

_ID_LETTERS = b"abcdefghijklmnopqrstuvwxyz234567" * 8
"""A table for `bytes.translate` that spells a byte's low five bits as one letter."""
_DIGITS = re.compile(r"\d+")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def to_bytes(text: str) -> bytes:
    # JSON can carry half a surrogate pair, and clients that truncate output do send them.
    return text.encode("utf-8", "surrogatepass")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def split_lines(text: str) -> list[str]:
    """Lines with their endings. Only a line feed ends one, as for `sed` and `cat -n`."""
    return _LINE.findall(text)


def wording(text: str) -> str:
    """A text without its numbers, by which a reminder with a counter in it is known again."""
    return _DIGITS.sub("", text)


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """The spans in order, with those that overlap or touch joined, and empty ones left out."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif start < end:
            merged.append((start, end))
    return merged


def estimate_tokens(text: str) -> int:
    """A text's size in tokens, estimated from its bytes: the providers' tokenizers differ, and some are not public."""
    # A string knows whether it is ASCII, so most texts need not be encoded.
    size = len(text) if text.isascii() else len(to_bytes(text))
    return (size + BYTES_PER_TOKEN - 1) // BYTES_PER_TOKEN


def digest(*parts: str) -> str:
    """65 bits of SHA-256, spelled so that no shell or JSON parser takes it for anything but a word."""
    state = hashlib.sha256()
    for part in parts:
        data = to_bytes(part)
        state.update(b"%d:" % len(data))
        state.update(data)
    return state.digest()[:ID_LENGTH].translate(_ID_LETTERS).decode()
