"""What a tool call does, and to which files, judged by common words in tool names and by shell commands."""

import re
from dataclasses import dataclass, replace
from itertools import dropwhile
from typing import Any, Literal

from attncompress.history.shell import Pipeline, pipelines
from attncompress.history.text import ID_LENGTH

Kind = Literal["recall", "instruction", "read", "diff", "search", "edit", "listing", "run"]

# A command line that does several things counts as the first of these: the one that needs most care.
_BY_CARE: tuple[Kind, ...] = ("recall", "instruction", "read", "diff", "search", "edit", "run", "listing")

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
_PROGRAMS: dict[Kind, set[str]] = {
    "read": {"cat", "sed", "nl", "head", "tail", "less", "more", "bat", "awk", "open", "type", "get-content"},
    "search": {"grep", "egrep", "rg", "ag", "ack"},
    "listing": {"ls", "find", "fd", "tree", "cd", "echo", "printf", "pwd"},
    "diff": {"diff"},
}
_PATH_KEYS = ("file_path", "filePath", "path", "target_file", "absolute_path", "notebook_path", "filename", "file")
_COMMAND_KEYS = ("command", "cmd", "commands", "input")

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_RULE_FILE = re.compile(
    r"(?:^|/)(?:(?:SKILL|AGENTS?|CLAUDE|GEMINI|PLANS?|copilot-instructions)(?:\.\w+)?\.md$|\.\w+rules\b"
    r"|\.\w+/(?:rules|skills|plans|commands|instructions)/)",
    re.IGNORECASE,
)
_LOG_FILE = re.compile(r"\.(?:log|out|err|output)$")
_PATCHED_FILE = re.compile(r"^(?:\*\*\* (?:Update|Add) File: |\+\+\+ b/)(\S+)", re.MULTILINE)
_RECALL = re.compile(r"attncompress(?:['\"]? |\w{0,40}?__)expand\b")
_RECALL_ID = re.compile(rf"\s*[a-z2-7]{{{ID_LENGTH}}}\s*")
_PLAIN_READ = re.compile(r"(?:cat|nl|head|tail|sed -n '?[\d,]+p'?)(?: +[\w./~@+=,-]+)+")
_READING_TOOL = re.compile(r"(?:read|view|open)(?:_?file)?", re.IGNORECASE)
_SCRIPTED_COMMAND = re.compile(r"""\b(?:cmd|command)["']?\s*:\s*(["'`])((?:(?!\1)[^\\]|\\.)*+)\1""")
_FILE_NAME = re.compile(r"[\w.~/@+-]*[./][\w.~/@+-]*[A-Za-z]\d?|[A-Z][a-z]+file")
_PREFIX = re.compile(r"\w+=.*|sudo|env|time|timeout|\d+[smh]?")
_SEARCHED_CHARS = 4000


@dataclass(frozen=True)
class Purpose:
    kind: Kind
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    only_reads: bool = False
    """It surely does nothing else, so making it again is harmless."""


def classify(name: str, arguments: dict[str, Any]) -> Purpose:
    if _is_recall_tool(name, arguments):
        return Purpose("recall")
    command, path = command_in(arguments), _first(arguments, _PATH_KEYS)
    name = _operation(arguments) or name
    if (kind := _named_kind(name)) == "instruction":
        return Purpose(kind)
    if patched := _PATCHED_FILE.findall(command or _first(arguments, ("patch", "patchText"))):
        return Purpose("edit", writes=tuple(patched))
    if kind == "edit" and path:
        return Purpose(kind, writes=(path,))
    if kind == "read" or (path and not kind):
        return replace(_reading((path,) if path else ()), only_reads=bool(path and _READING_TOOL.fullmatch(name)))
    if command and not path:
        return replace(_script_purpose(command), only_reads=bool(_PLAIN_READ.fullmatch(command)))
    return Purpose(kind if kind in ("search", "listing") else "run")


def command_in(arguments: dict[str, Any]) -> str:
    return "" if _operation(arguments) else _first(arguments, _COMMAND_KEYS)


def _operation(arguments: dict[str, Any]) -> str:
    """An editor tool names its operation in `command`."""
    command = _first(arguments, _COMMAND_KEYS)
    return command if command.isidentifier() and _first(arguments, _PATH_KEYS) else ""


def _is_recall_tool(name: str, arguments: dict[str, Any]) -> bool:
    """Clients put a server's name before ours, and other servers have an `expand` too."""
    if not name.endswith("expand"):
        return False
    return name == "expand" or "attncompress" in name or bool(_RECALL_ID.fullmatch(str(arguments.get("id"))))


def same_file(one: str, other: str) -> bool:
    """Agents name one file by absolute and by relative paths."""
    shorter, longer = sorted((one.removeprefix("./"), other.removeprefix("./")), key=len)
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


def _reading(paths: tuple[str, ...]) -> Purpose:
    if any(map(_RULE_FILE.search, paths)):
        return Purpose("instruction", paths)
    return Purpose("run" if paths and all(map(_LOG_FILE.search, paths)) else "read", paths)


def _script_purpose(script: str) -> Purpose:
    opening = script[:_SEARCHED_CHARS]
    if _RECALL.search(opening):
        return Purpose("recall")
    # Some agents call their shell from JavaScript.
    inner = [match[2].replace('\\"', '"').replace("\\n", "\n") for match in _SCRIPTED_COMMAND.finditer(opening)]
    found = [_command_purpose(pipeline) for line in [script, *inner] for pipeline in pipelines(line)]
    kind: Kind = min((purpose.kind for purpose in found), key=_BY_CARE.index, default="run")
    return Purpose(kind, tuple(p for one in found for p in one.reads), tuple(p for one in found for p in one.writes))


def _command_purpose(pipeline: Pipeline) -> Purpose:
    targets = [target for command in pipeline for target in command.targets]
    words = [*dropwhile(_PREFIX.fullmatch, (word for command in pipeline for word in command.words)), *targets] or [""]
    program = words[0].rpartition("/")[2].lower()
    files = tuple(
        word for word in words[1:] if len(word) < 300 and not word.startswith("-") and _FILE_NAME.fullmatch(word)
    )
    written = tuple(target for target in targets if target in files)
    if program == "sed" and any(word.startswith("-i") for word in words):
        return Purpose("edit", writes=files[-1:])
    if written and program in ("cat", "echo", "printf"):
        return Purpose("edit", writes=written)
    if program == "git":
        shows_file = "show" in words and any(":" in word and not word.startswith("-") for word in words)
        program = (
            "cat" if shows_file else "diff" if {"diff", "show"} & set(words) else "grep" if "grep" in words else ""
        )
    kind: Kind = next((kind for kind, known in _PROGRAMS.items() if program in known), "run")
    return _reading(files) if kind == "read" else Purpose(kind)
