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
    """A call's tool and, for a shell, the first program that does work, as in `Bash: git diff`."""
    script = ""
    if _SHELL.search(call.name):
        script = call.command[:_READ_CHARS]
    return _label(call.name, script)


@lru_cache(maxsize=4096)
def _label(tool: str, script: str) -> str:
    parts = [_redacted_tool(tool)]
    if script:
        parts.append(_program(redacted(script)))
    return ": ".join(part for part in parts if part) or "unnamed tool"


_redacted_tool = lru_cache(maxsize=256)(redacted)


def _program(script: str) -> str:
    """The first program in a script that does work, with its subcommand. Empty if there is none."""
    commands = [step[0] for step in script_steps(script) if step[0].program not in _PREPARING]
    inner_tool = _INNER_TOOL.search(script)
    if inner_tool:  # Codex calls its tools from JavaScript, which is read as the first command.
        commands = commands[1:]
        if not commands:
            return inner_tool[1]
    if not commands or not _PROGRAM.fullmatch(commands[0].program):
        return ""
    program = commands[0].program
    if program not in _WITH_SUBCOMMANDS:
        return program
    arguments = commands[0].words[1:]
    if arguments[:1] == ["-C"]:
        arguments = arguments[2:]
    elif arguments[:1] == ["--no-pager"]:
        arguments = arguments[1:]
    if arguments and _SUBCOMMAND.fullmatch(arguments[0]):
        return f"{program} {arguments[0]}"
    return program
