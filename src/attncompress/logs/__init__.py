"""Read agents' own logs, message lists and request bodies.

Each reader module has `NAME`, `matches(value)` and `read(value)`. The value is the file's JSON document,
or the list of its lines. A reader that knows where its client keeps logs has `files(home, environ)` too.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from attncompress import formats
from attncompress.errors import FormatError
from attncompress.formats.events import dig
from attncompress.history.turns import History
from attncompress.logs import (
    atif,
    claude_code,
    codex,
    gemini_cli,
    mini_swe_agent,
    opencode,
    openhands,
    openhands_sdk,
    sessions,
    swe_agent,
    trae,
)
from attncompress.logs.documents import PACKED, XZ, read_documents
from attncompress.logs.log import COPIED, Log, objects
from attncompress.logs.parents import parent_of
from attncompress.logs.replies import Reply

__all__ = ["SUFFIXES", "Log", "Reply", "client_files", "each_log", "read_log", "read_logs"]

SUFFIXES = tuple(suffix + packed for suffix in (".json", ".jsonl", ".traj") for packed in ("", PACKED, XZ))

_READERS = (claude_code, codex, gemini_cli, trae, swe_agent, mini_swe_agent, openhands, openhands_sdk, atif, sessions)
_UNKNOWN = f"unknown format: neither a message list nor a log of {', '.join(reader.NAME for reader in _READERS)}"


def _warn(reason: str) -> None:
    logging.getLogger(__name__).warning("Skipped: %s", reason)


def read_logs(path: str | Path, format: str | None = None, skip: Callable[[str], None] = _warn) -> list[Log]:
    """Every conversation in a file, or in standard input for `-`. A compaction starts a new conversation.

    `format` names the wire format of a plain message list. A native log has its own. `skip` is told what is left out.
    """
    name = _name(path)
    if not (logs := [log for log, _ in each_log(path, format, skip)]):
        raise FormatError(f"cannot read {name}: it holds no messages")
    return [replace(log, name=name if len(logs) == 1 else f"{name}#{n}") for n, log in enumerate(logs, 1)]


def each_log(
    path: str | Path, format: str | None = None, skip: Callable[[str], None] = _warn
) -> Iterator[tuple[Log, History]]:
    """As `read_logs`, but one at a time, unnamed, and each with its turns. There may be none."""
    file = None if str(path) == "-" else Path(path)
    try:
        if file and file.suffix == opencode.SUFFIX:
            logs = opencode.read(file, skip)
        else:
            logs = _conversations(_value(_documents(file, _name(path), skip)))
        for log in logs:
            parent = gemini_cli.parent_session(file) if file and log.client == gemini_cli.NAME else None
            yield _checked(replace(log, session=parent, subagent=log.session) if parent else log, format)
    except FormatError as error:
        raise FormatError(f"cannot read {_name(path)}: {error}") from None


def client_files(home: Path, environ: Mapping[str, str]) -> dict[str, list[Path]]:
    """The logs that each client keeps on this machine."""
    keepers = (reader for reader in (*_READERS, opencode) if hasattr(reader, "files"))
    return {reader.NAME: sorted(reader.files(home, environ)) for reader in keepers}


def read_log(path: str | Path, format: str | None = None) -> Log:
    """The latest conversation in a file."""
    return read_logs(path, format)[-1]


def _name(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def _documents(file: Path | None, name: str, skip: Callable[[str], None], forks: tuple[Path, ...] = ()) -> list[Any]:
    """A fork's lines come after those that it takes from its parent's file."""
    documents, broken = read_documents(file, _is_log)
    if broken:
        more = f", like {len(broken) - 1} more" if broken[1:] else ""
        skip(f"line {broken[0]} of {name} is not valid JSON{more}; the rest is read")
    if not (parent := parent_of(documents)):
        return documents
    try:
        if not file or not (found := parent.find(file.absolute())) or found in forks:
            raise FormatError("its file was not found")
        taken = parent.taken(objects(_documents(found, str(found), skip, (*forks, found))))
    except FormatError as error:
        skip(f"the history that {name} takes from session {parent.id}: {error}")
        return documents
    return [*(line | {COPIED: True} for line in taken), *documents]


def _is_log(lines: list[Any]) -> bool:
    """A client appends to its log, and may be stopped in mid-line. A message list must be whole."""
    return bool(lines) and (any(reader.matches(lines) for reader in _READERS) or all(map(_is_whole_run, lines)))


def _value(documents: list[Any]) -> Any:
    """A log of events may have only one line so far."""
    lines = len(documents) > 1 or any(reader.matches(documents) for reader in _READERS)
    return documents if lines else documents[0]


def _conversations(value: Any) -> Iterator[Log]:
    if reader := next((reader for reader in _READERS if reader.matches(value)), None):
        try:
            client = reader.NAME.removeprefix("the ")
            yield from (replace(log, client=log.client or client) for log in reader.read(value) if log.payload)
        except (LookupError, TypeError, AttributeError) as error:
            problem = f"the field {error} is missing" if isinstance(error, KeyError) else "a field has the wrong type"
            raise FormatError(f"it looks like a log of {reader.NAME}, but {problem}") from None
    elif objects(value) and all(map(_is_whole_run, value)):
        for document in value:
            yield from _conversations(document)
    elif _is_unknown_log(value):
        raise FormatError(_UNKNOWN)
    else:
        yield Log(value, model=dig(value, "model"))


def _is_unknown_log(value: Any) -> bool:
    """Other clients' events have no role, or keep their words under another name than `content`."""
    entries = objects(value.get("messages", value.get("input", [value])) if isinstance(value, dict) else value)
    if any("call_id" in entry or ("role" in entry and "content" in entry) for entry in entries):
        return False
    return any(entry.keys() & {"message", "text", "data", "payload", "sessionId", "timestamp"} for entry in entries)


def _is_whole_run(value: Any) -> bool:
    """Evaluation harnesses write one run to a line."""
    return isinstance(value, dict) and ("messages" in value or any(reader.matches(value) for reader in _READERS))


def _checked(log: Log, format: str | None) -> tuple[Log, History]:
    request = formats.parse(log.payload, log.format or format)
    checked = replace(
        log,
        format=request.format,
        model=log.model if isinstance(log.model, str) else None,
        first_input_tokens=log.first_input_tokens if isinstance(log.first_input_tokens, int) else 0,
        replies=tuple(reply for reply in log.replies if reply.context),
    )
    return checked, request.history
