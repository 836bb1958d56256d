"""The `expand` tool, declared once for MCP and for every adapter."""

import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from attncompress.cuts.excerpt import Place, parse_lines
from attncompress.cuts.render import PAGE_CHARS
from attncompress.errors import RecallError, StoreError, UnknownIdError
from attncompress.history import recalls

SERVER = recalls.SERVER
NAME = recalls.NAME
COMMAND = recalls.COMMAND
# A change to this text or to the schema costs running sessions their cache, and a bound model its thinking.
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
    """What the agent gets back from `expand`."""

    text: str
    """The recalled text, or for a failure what to do instead. Never empty."""
    failed: bool = False


def answer(expand: Expand, call: Mapping[str, Any] | str) -> Answer:
    """Answer a tool call's arguments, or an `attncompress expand` command line."""
    try:
        arguments = _command_arguments(call) if isinstance(call, str) else call
        output_id = _text(arguments, "id")
        if not output_id:
            raise RecallError("give the id from the first line of the partial output")
        start, end = parse_lines(_text(arguments, "lines"))
        pattern = _text(arguments, "pattern")
        text = expand(output_id, start, end, pattern=pattern, paged=True)
        return Answer(text or ("No line matches." if pattern else "The output is empty."))
    except (UnknownIdError, StoreError) as error:
        return Answer(f"Cannot expand: {error}. If the lines were a file's, read that file.", failed=True)
    except RecallError as error:
        return Answer(f"Cannot expand: {error}.", failed=True)


def _text(arguments: Mapping[str, Any], name: str) -> str | None:
    # Models fill optional arguments with null or "", and write a single line as a number.
    value = arguments.get(name)
    return None if value in (None, "") else str(value)


def _command_arguments(command: str) -> dict[str, str]:
    """The tool's arguments that an `attncompress expand` command line stands for."""
    try:
        words = iter(shlex.split(command)[len(COMMAND) :])
    except ValueError as error:
        raise RecallError(f"{error}; {_USAGE}") from None
    arguments: dict[str, str] = {}
    for word in words:
        flag, equals, value = word.partition("=")
        is_option = flag in ("--lines", "--pattern")
        if is_option and not equals:
            value = next(words, "")
        if is_option and value:
            arguments[flag.removeprefix("--")] = value
        elif word.replace(".", "", 1).isalnum() and "id" not in arguments:
            arguments["id"] = word
        else:
            raise RecallError(f"{word!r} is not understood; run the command on its own, with no pipe; {_USAGE}")
    return arguments
