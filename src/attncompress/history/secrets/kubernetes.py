"""The values of a Kubernetes Secret, in YAML or JSON. They are secret whatever their names are."""

import re
from collections.abc import Iterator

from attncompress.history.secrets.reading import GUTTER, QUOTE, VALUE, is_placeholder, value_span
from attncompress.history.text import Span

_KIND = re.compile(rb"kind" + QUOTE + rb"?: ?" + QUOTE + rb"?(\w+)")
_OBJECT_BOUNDARY = re.compile(rb"apiVersion|\n[^\n]{0,12}?---")
"""Where one object ends and the next begins, since tools write `apiVersion` first."""
_DATA = re.compile(rb"(?<![\w-])(?:stringData|data)" + QUOTE + rb"?:(?P<brace> ?\{)?")
_JSON_FIELD = re.compile(rb"[^{}\"]{0,240}+\"[\w.-]{1,253}" + QUOTE + rb": ?" + VALUE + QUOTE)
_YAML_FIELD = re.compile(rb"[^\n]*+\n" + GUTTER + rb"\t*+(?P<indent> *+)[\w.-]{1,253}: +" + VALUE)
_LONGEST_INDENT = 80


def find(data: bytes) -> Iterator[Span]:
    """The spans of the values of each Secret in an ASCII text."""
    if b"Secret" not in data or not any(kind[1] == b"Secret" for kind in _KIND.finditer(data)):
        return
    start = 0
    boundaries = [boundary.start() for boundary in _OBJECT_BOUNDARY.finditer(data)]
    for end in [*boundaries, len(data)]:
        kind = _KIND.search(data, start, end)
        if kind and kind[1] == b"Secret":
            for value_start, value_end in _values(data, start, end):
                if not is_placeholder(data[value_start:value_end]):
                    yield value_start, value_end
        start = end


def _values(data: bytes, position: int, end: int) -> Iterator[Span]:
    """The values under `data` and `stringData` in one object, which lies between these offsets."""
    while heading := _DATA.search(data, position, end):
        position = heading.end()
        before = data[max(heading.start() - _LONGEST_INDENT, 0) : heading.start()]
        indent = len(before) - len(before.rstrip(b" "))
        pattern = _JSON_FIELD if heading["brace"] else _YAML_FIELD
        while field := pattern.match(data, position, end):
            position = field.end()
            if pattern is _YAML_FIELD and len(field["indent"]) <= indent:
                break
            yield value_span(field)
