"""The commands in a shell script, and the commands that wrappers such as `sudo` and `bash -c` run."""

import posixpath
import re
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_PARSED_CHARS = 4000
"""How much of a script's start is parsed."""
# The grammar keeps the names of open here-documents in a buffer of 1,024 bytes, and can write past its end.
_MOST_HERE_DOCUMENTS = 10
# The group matches a `<<` whose name is too long or too odd to be parsed safely.
_HERE_DOCUMENT = re.compile(
    rb"""<<(?:<|-?\s*+(?:'[^'\\]{0,60}'|"[^"\\]{0,60}"|(?!['"])(?:\\?[^\s\\]){1,60}+(?!\S)))|(<<)"""
)
_HERE_DOCUMENT_BODY = re.compile(
    r"""(?<!<)(<<-? ?['"\\]?([A-Z_a-z]\w{0,59}+)[^\n]{0,500}+\n)(?:.*?\n\t*\2$|.*)""", re.DOTALL | re.M
)
_QUOTED = re.compile(r"""'([^']*+)'|"((?:[^"\\]|\\.)*+)"|\\([^\w.])""", re.DOTALL)
_ESCAPED = re.compile(r"""\\(["\\$`])""")
_ABSOLUTE = re.compile(r"[/~$]|[A-Za-z]:")
_UNKNOWN_FOLDER = re.compile(r"[-~]|\.\.|.*[$`*]")
# These count as commands of their own, because what is inside may run many times or never, or print nothing.
_CONSTRUCTS = {
    "for", "while", "if", "case", "test_command", "declaration_command", "unset_command", "function_definition",
    "command_substitution",
}  # fmt: skip


class _Wrapper(NamedTuple):
    """The syntax of a program that only runs another command."""

    options_with_value: str = ""
    """Its options that take a value, separated by spaces."""
    operands: int = 0
    """How many words of its own, such as a host or a container, come before the command."""


_CONTAINER_EXEC = _Wrapper("-e -u -w --env --user --workdir", operands=1)
_WRAPPERS = {
    "sudo": _Wrapper("-u -g"),
    "env": _Wrapper("-u"),
    "time": _Wrapper(),
    "nice": _Wrapper("-n"),
    "nohup": _Wrapper(),
    "timeout": _Wrapper("-s -k", operands=1),
    "rtk proxy": _Wrapper(),
    "rtk": _Wrapper(),
    "poetry run": _Wrapper(),
    "uv run": _Wrapper("-p --python --with --extra --group --project --package"),
    "docker exec": _CONTAINER_EXEC,
    "podman exec": _CONTAINER_EXEC,
    "docker compose exec": _CONTAINER_EXEC,
    "kubectl exec": _Wrapper("-n -c --namespace", operands=1),
    "ssh": _Wrapper("-i -p -o -l -F -J", operands=1),
}
_MOST_NESTED_WRAPPERS = 4
_SHELLS = ("bash", "sh", "zsh", "dash", "pwsh", "powershell", "cmd")
_SCRIPT_OPTION = re.compile(r"-[leux]*c|-command|/c", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"\w+=")


@dataclass
class Command:
    """One program with its arguments."""

    words: list[str]
    """The program and its arguments, without their quotes. Nothing is expanded."""
    folder: str = ""
    """The folder that the script's earlier `cd`s have led to, or "" if that is not known."""
    targets: list[str] = field(default_factory=list)
    """The files that the command's standard output is redirected to."""

    @property
    def program(self) -> str:
        """The program's name in lower case, without its folder and without `.exe`."""
        if not self.words:
            return ""
        name = self.words[0].replace("\\", "/").rpartition("/")[2]
        return name.lower().removesuffix(".exe")

    def path(self, name: str) -> str:
        """The path of a file that this command names, with forward slashes and under `folder` if that is known."""
        name = name.replace("\\", "/")
        if not self.folder or _ABSOLUTE.match(name):
            return name
        return posixpath.normpath(f"{self.folder}/{name}")


Pipeline = list[Command]


def pipelines(script: str, folder: str = "") -> list[Pipeline]:
    """A script's pipelines, in the order of its text.

    A long or broken script gives as many as can be made out, and then a command named `unparsed`.
    """
    if len(script) > _PARSED_CHARS:
        # A long here-document would push its own end, and the commands after it, out of what is parsed.
        script = _HERE_DOCUMENT_BODY.sub(r"\1\2", script[: 100 * _PARSED_CHARS])
    root = _parse(script)
    found: list[Pipeline] = []
    follows_pipe = False
    # A string on this stack is the folder to go back to when a subshell ends.
    stack: list[Node | str] = [root]
    while stack:
        node = stack.pop()
        if isinstance(node, str):
            folder = node
            continue
        kind = node.type
        if kind == "command":
            command = Command(_words(script, node, "name") + _words(script, node, "argument"), folder)
            if command.program == "cd":
                folder = _folder_after(command)
            if follows_pipe and found:
                found[-1].append(command)
            else:
                found.append([command])
            stack += reversed(node.children_by_field_name("redirect"))
            follows_pipe = False
        elif kind in ("|", "|&"):
            follows_pipe = True
        elif kind == "file_redirect" and found:
            _add_redirection(script, node, found[-1][-1])
        elif kind != "heredoc_body":
            if kind in _CONSTRUCTS:
                found.append([Command([kind])])
            if kind in ("subshell", "command_substitution"):
                stack.append(folder)
            stack += reversed(node.children)
    if root.has_error or root.end_byte < len(script):
        found.append([Command(["unparsed"])])
    return found


