"""Read agents' own logs, message lists and request bodies.

Each reader module has `NAME`, `matches(value)` and `read(value)`. The value is the file's JSON document,
or the list of its lines.
"""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from attncompress import formats
from attncompress.errors import FormatError
from attncompress.logs import atif, claude_code, codex, mini_swe_agent, openhands, openhands_sdk, swe_agent, trae
from attncompress.logs.documents import read_documents
from attncompress.logs.log import Log, dig, objects

__all__ = ["SUFFIXES", "Log", "read_log", "read_logs"]

SUFFIXES = (".json", ".jsonl", ".traj")

_READERS = (claude_code, codex, trae, swe_agent, mini_swe_agent, openhands, openhands_sdk, atif)


def read_logs(path: str | Path, format: str | None = None) -> list[Log]:
    """Every conversation in a file, or in standard input for `-`. A compaction starts a new conversation.

    `format` names the wire format of a plain message list. A native log has its own.
    """
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    try:
        with nullcontext(sys.stdin.buffer) if piped else Path(path).open("rb") as stream:
            documents = read_documents(stream)
        logs = [_checked(log, format) for log in _conversations(_value(documents))]
    except OSError as error:
        raise FormatError(f"cannot read {name}: {error.strerror}") from None
    except FormatError as error:
        raise FormatError(f"cannot read {name}: {error}") from None
    if not logs:
        raise FormatError(f"cannot read {name}: it holds no messages")
    return [replace(log, name=name if len(logs) == 1 else f"{name}#{n}") for n, log in enumerate(logs, 1)]


def read_log(path: str | Path, format: str | None = None) -> Log:
    """The latest conversation in a file."""
    return read_logs(path, format)[-1]


def _value(documents: list[Any]) -> Any:
    """A log of events may have only one line so far."""
    lines = len(documents) > 1 or any(reader.matches(documents) for reader in _READERS)
    return documents if lines else documents[0]


def _conversations(value: Any) -> Iterator[Log]:
    if reader := next((reader for reader in _READERS if reader.matches(value)), None):
        try:
            yield from (log for log in reader.read(value) if log.payload)
        except (LookupError, TypeError, AttributeError) as error:
            problem = f"the field {error} is missing" if isinstance(error, KeyError) else "a field has the wrong type"
            raise FormatError(f"it looks like a log of {reader.NAME}, but {problem}") from None
    elif objects(value) and all(map(_is_whole_run, value)):
        for document in value:
            yield from _conversations(document)
    else:
        yield Log(value, model=dig(value, "model"))


def _is_whole_run(value: Any) -> bool:
    """Evaluation harnesses write one run to a line."""
    return isinstance(value, dict) and ("messages" in value or any(reader.matches(value) for reader in _READERS))


def _checked(log: Log, format: str | None) -> Log:
    return replace(
        log,
        format=formats.parse(log.payload, log.format or format).format,
        model=log.model if isinstance(log.model, str) else None,
        first_input_tokens=log.first_input_tokens if isinstance(log.first_input_tokens, int) else 0,
    )
