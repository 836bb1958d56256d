"""Name a call by its tool and the program that it runs. Arguments are left out: they may be secret."""

import re
from functools import lru_cache

from attncompress.history.commands import script_steps
from attncompress.history.secrets import redacted
from attncompress.history.turns import Call

_READ_CHARS = 400
_PREPARING = {
    "cd", "echo", "printf", "pwd", "set", "source", ".", "sleep", "mkdir", "true", "[", "test", "for", "while", "if",
    "case", "test_command", "declaration_command", "unset_command", "function_definition", "command_substitution",
    "unparsed",
}  # fmt: skip
_WITH_SUBCOMMANDS = {
    "git", "gh", "go", "cargo", "npm", "pnpm", "yarn", "bun", "npx", "uv", "pip", "docker", "kubectl", "dotnet", "mise",
    "make", "mvn", "gradle", "terraform",
}  # fmt: skip
_PROGRAM = re.compile(r"[\w.+-]{1,40}")
_SUBCOMMAND = re.compile(r"[a-z][a-z-]{0,15}")
_INNER_TOOL = re.compile(r"\btools\.(\w+)\(")
_SHELL = re.compile(r"bash|shell|exec|command|terminal|run|^$", re.IGNORECASE)


def label(call: Call) -> str:
    return _label(call.name, call.command[:_READ_CHARS] if _SHELL.search(call.name) else "")


@lru_cache(maxsize=4096)
def _label(tool: str, script: str) -> str:
    program = _program(redacted(script)) if script else ""
    return ": ".join(filter(None, (tool and _tool(tool), program))) or "unnamed tool"


_tool = lru_cache(maxsize=256)(redacted)


def _program(script: str) -> str:
    commands = [step[0] for step in script_steps(script) if step[0].program not in _PREPARING]
    # Codex calls its tools from JavaScript.
    if (inner := _INNER_TOOL.search(script)) and not (commands := commands[1:]):
        return inner[1]
    if not commands or not _PROGRAM.fullmatch(program := commands[0].program):
        return ""
    words = commands[0].words[1:] if program in _WITH_SUBCOMMANDS else []
    words = words[2:] if words[:1] == ["-C"] else words[1:] if words[:1] == ["--no-pager"] else words
    return " ".join([program, *filter(_SUBCOMMAND.fullmatch, words[:1])])
