"""What a wire format is reduced to: who said what, and where each text lies."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from attncompress.history.turns import Call, Message, Path

_TEXT_PARTS = ("text", "input_text", "output_text")


@dataclass(frozen=True)
class Instruction:
    text: str


@dataclass(frozen=True)
class Said:
    """Part of an assistant turn."""

    text: str = ""
    call: Call | None = None
    call_id: Any = None
    signed: bool = False


@dataclass(frozen=True)
class Returned:
    """One text of a tool result."""

    text: str
    path: Path
    call_id: Any = None
    failed: bool = False
    answers: tuple[str, int] | None = None
    """Where ids are optional: the tool's name, and which of the turn's calls of it, from 0."""


@dataclass(frozen=True)
class UserText:
    """A person's message, or an observation of an agent without tool calls."""

    text: str
    path: Path


Event = Instruction | Said | Returned | UserText


def parts(content: Any) -> list[tuple[int, dict[str, Any]]]:
    """The objects in a list, with their positions. Anything else is not ours to judge, and passes through."""
    return [pair for pair in enumerate(content) if isinstance(pair[1], dict)] if isinstance(content, list) else []


def dig(value: Any, *keys: str) -> Any:
    """The value under these nested keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def block_types(messages: Iterable[Message]) -> set[str]:
    return {str(block.get("type")) for message in messages for _, block in parts(message.get("content"))}


def texts(content: Any, path: Path) -> Iterator[tuple[str, Path]]:
    """The texts of a content field, which is a string or a list of parts."""
    if isinstance(content, str):
        yield content, path
    for index, part in parts(content):
        if part.get("type") in _TEXT_PARTS and isinstance(part.get("text"), str):
            yield part["text"], (*path, index, "text")


def joined_text(content: Any) -> str:
    return "\n".join(text for text, _ in texts(content, ()))


def is_by_program(entry: dict[str, Any]) -> bool:
    caller = entry.get("caller")
    return isinstance(caller, dict) and caller.get("type", "direct") != "direct"


def make_call(name: Any, arguments: Any, by_program: bool = False) -> Call:
    if isinstance(arguments, str):
        try:
            parsed = json.loads(arguments)
        except (ValueError, RecursionError):
            parsed = None
        arguments = parsed if isinstance(parsed, dict) else arguments
    return Call(str(name or ""), arguments if isinstance(arguments, dict) else {"input": arguments or ""}, by_program)