def _folder_after(cd: Command) -> str:
    """The folder that a `cd` leads to, or "" if the script alone does not show it."""
    if len(cd.words) < 2 or cd.words[-1] == "-":
        return ""
    folder = cd.path(cd.words[-1])
    return "" if _UNKNOWN_FOLDER.match(folder) else folder


def _add_redirection(script: str, node: "Node", command: Command) -> None:
    """Add a redirected input to the command's words, and a redirected standard output to its targets."""
    # The grammar hangs a redirection on all that comes before it, and takes the arguments after it for its own.
    words = _words(script, node, "destination")
    redirection = script[node.start_byte : node.end_byte]
    if re.match(r"<(?!&)", redirection):
        command.words += words
        return
    command.words += words[1:]
    if re.match(r"[1&]?>(?!&)", redirection):
        command.targets += words[:1]


def _words(script: str, node: "Node", field_name: str) -> list[str]:
    """The texts of a node's children in one field of the grammar, without their quotes."""
    children = node.children_by_field_name(field_name)
    return [_QUOTED.sub(_unquoted, script[child.start_byte : child.end_byte]) for child in children]


def _unquoted(match: re.Match[str]) -> str:
    """The text inside quotes, or an escaped character. A backslash before a letter stays, as in a Windows path."""
    return match[1] or match[3] or _ESCAPED.sub(r"\1", match[2] or "")


def _parse(script: str) -> "Node":
    from tree_sitter import Parser

    # One byte a character, so that the tree's positions hold in the script.
    source = script[:_PARSED_CHARS].encode("ascii", "replace")
    for count, opening in enumerate(_HERE_DOCUMENT.finditer(source)):
        if opening[1] or count == _MOST_HERE_DOCUMENTS:
            source = source[: opening.start()]
            break
    # Threads cannot share a parser.
    return Parser(_bash()).parse(source + b"\n").root_node


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def unwrapped(steps: list[Pipeline], depth: int = _MOST_NESTED_WRAPPERS) -> list[Pipeline]:
    """The pipelines, with each wrapper (`sudo`, `bash -c`, `ssh`, `docker exec`) replaced by what it runs."""
    if not depth:
        return steps
    found: list[Pipeline] = []
    for pipeline in steps:
        found.append([])
        for command in pipeline:
            inner = _wrapped_by(command)
            if not inner:
                found[-1].append(command)
                continue
            # The wrapper's input goes to the first inner pipeline, and its output comes from the last.
            first, *rest = unwrapped(inner, depth - 1)
            found[-1] += first
            found += rest
            found[-1][-1].targets += command.targets
    return found


def _wrapped_by(command: Command) -> list[Pipeline]:
    """The pipelines that a wrapper runs. Empty if the command is no wrapper."""
    words = [command.program, *command.words[1:]]
    if command.program in _SHELLS:
        for position, word in enumerate(words[:-1]):
            if _SCRIPT_OPTION.fullmatch(word):
                return pipelines(" ".join(words[position + 1 :]), command.folder)
        return []
    for length in (3, 2, 1):
        name = " ".join(words[:length])
        if name in _WRAPPERS:
            break
    else:
        return []
    inner = _without_own_arguments(_WRAPPERS[name], words[len(name.split()) :])
    if not inner:
        return []
    if name == "ssh":
        return pipelines(" ".join(inner))
    if name == "rtk":
        program = "cat" if inner[0] == "read" else inner[0]
        # rtk filters what it prints, so no line is surely in its place.
        return [[Command([program, *inner[1:]], command.folder), Command(["filter"])]]
    runs_in_container = name.endswith(" exec")
    return [[Command(inner, "" if runs_in_container else command.folder)]]


def _without_own_arguments(wrapper: _Wrapper, arguments: list[str]) -> list[str]:
    """A wrapper's arguments from the first one that belongs to the command that it runs."""
    operands_left = wrapper.operands
    position = 0
    while position < len(arguments):
        word = arguments[position]
        is_option = word.startswith("-") or _ASSIGNMENT.match(word)
        if not is_option:
            if not operands_left:
                break
            operands_left -= 1
        position += 2 if word in wrapper.options_with_value.split() else 1
    return arguments[position:]
