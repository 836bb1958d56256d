"""The commands in a shell script."""

import posixpath
import re
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_PARSED_CHARS = 4000
# The grammar keeps the names of open here-documents in a buffer of 1,024 bytes, and can write past its end.
_MOST_DOCUMENTS = 10
_DOCUMENT = re.compile(rb"""<<(?:<|-?\s*+(?:'[^'\\]{0,60}'|"[^"\\]{0,60}"|(?!['"])(?:\\?[^\s\\]){1,60}+(?!\S)))|(<<)""")
_BODY = re.compile(r"""(?<!<)(<<-? ?['"\\]?([A-Z_a-z]\w{0,59}+)[^\n]{0,500}+\n)(?:.*?\n\t*\2$|.*)""", re.DOTALL | re.M)
_QUOTED = re.compile(r"""'([^']*+)'|"((?:[^"\\]|\\.)*+)"|\\([^\w.])""", re.DOTALL)
_ESCAPED = re.compile(r"""\\(["\\$`])""")
_ABSOLUTE = re.compile(r"[/~$]|[A-Za-z]:")
_UNKNOWN_FOLDER = re.compile(r"[-~]|\.\.|.*[$`*]")
# These count as commands of their own, because what is inside may run many times or never, or print nothing.
_CONSTRUCTS = {
    "for", "while", "if", "case", "test_command", "declaration_command", "unset_command", "function_definition",
    "command_substitution",
}  # fmt: skip


@dataclass
class Command:
    words: list[str]
    """Without their quotes. Nothing is expanded."""
    folder: str = ""
    """Where the script's `cd`s have led, if that is known."""
    targets: list[str] = field(default_factory=list)
    """Where its standard output is sent."""

    @property
    def program(self) -> str:
        return "".join(self.words[:1]).replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")

    def path(self, name: str) -> str:
        name = name.replace("\\", "/")
        return posixpath.normpath(f"{self.folder}/{name}") if self.folder and not _ABSOLUTE.match(name) else name


Pipeline = list[Command]


def pipelines(script: str, folder: str = "") -> list[Pipeline]:
    """In the order of the text. Of a long or broken script, as much as can be made out."""
    if len(script) > _PARSED_CHARS:
        # A long here-document would push its own end, and the commands after it, out of what is parsed.
        script = _BODY.sub(r"\1\2", script[: 100 * _PARSED_CHARS])
    found: list[Pipeline] = []
    root, piped = _parse(script), False
    waiting: list[Node | str] = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node, str):
            folder = node
        elif (kind := node.type) == "command":
            command = Command(_words(script, node, "name") + _words(script, node, "argument"), folder)
            if command.program == "cd":
                folder = command.path(command.words[-1]) if command.words[1:] else ""
                folder = "" if _UNKNOWN_FOLDER.match(folder) or command.words[-1] == "-" else folder
            if not (piped and found):
                found.append([])
            found[-1].append(command)
            waiting += reversed(node.children_by_field_name("redirect"))
            piped = False
        elif kind in ("|", "|&"):
            piped = True
        elif kind == "file_redirect" and found:
            _redirect(script, node, found[-1][-1])
        elif kind != "heredoc_body":
            if kind in _CONSTRUCTS:
                found.append([Command([kind])])
            if kind in ("subshell", "command_substitution"):
                waiting.append(folder)
            waiting += reversed(node.children)
    if root.has_error or root.end_byte < len(script):
        found.append([Command(["unparsed"])])
    return found


def _redirect(script: str, node: "Node", command: Command) -> None:
    # The grammar hangs a redirection on all that comes before it, and takes the arguments after it for its own.
    words = _words(script, node, "destination")
    if re.match(r"<(?!&)", operator := script[node.start_byte : node.end_byte]):
        command.words += words
        return
    command.words += words[1:]
    if re.match(r"[1&]?>(?!&)", operator):
        command.targets += words[:1]


def _words(script: str, node: "Node", part: str) -> list[str]:
    return [_QUOTED.sub(_unquoted, script[n.start_byte : n.end_byte]) for n in node.children_by_field_name(part)]


def _unquoted(match: re.Match[str]) -> str:
    """A backslash before a letter stays, as in a Windows path."""
    return match[1] or match[3] or _ESCAPED.sub(r"\1", match[2] or "")


def _parse(script: str) -> "Node":
    from tree_sitter import Parser

    # One byte a character, so that the tree's positions hold in the script.
    source = script[:_PARSED_CHARS].encode("ascii", "replace")
    ends = (found.start() for n, found in enumerate(_DOCUMENT.finditer(source)) if found[1] or n == _MOST_DOCUMENTS)
    # Threads cannot share a parser.
    return Parser(_bash()).parse(source[: next(ends, None)] + b"\n").root_node


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())
