"""Some forks copy no history, and point into their parent's file. Find that file, and the lines that they take."""

from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from attncompress.errors import FormatError
from attncompress.formats.events import dig
from attncompress.logs.documents import PACKED
from attncompress.logs.log import objects

Line = dict[str, Any]

CODEX_FOLDERS = ("sessions", "archived_sessions")


@dataclass(frozen=True)
class CodexParent:
    id: str
    end: int

    def find(self, fork: Path) -> Path | None:
        home = next((folder.parent for folder in fork.parents if folder.name in CODEX_FOLDERS), None)
        folders = [home / name for name in CODEX_FOLDERS] if home else [fork.parent]
        files = (file for folder in folders for file in folder.rglob("rollout-*"))
        return next((file for file in files if file.name.removesuffix(PACKED).endswith(f"{self.id}.jsonl")), None)

    def taken(self, lines: list[Line]) -> list[Line]:
        return list(takewhile(lambda line: not isinstance(n := line.get("ordinal"), int) or n < self.end, lines))


@dataclass(frozen=True)
class ClaudeCodeParent:
    id: str
    last: str

    def find(self, fork: Path) -> Path | None:
        files = (folder / f"{Path(self.id).name}.jsonl" for folder in fork.parents)
        return next(filter(Path.is_file, files), None)

    def taken(self, lines: list[Line]) -> list[Line]:
        uuids = [line.get("uuid") for line in lines]
        if self.last not in uuids:
            raise FormatError("its file lacks the entry that the fork starts from")
        return lines[: uuids.index(self.last) + 1]


def parent_of(documents: list[Any]) -> CodexParent | ClaudeCodeParent | None:
    for line in objects(documents[:1]):
        base = dig(line, "payload", "history_base")
        if line.get("type") == "session_meta" and isinstance(end := dig(base, "end_ordinal_exclusive"), int):
            return CodexParent(str(base.get("thread_id")), end)
        if line.get("type") == "fork-context-ref":
            return ClaudeCodeParent(str(line.get("parentSessionId")), str(line.get("parentLastUuid")))
    return None
