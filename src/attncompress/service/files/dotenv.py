"""A .env file, edited one line at a time."""

from collections.abc import Sequence
from io import StringIO

from dotenv.parser import parse_stream

EMPTY = ""


def parse(text: str) -> dict[str, str]:
    return {line.key: line.value or "" for line in parse_stream(StringIO(text)) if line.key}


def put(text: str, keys: Sequence[str], value: str) -> str:
    if old := parse(text).get(keys[0]):
        start, end = _place(text, keys[0])
        return text[:start] + text[start:end].replace(old, value, 1) + text[end:]
    return text + "\n" * (text[-1:] not in "\n") + f"{keys[0]}={value}\n"


def remove(text: str, keys: Sequence[str]) -> str:
    start, end = _place(text, keys[0])
    return text[:start] + text[end:]


def _place(text: str, name: str) -> tuple[int, int]:
    """Of its last assignment, without the empty lines above."""
    place, end = (0, 0), 0
    for line in parse_stream(StringIO(text)):
        end += len(line.original.string)
        if line.key == name:
            place = end - len(line.original.string.lstrip("\r\n")), end
    return place
