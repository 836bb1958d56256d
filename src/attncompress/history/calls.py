"""What a tool call does, and to which files, judged by common words in the tool's name and by its arguments."""

import re
from dataclasses import replace
from typing import Any

from attncompress.history.commands import patched_files, script_purpose
from attncompress.history.purpose import Kind, Purpose, reading
from attncompress.history.recalls import is_recall_call

__all__ = ["Kind", "Purpose", "classify", "command_in", "same_file"]

_INSTRUCTION_WORDS = {
    "skill", "skills", "todo", "todos", "todowrite", "todoread", "subagent", "delegate", "question", "clarify",
    "toolsearch", "requestuserinput", "slashcommand",
}  # fmt: skip
# Other tools have these words too, as terraform_plan does. They count only among words of the second set.
_COMMON_INSTRUCTION_WORDS = {"plan", "task", "tasks", "agent", "agents", "ask", "goal", "rules"}
_GENERIC_WORDS = {
    "create", "get", "set", "update", "list", "read", "write", "new", "run", "start", "stop", "spawn", "wait", "close",
    "resume", "send", "fetch", "enter", "exit", "mode", "output", "result", "done", "tracker", "tool", "user", "human",
    "followup", "sub", "to", "for", "mcp", "functions",
}  # fmt: skip
_NAME_WORDS: dict[Kind, set[str]] = {
    "instruction": _INSTRUCTION_WORDS,
    "edit": {"edit", "multiedit", "write", "create", "replace", "insert", "patch", "undo"},
    "search": {"grep", "search"},
    "listing": {"glob", "ls", "list", "find"},
    "read": {"read", "view", "open", "cat", "file", "contents"},
}  # fmt: skip
_PATH_KEYS = ("file_path", "filePath", "path", "target_file", "absolute_path", "notebook_path", "filename", "file")
_COMMAND_KEYS = ("command", "cmd", "commands", "input")
_NOT_A_START = (*_PATH_KEYS, "command", "limit", "end_line")

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Of a folder, a notebook, a PDF or an image, a tool shows something other than lines.
_TEXT_FILE = re.compile(r"[^/\\]\.(?!(?:ipynb|pdf|png|jpe?g|gif|webp)$)[a-z]\w*$", re.IGNORECASE)
_READING_TOOL = re.compile(r"(?:read|view|open)(?:_?file)?", re.IGNORECASE)


def classify(name: str, arguments: dict[str, Any]) -> Purpose:
    if is_recall_call(name, arguments):
        return Purpose("recall")
    command, path = command_in(arguments), _first(arguments, _PATH_KEYS)
    name = _operation(arguments) or name
    if (kind := _named_kind(name)) == "instruction":
        return Purpose(kind)
    is_script = command and not path and kind != "edit" and not command.lstrip().startswith("*** Begin Patch")
    if not is_script and (patched := patched_files(command or _first(arguments, ("patch", "patchText")))):
        return Purpose("edit", writes=patched)
    if kind == "edit" and path:
        return Purpose(kind, writes=(path,))
    if path and _READING_TOOL.fullmatch(name):
        return replace(reading((path,)), only_reads=True, first_line=_first_line(name, path, arguments))
    if kind == "read" or (path and not kind):
        return reading((path,) if path else ())
    if command and not path:
        return script_purpose(command)
    return Purpose(kind if kind in ("search", "listing") else "run")


def command_in(arguments: dict[str, Any]) -> str:
    return "" if _operation(arguments) else _first(arguments, _COMMAND_KEYS)


def _operation(arguments: dict[str, Any]) -> str:
    """An editor tool names its operation in `command`."""
    command = _first(arguments, _COMMAND_KEYS)
    return command if command.isidentifier() and _first(arguments, _PATH_KEYS) else ""


def same_file(one: str, other: str) -> bool:
    """Agents name one file by absolute and by relative paths, and on Windows with either slash."""
    shorter, longer = sorted((path.replace("\\", "/").removeprefix("./") for path in (one, other)), key=len)
    return longer == shorter or longer.endswith(f"/{shorter}")


def _first(arguments: dict[str, Any], keys: tuple[str, ...]) -> str:
    for key in keys:
        if isinstance(value := arguments.get(key), list):
            words = [str(word) for word in value]
            # As in ["bash", "-lc", "cat a.py"].
            return words[-1] if words[1:2] in (["-c"], ["-lc"]) else ("\n" if key == "commands" else " ").join(words)
        if isinstance(value, str) and value:
            return value
    return ""


def _named_kind(name: str) -> Kind | None:
    found = [word.lower() for word in _NAME_WORD.findall(name.rpartition("__")[2])]
    words = {*found, "".join(found)}
    particular = {word.lower() for word in _NAME_WORD.findall(name)} - _GENERIC_WORDS
    if particular and particular <= _COMMON_INSTRUCTION_WORDS:
        return "instruction"
    return next((kind for kind, known in _NAME_WORDS.items() if words & known), None)


def _first_line(name: str, path: str, arguments: dict[str, Any]) -> int | None:
    window = {key: value for key, value in arguments.items() if value is not None and key not in _NOT_A_START}
    match window.popitem() if window else None:
        case _ if window or not _TEXT_FILE.search(path):
            return None
        case None:
            return 1
        case ("view_range", [int(start), _]) | ("start_line", int(start)) if start > 0:
            return start
        # Tools named read_file disagree on whether an offset counts from 0 or from 1.
        case ("offset", int(start)) if name.lower() == "read" and start >= 0:
            return max(start, 1)
    return None
