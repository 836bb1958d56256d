"""JSON with comments and trailing commas. An edit is a splice, so all other text stays as it is."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

EMPTY = "{}\n"
_STRING, _COMMENT = r'"(?:[^"\\]|\\.)*+"', r"//[^\n]*+|/\*(?s:.*?)\*/"
_TOKEN = re.compile(rf"{_STRING}|{_COMMENT}|[][{{}},:]|[^][{{}},:\s/]+")
_NOT_JSON = re.compile(rf"({_STRING})|{_COMMENT}|,(?=(?:\s|{_COMMENT})*+[]}}])")


@dataclass
class _Node:
    key: str | int
    start: int
    """Of its key, if it has one."""
    value: int
    end: int
    comma: int | None = None
    children: list["_Node"] = field(default_factory=list)

    def child(self, key: str | int) -> "_Node | None":
        # Of two equal keys, the last counts.
        return next((child for child in reversed(self.children) if child.key == key), None)


def parse(text: str) -> Any:
    return json.loads(_NOT_JSON.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text))


def put(text: str, keys: Sequence[str | int], value: Any) -> str:
    """Its table or list must exist. An index past a list's end appends."""
    parent = _find(text, keys[:-1])
    step = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
    if old := parent.child(keys[-1]):
        return text[: old.value] + _spelled(value, _margin(text, old.start), step) + text[old.end :]
    label = f"{json.dumps(keys[-1], ensure_ascii=False)}: " if isinstance(keys[-1], str) else ""
    last = parent.children[-1] if parent.children else None
    if last and "\n" not in text[parent.value : last.start]:
        return f"{text[: last.end]}, {label}{json.dumps(value, ensure_ascii=False)}{text[last.end :]}"
    outer = _margin(text, parent.value)
    margin = _margin(text, last.start) if last else outer + step
    entry = f"\n{margin}{label}{_spelled(value, margin, step)}"
    # After any comment on the last entry.
    place = len(text[: parent.end - 1].rstrip())
    if not last:
        return text[:place] + entry + ("" if "\n" in text[place : parent.end] else f"\n{outer}") + text[place:]
    if last.comma is not None:
        return f"{text[:place]}{entry},{text[place:]}"
    return f"{text[: last.end]},{text[last.end : place]}{entry}{text[place:]}"


def remove(text: str, keys: Sequence[str | int]) -> str:
    parent = _find(text, keys[:-1])
    node = parent.child(keys[-1])
    assert node
    start, end = len(text[: node.start].rstrip()), node.end
    if node.comma is not None:
        text = text[: node.comma] + text[node.comma + 1 :]
    # What follows on its line must not slip into a comment above.
    if text[end:].partition("\n")[0].strip() and "\n" in text[start : node.start]:
        start = node.start
    text = text[:start] + text[end:]
    if node.comma is None and len(parent.children) > 1 and (comma := parent.children[-2].comma) is not None:
        return text[:comma] + text[comma + 1 :]
    if len(parent.children) == 1 and text[parent.value + 1 :].lstrip()[0] in "]}":
        return text[: parent.value + 1] + text[parent.value + 1 :].lstrip()
    return text


def _find(text: str, keys: Sequence[str | int]) -> _Node:
    node = _tree(text)
    for key in keys:
        child = node.child(key)
        assert child
        node = child
    return node


def _tree(text: str) -> _Node:
    """The text has passed `parse`."""
    stack = [_Node("", 0, 0, 0)]
    key: re.Match[str] | None = None
    for token in _TOKEN.finditer(text):
        parent, first = stack[-1], token[0][0]
        if first in "]}":
            stack.pop().end = token.end()
        elif first == ",":
            parent.children[-1].comma = token.start()
        elif first in "/:":
            continue
        elif key is None and len(stack) > 1 and text[parent.value] == "{":
            key = token
        else:
            name = json.loads(key[0]) if key else len(parent.children)
            parent.children.append(node := _Node(name, (key or token).start(), token.start(), token.end()))
            stack += [node] * (first in "[{")
            key = None
    return stack[0].children[0]


def _margin(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]


def _spelled(value: Any, margin: str, step: str) -> str:
    return json.dumps(value, indent=step, ensure_ascii=False).replace("\n", f"\n{margin}")
