"""The `expand` tool, declared once for MCP and for every adapter."""

import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from attncompress.cuts.excerpt import PAGE_CHARS, Place, parse_lines
from attncompress.errors import RecallError, StoreError, UnknownIdError
from attncompress.history import recalls

SERVER, NAME = COMMAND = recalls.COMMAND
DESCRIPTION = (
    "Get back lines that were cut from an earlier tool output, exactly as they were. "
    "Use it when an output starts with [Partial output ...] and you need what is in one of its gaps. "
    f"Answers come in pages of {PAGE_CHARS:,} characters."
)
SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "description": "The id in the first line of the partial output."},
        "lines": {"type": "string", "description": "A range from a gap marker, such as 10-40. Default: all lines."},
        "pattern": {"type": "string", "description": "A regular expression: only matching lines, with their numbers."},
    },
    "required": ["id"],
}
_USAGE = "usage: attncompress expand ID [--lines A-B] [--pattern REGEX]"


class Expand(Protocol):
    """`Compressor.expand`, or `functools.partial` of it with an owner."""

    def __call__(
        self, id: str, start: Place | None, end: Place | None, /, *, pattern: str | None, paged: bool
    ) -> str: ...


class Answer(NamedTuple):
    text: str
    """Never empty. A failure says what to do instead."""
    failed: bool = False


def answer(expand: Expand, call: Mapping[str, Any] | str) -> Answer:
    """Answer a tool call's arguments, or an `attncompress expand` command line."""
    try:
        arguments = _command_arguments(call) if isinstance(call, str) else call
        output_id, lines, pattern = (_text(arguments, name) for name in SCHEMA["properties"])
        if not output_id:
            raise RecallError("give the id from the first line of the partial output")
        return Answer(expand(output_id, *parse_lines(lines), pattern=pattern, paged=True) or "No line matches.")
    except (UnknownIdError, StoreError) as error:
        return Answer(f"Cannot expand: {error}. If the lines were a file's, read that file.", failed=True)
    except RecallError as error:
        return Answer(f"Cannot expand: {error}.", failed=True)


def _text(arguments: Mapping[str, Any], name: str) -> str | None:
    # Models fill optional arguments with null or "", and write a single line as a number.
    value = arguments.get(name)
    return None if value in (None, "") else str(value)


def _command_arguments(command: str) -> dict[str, str]:
    try:
        words = iter(shlex.split(command)[len(COMMAND) :])
    except ValueError as error:
        raise RecallError(f"{error}; {_USAGE}") from None
    arguments: dict[str, str] = {}
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in ("--lines", "--pattern") and (value := value if equals else next(words, "")):
            arguments[flag.removeprefix("--")] = value
        elif word.isalnum() and "id" not in arguments:
            arguments["id"] = word
        else:
            raise RecallError(f"{word!r} is not understood; run the command on its own, with no pipe; {_USAGE}")
    return arguments
