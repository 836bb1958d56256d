"""What a tool call does, and to which files, judged by common words in the tool's name and by its arguments."""

import re
from dataclasses import replace
from typing import Any

from attncompress.history.commands import Kind, Purpose, patched_files, purpose_of_reading, script_purpose
from attncompress.history.instructions import is_instruction_tool, is_rule_file, words_of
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
"""Arguments of a reading tool that do not move the line at which it starts."""

# Of a folder, a notebook, a PDF or an image, a tool shows something other than lines.
_TEXT_FILE = re.compile(r"[^/\\]\.(?!(?:ipynb|pdf|png|jpe?g|gif|webp)$)[a-z]\w*$", re.IGNORECASE)
_READING_TOOL = re.compile(r"(?:read|view|open)(?:_?file)?", re.IGNORECASE)


def classify(name: str, arguments: dict[str, Any]) -> Purpose:
    """The purpose of a call of the tool `name`."""
    if is_recall_call(name, arguments):
        return Purpose(kind="recall")
    real_name, real_arguments = _forwarded(name, arguments)
    if is_instruction_tool(real_name, real_arguments):
        return Purpose(kind="instruction")
    command = command_in(arguments)
    path = _first_argument(arguments, _PATH_KEYS)
    name = _operation(arguments) or name
    kind = _named_kind(name)
    is_script = command and not path and kind != "edit" and not command.lstrip().startswith("*** Begin Patch")
    if not is_script:
        patched = patched_files(command or _first_argument(arguments, ("patch", "patchText")))
        if patched:
            return Purpose(kind="edit", writes=patched)
    if kind == "edit" and path:
        return Purpose(kind="edit", writes=(path,))
    if path and _READING_TOOL.fullmatch(name):
        return replace(purpose_of_reading((path,)), only_reads=True, first_line=_first_line(name, path, arguments))
    if not path and not command and _reads_rules(name, arguments):
        return Purpose(kind="instruction")
    if kind == "read" or (path and not kind):
        paths = (path,) if path else ()
        return replace(purpose_of_reading(paths), selects=tool_selects(name, arguments))
    if command and not path:
        return script_purpose(command)
    if kind not in ("search", "listing"):
        kind = "run"
    return Purpose(kind=kind, selects=tool_selects(*_forwarded(name, arguments)))


def command_in(arguments: dict[str, Any]) -> str:
    """The shell command or script among a call's arguments, or "" if there is none."""
    return "" if _operation(arguments) else _first_argument(arguments, _COMMAND_KEYS)


def _operation(arguments: dict[str, Any]) -> str:
    """The operation, such as `view` or `create`, that an editor tool names in its argument `command`, or ""."""
    command = _first_argument(arguments, _COMMAND_KEYS)
    return command if command.isidentifier() and _first_argument(arguments, _PATH_KEYS) else ""


def same_file(one: str, other: str) -> bool:
    """Whether two paths may name one file. Agents use absolute and relative paths, and on Windows either slash."""
    shorter, longer = sorted((path.replace("\\", "/").removeprefix("./") for path in (one, other)), key=len)
    return longer == shorter or longer.endswith(f"/{shorter}")


def _first_argument(arguments: dict[str, Any], keys: tuple[str, ...]) -> str:
    """The value of the first of these keys that holds a text or a list, as one text. "" if none does."""
    for key in keys:
        value = arguments.get(key)
        if isinstance(value, list):
            words = [str(word) for word in value]
            if words[1:2] in (["-c"], ["-lc"]):  # As in ["bash", "-lc", "cat a.py"].
                return words[-1]
            separator = "\n" if key == "commands" else " "
            return separator.join(words)
        if isinstance(value, str) and value:
            return value
    return ""


def _forwarded(name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name and arguments of the tool that is really called. Some clients reach all MCP tools through one tool."""
    inner_name = _first_argument(arguments, ("tool_name", "toolName"))
    if not inner_name:
        return name, arguments
    inner_arguments = arguments.get("arguments")
    return inner_name, inner_arguments if isinstance(inner_arguments, dict) else {}


def _reads_rules(name: str, arguments: dict[str, Any]) -> bool:
    """Whether a reading tool is given a rule file under any key, perhaps in a list of files."""
    name, arguments = _forwarded(name, arguments)
    if _named_kind(name) != "read" and "resource" not in words_of(name):
        return False
    for value in arguments.values():
        for item in value if isinstance(value, list) else [value]:
            path = _first_argument(item, _PATH_KEYS) if isinstance(item, dict) else str(item)
            if is_rule_file(path):
                return True
    return False


def _named_kind(name: str) -> Kind | None:
    """The kind of call that the words in a tool's name suggest, if any."""
    found = words_of(name)
    words = {*found, "".join(found)}
    return next((kind for kind, known in _NAME_WORDS.items() if words & known), None)


def _first_line(name: str, path: str, arguments: dict[str, Any]) -> int | None:
    """The number of the first line that a reading tool shows, or None if its arguments leave any doubt."""
    others = [(key, value) for key, value in arguments.items() if value is not None and key not in _NOT_A_START]
    if len(others) > 1 or not _TEXT_FILE.search(path):
        return None
    if not others:
        return 1
    match others[0]:
        case ("view_range", [int(start), _]) | ("start_line", int(start)) if start > 0:
            return start
        # Only for `read`: tools named read_file disagree on whether an offset counts from 0 or from 1.
        case ("offset", int(start)) if name.lower() == "read" and start >= 0:
            return max(start, 1)
    return None
