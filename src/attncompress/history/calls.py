"""What a tool call does, and to which files, judged by common words in the tool's name and by its arguments."""

import re
from dataclasses import replace
from typing import Any

from attncompress.history.commands import patched_files, script_purpose
from attncompress.history.instructions import is_instruction_tool, is_rule_file, words_of
from attncompress.history.purpose import Kind, Purpose, reading
from attncompress.history.recalls import is_recall_call
from attncompress.history.selection import tool_selects

__all__ = ["Kind", "Purpose", "classify", "command_in", "same_file"]

_NAME_WORDS: dict[Kind, set[str]] = {
    "edit": {"edit", "multiedit", "write", "create", "replace", "insert", "patch", "undo"},
    "search": {"grep", "search"},
    "listing": {"glob", "ls", "list", "find"},
    "read": {"read", "view", "open", "cat", "file", "contents"},
}  # fmt: skip
_PATH_KEYS = ("file_path", "filePath", "path", "target_file", "absolute_path", "notebook_path", "filename", "file")
_COMMAND_KEYS = ("command", "cmd", "commands", "input")
_NOT_A_START = (*_PATH_KEYS, "command", "limit", "end_line")

# Of a folder, a notebook, a PDF or an image, a tool shows something other than lines.
_TEXT_FILE = re.compile(r"[^/\\]\.(?!(?:ipynb|pdf|png|jpe?g|gif|webp)$)[a-z]\w*$", re.IGNORECASE)
_READING_TOOL = re.compile(r"(?:read|view|open)(?:_?file)?", re.IGNORECASE)


def classify(name: str, arguments: dict[str, Any]) -> Purpose:
    if is_recall_call(name, arguments):
        return Purpose("recall")
    if is_instruction_tool(*_forwarded(name, arguments)):
        return Purpose("instruction")
    command, path = command_in(arguments), _first(arguments, _PATH_KEYS)
    name = _operation(arguments) or name
    kind = _named_kind(name)
    is_script = command and not path and kind != "edit" and not command.lstrip().startswith("*** Begin Patch")
    if not is_script and (patched := patched_files(command or _first(arguments, ("patch", "patchText")))):
        return Purpose("edit", writes=patched)
    if kind == "edit" and path:
        return Purpose(kind, writes=(path,))
    if path and _READING_TOOL.fullmatch(name):
        return replace(reading((path,)), only_reads=True, first_line=_first_line(name, path, arguments))
    if not path and not command and _reads_rules(name, arguments):
        return Purpose("instruction")
    if kind == "read" or (path and not kind):
        return replace(reading((path,) if path else ()), selects=tool_selects(name, arguments))
    if command and not path:
        return script_purpose(command)
    return Purpose(kind if kind in ("search", "listing") else "run", selects=tool_selects(*_forwarded(name, arguments)))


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


def _forwarded(name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Some clients reach every MCP tool through one of their own, which takes the real name and arguments."""
    inner_name, inner_arguments = _first(arguments, ("tool_name", "toolName")), arguments.get("arguments")
    if not inner_name:
        return name, arguments
    return inner_name, inner_arguments if isinstance(inner_arguments, dict) else {}


def _reads_rules(name: str, arguments: dict[str, Any]) -> bool:
    """Whether a reading tool is given a rule file under any key, perhaps in a list of files."""
    name, arguments = _forwarded(name, arguments)
    if _named_kind(name) != "read" and "resource" not in words_of(name):
        return False
    for value in arguments.values():
        for item in value if isinstance(value, list) else [value]:
            path = _first(item, _PATH_KEYS) if isinstance(item, dict) else str(item)
            if is_rule_file(path):
                return True
    return False


def _named_kind(name: str) -> Kind | None:
    found = words_of(name)
    words = {*found, "".join(found)}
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
