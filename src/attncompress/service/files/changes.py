"""Make edits, and remember just enough to undo them. No copy of a file is kept, since it may hold a key."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from attncompress.clients.address import GUARD_PATH, direct
from attncompress.clients.setup import Edit
from attncompress.service.files.document import Document, Keys

_OUR_COMMANDS = "attncompress.service"


@dataclass
class Change:
    keys: list[str]
    appended: bool
    depth: int
    """How many of the keys were there before."""
    mark: str
    """A digest of our value."""
    was: list[Any]
    """The value that ours replaced, unless that is the URL which ours spells out."""


@dataclass
class Changes:
    """All that we did to one file."""

    existed: bool
    mark: str = ""
    """A digest of the text that we left."""
    splices: list[tuple[int, int, str]] = field(default_factory=list)
    """For each edit: where our text starts and ends, and what stood there."""
    made: list[Change] = field(default_factory=list)


def apply(path: Path, text: str | None, edits: Sequence[Edit]) -> tuple[str, Changes]:
    document, changes = Document(path, text), Changes(existed=text is not None)
    for edit in edits:
        before, keys = document.text, list(edit.keys)
        depth = sum(document.has(keys[: n + 1]) for n in range(len(keys)))
        old = [document.get(keys)] if depth == len(keys) else []
        if old and edit.appends:
            if not isinstance(old[0], list):
                raise ValueError(f"{'.'.join(keys)} is not a list")
            if edit.value in old[0]:
                continue
            document.put([*keys, len(old[0])], edit.value)
        elif old != [edit.value]:
            value = [edit.value] if edit.appends else edit.value
            for key in reversed(keys[depth + 1 :]):
                value = {key: value}
            document.put(keys[: depth + 1], value)
        else:
            continue
        spelled_out = _is_address(edit.value) and old == [direct(edit.value)]
        was = [] if edit.appends or spelled_out else old
        changes.made.append(Change(keys, edit.appends, depth, _mark(edit.value), was))
        changes.splices.append(_splice(before, document.text))
    changes.mark = _mark(document.text)
    return document.text, changes


def undo(path: Path, text: str | None, changes: Changes | None) -> str | None:
    """The text without our edits, or None if the file is then as absent as it was."""
    if text is None:
        return None
    if changes and _mark(text) == changes.mark:
        for start, end, old in reversed(changes.splices):
            text = text[:start] + old + text[end:]
        return text if changes.existed else None
    document = Document(path, text)
    for change in reversed(changes.made if changes else []):
        _take_out(document, change)
    # The record may be lost, or the user may have copied an address. None may outlive the proxy.
    while leftover := next(_leftovers(document.config, []), None):
        if _is_address(value := document.get(leftover)):
            document.put(leftover, direct(value))
        else:
            document.remove(leftover)
    is_ours = changes and not changes.existed and not document.text.strip("{} \r\n")
    return None if is_ours else document.text


def missing(path: Path, text: str | None, changes: Changes) -> list[str]:
    """The settings that no longer hold our value."""
    document = Document(path, text)
    return [".".join(change.keys) for change in changes.made if not _place(document, change)]


def looks_edited(data: bytes) -> bool:
    return any(sign.encode() in data for sign in ("/to/http", GUARD_PATH, _OUR_COMMANDS))


def _take_out(document: Document, change: Change) -> None:
    keys, place = change.keys, _place(document, change)
    if place and (change.appended or change.depth < len(keys)):
        document.remove(place)
    elif place:
        document.put(place, change.was[0] if change.was else direct(document.get(place)))
    for size in range(len(keys), change.depth, -1):
        if document.has(keys[:size]) and document.get(keys[:size]) in ({}, []):
            document.remove(keys[:size])


def _place(document: Document, change: Change) -> Keys | None:
    """Where our value is, unless the user has changed it."""
    if not document.has(change.keys):
        return None
    value = document.get(change.keys)
    if not change.appended:
        return change.keys if _mark(value) == change.mark else None
    marks = [_mark(item) for item in value] if isinstance(value, list) else []
    return [*change.keys, marks.index(change.mark)] if change.mark in marks else None


def _leftovers(value: Any, keys: Keys) -> Iterator[Keys]:
    entries = value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else [])
    for key, item in entries:
        is_command = key in ("attncompress", "statusLine") and _OUR_COMMANDS in str(item)
        is_hook = isinstance(item, dict) and str(item.get("url")).endswith(GUARD_PATH)
        if is_command or is_hook or _is_address(item):
            yield [*keys, key]
        else:
            yield from _leftovers(item, [*keys, key])


def _is_address(value: Any) -> bool:
    return isinstance(value, str) and direct(value) != value


def _splice(before: str, after: str) -> tuple[int, int, str]:
    start = _shared(before, after)
    tail = _shared(before[start:][::-1], after[start:][::-1])
    return start, len(after) - tail, before[start : len(before) - tail]


def _shared(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (these are texts, not paths)


def _mark(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
