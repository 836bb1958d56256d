"""What a wire format is reduced to: who said what, and where each text lies."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from attncompress.history.turns import Call, Message, Path

_TEXT_PARTS = ("text", "input_text", "output_text")


@dataclass(frozen=True)
class Instruction:
    """A system or developer message."""

    text: str


@dataclass(frozen=True, kw_only=True)
class Said:
    """One part of an assistant turn: its text, a tool call, or thinking."""

    text: str = ""
    call: Call | None = None
    call_id: Any = None
    signed: bool = False
    """The part holds signed thinking."""


@dataclass(frozen=True, kw_only=True)
class Returned:
    """One text of a tool result."""

    text: str
    path: Path
    call_id: Any = None
    failed: bool = False
    answers: tuple[str, int] | None = None
    """For an API whose call ids are optional: the tool's name, and which of the turn's calls of that tool, from 0."""


@dataclass(frozen=True)
class UserText:
    """A text in the user's role: the user's own words, or an observation for an agent without tool calls."""

    text: str
    path: Path


@dataclass(frozen=True)
class NotPlain:
    """The message holds something that could not be recalled, or that the provider needs, such as an image."""


Event = Instruction | Said | Returned | UserText | NotPlain


def parts(content: Any) -> list[tuple[int, dict[str, Any]]]:
    """The objects in a list, with their positions. Anything else is skipped, and left for the provider to judge."""
    if not isinstance(content, list):
        return []
    return [(index, part) for index, part in enumerate(content) if isinstance(part, dict)]


def dig(value: Any, *keys: str) -> Any:
    """The value under these nested keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def block_types(messages: Iterable[Message]) -> set[str]:
    return {str(block.get("type")) for message in messages for _, block in parts(message.get("content"))}


def texts(content: Any, path: Path) -> Iterator[tuple[str, Path]]:
    """The texts of a content field, which is a string or a list of parts, each with its path. `path` is the field's."""
    if isinstance(content, str):
        yield content, path
    for index, part in parts(content):
        if part.get("type") in _TEXT_PARTS and isinstance(part.get("text"), str):
            yield part["text"], (*path, index, "text")


def is_only_text(content: Any) -> bool:
    """Whether a content field is a string, or a list of nothing but texts."""
    if isinstance(content, list):
        return all(dig(part, "type") in _TEXT_PARTS for part in content)
    return content is None or isinstance(content, str)


def joined_text(content: Any) -> str:
    return "\n".join(text for text, _ in texts(content, ()))


def is_by_program(entry: dict[str, Any]) -> bool:
    """Whether a call or a result belongs to a program that runs at the provider, and not to the model."""
    caller = entry.get("caller")
    return isinstance(caller, dict) and caller.get("type", "direct") != "direct"


def make_call(name: Any, arguments: Any, by_program: bool = False) -> Call:
    """A call from its wire form. The arguments are an object, an object as JSON text, or free-form input."""
    if isinstance(arguments, str):
        try:
            parsed = json.loads(arguments)
        except (ValueError, RecursionError):
            parsed = None
        if isinstance(parsed, dict):
            arguments = parsed
    if not isinstance(arguments, dict):
        arguments = {"input": arguments or ""}
    return Call(name=str(name or ""), arguments=arguments, by_program=by_program)
