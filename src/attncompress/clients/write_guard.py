"""Claude Code lets a file be overwritten once it has been read, and cannot know that we cut or folded that read."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from attncompress.clients.launch import table
from attncompress.cuts.decision import View
from attncompress.cuts.folds import results_in
from attncompress.cuts.note import NOTE
from attncompress.cuts.refusals import FOLDED_AWAY, NOT_IN_FILE, PARTLY_SEEN
from attncompress.cuts.render import GAP, NOTICE
from attncompress.history.calls import command_in, same_file
from attncompress.history.commands import writes_in_powershell
from attncompress.history.turns import Call, History
from attncompress.recall import tool

if TYPE_CHECKING:
    from attncompress.result import Result

SHELLS = ("Bash", "PowerShell")
GUARDED_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit", *SHELLS)
RECENT_AGENTS = 64

# The numbers that Read, `cat -n`, `grep -n` and a search with `expand` put before a line.
_NUMBERING = re.compile(r"^(?:\d+:)?(?:\s*\d+[\t→])?")


@dataclass(frozen=True)
class _Agent:
    """What an agent had in its latest request."""

    tools: set[Any]
    """The names of its tools."""
    sent: View


@dataclass(frozen=True, kw_only=True)
class _Hidden:
    """Text of a file that the agent once had in view."""

    text: str
    id: str
    """What recalls it. Empty for what the agent wrote itself, which is not stored."""
    is_folded: bool


class WriteGuard:
    """Answers the pre-tool hook from what the proxy has seen, so it starts no process and reads no store."""

    def __init__(self) -> None:
        self._agents: LRUCache[tuple[str | None, str | None], _Agent] = LRUCache(RECENT_AGENTS)
        self._lock = Lock()

    def observe(self, headers: Mapping[str, str], body: Mapping[str, Any], result: "Result") -> None:
        # Requests for a title or a safety check share the agent's session, but have none of its tools.
        tools = _tool_names(body)
        if tools & set(GUARDED_TOOLS):
            key = headers.get("x-claude-code-session-id"), headers.get("x-claude-code-agent-id")
            with self._lock:
                self._agents[key] = _Agent(tools, result.view)

    def answer(self, event: Mapping[str, Any]) -> dict[str, Any]:
        """An empty answer leaves the call to the user's own permission rules."""
        with self._lock:
            agent = self._agents.get(
                (event.get("session_id"), event.get("agent_id")), _Agent(set(), View(History(), {}))
            )
        call = Call(str(event.get("tool_name")), table(dict(event), "tool_input"))
        if not (reason := _refusal(call, Path(str(event.get("cwd", "."))), agent)):
            return {}
        decision = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": decision}


def _refusal(call: Call, folder: Path, agent: _Agent) -> str | None:
    if call.name in SHELLS:
        # A command may well search for markers. Only one that copies ours into a file is stopped.
        ours = [*(cut.text for cut in agent.sent.cuts.values()), *(fold.note for fold in agent.sent.folds)]
        copied = (marker for marker in _markers(call.text) if any(marker in text for text in ours))
        marker = next(copied, None) if _writes(call) else None
        return marker and _about_marker(marker, agent)
    path = folder / str(call.arguments.get("file_path") or call.arguments.get("notebook_path"))
    markers = _markers(call.text)
    replaces = call.name == "Write" and (agent.sent.cuts or agent.sent.folds)
    on_disk = path.read_text("utf-8-sig", "replace") if (markers or replaces) and path.is_file() else ""
    if marker := next((marker for marker in markers if marker not in on_disk), None):
        return _about_marker(marker, agent)
    hidden = _hiding_call(path, folder, on_disk, agent.sent) if replaces and on_disk else None
    if hidden is None:
        return None
    if hidden.is_folded:
        problem = f"The text of {path} {FOLDED_AWAY}"
    else:
        problem = f"You have seen only part of {path}: lines were cut from output {hidden.id}, {PARTLY_SEEN}"
    advice = _advice(agent, f"id {hidden.id}") if hidden.id else "First read the file."
    return f"{problem} {advice} Or change only what you need to with Edit."


def _writes(call: Call) -> bool:
    command = command_in(call.arguments)
    return bool(call.purpose.writes or (call.name == "PowerShell" and writes_in_powershell(command)))


def _markers(text: str) -> list[str]:
    return [match[0] for pattern in (GAP, NOTICE, NOTE) for match in pattern.finditer(text)]


def _about_marker(marker: str, agent: _Agent) -> str:
    if NOTE.match(marker):
        return f"{marker} {NOT_IN_FILE}: it opens an automatic record of earlier calls. Write the real text."
    return (
        f"{marker} {NOT_IN_FILE}: it stands for lines that were cut from a tool output. "
        f"{_advice(agent, 'the id at the top of that output')} Then write the real lines."
    )


def _advice(agent: _Agent, which: str) -> str:
    if (name := f"mcp__{tool.SERVER}__{tool.NAME}") in agent.tools:
        return f"First call {name} with {which}."
    return "First read the missing lines again, with an offset and a limit."


def _hiding_call(path: Path, folder: Path, on_disk: str, sent: View) -> _Hidden | None:
    """A call that held lines of this file which are now out of view. They count as seen if shown anywhere else."""
    hidden = list(_hidden_texts(path, folder, sent))
    if not hidden:
        return None
    unseen = {line.strip() for line in on_disk.splitlines()} - _lines(sent.texts()) - {""}
    return next((one for one in reversed(hidden) if unseen & _lines([one.text])), None)


def _hidden_texts(path: Path, folder: Path, sent: View) -> Iterator[_Hidden]:
    """The folded reads and writes of a file, and then its cut reads."""
    for fold in sent.folds:
        for number, result in enumerate(results_in(sent.history, fold.turns), 1):
            if _names(result.call.purpose.reads, path, folder):
                yield _Hidden(text=result.text, id=f"{fold.id}.{number}", is_folded=True)
            elif _names(result.call.purpose.writes, path, folder):
                yield _Hidden(text=result.call.text, id="", is_folded=True)
    for output in sent.history.outputs:
        if output.slot in sent.cuts and _names(output.call.purpose.reads, path, folder):
            yield _Hidden(text=output.text, id=sent.cuts[output.slot].id, is_folded=False)


def _names(names: Iterable[str], path: Path, folder: Path) -> bool:
    """Whether one of a call's file names stands for this path."""
    return any(same_file(name, str(path)) or (folder / name).resolve() == path.resolve() for name in names)


def _lines(texts: Iterable[str]) -> set[str]:
    lines = [line for text in texts for line in text.splitlines()]
    return {line.strip() for line in lines} | {_NUMBERING.sub("", line).strip() for line in lines}


def _tool_names(body: Mapping[str, Any]) -> set[Any]:
    return {declared.get("name") for declared in body.get("tools") or () if isinstance(declared, dict)}
