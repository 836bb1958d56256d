"""How a recall is spelled: as a tool that a client declares, as a call of it, and as a command."""

import re
from collections.abc import Mapping
from typing import Any

from attncompress.history.text import ID_LENGTH

SERVER = "attncompress"
"""The name of the MCP server, and of the program."""
NAME = "expand"
"""The name of the tool, and of the subcommand."""
COMMAND = (SERVER, NAME)

_DESCRIPTION_WORDS = "[Partial output"
_TOOL = re.compile(rf"(?:^|[\W_]){NAME}$")
_ID = re.compile(rf"\s*[a-z2-7]{{{ID_LENGTH}}}(?:\.\d+)?\s*")
_SCRIPTED_TOOL = re.compile(rf"\bmcp__\w{{0,40}}{SERVER}\w{{0,40}}?__{NAME}\b")
_IN_SCRIPT = re.compile(rf"{SERVER}(?:['\"]? |\w{{0,40}}?__){NAME}\b")
_CHANGE_DIRECTORY = re.compile(r"\A\s*cd [\w./~-]+ *&&")


def is_recall_tool(name: str, description: str) -> bool:
    """Whether a declared tool is `expand`. Clients prefix its name, and other servers have an `expand` too."""
    return bool(_TOOL.search(name)) and (SERVER in name or _DESCRIPTION_WORDS in description)


def is_recall_call(name: str, arguments: Mapping[str, Any]) -> bool:
    """Whether a tool call is one of `expand`. Under an unknown prefix, its argument `id` has to look like an id."""
    if not name.endswith(NAME):
        return False
    return name == NAME or SERVER in name or bool(_ID.fullmatch(str(arguments.get("id"))))


def scripted_recall_tool(description: str) -> str | None:
    """The name under which the description of a tool that runs scripts lists `expand`, if it does."""
    found = _SCRIPTED_TOOL.search(description)
    return found[0] if found else None


def script_recalls(script: str) -> bool:
    """Whether a script calls `expand` anywhere, as a command or as a tool."""
    return bool(_IN_SCRIPT.search(script))


def expand_command(command: Any) -> str | None:
    """A shell command without its leading `cd ... &&`, if the rest is `attncompress expand ...`. Otherwise None."""
    if not isinstance(command, str):
        return None
    bare = _CHANGE_DIRECTORY.sub("", command)
    first_words = tuple(bare.split(maxsplit=2)[:2])
    return bare if first_words == COMMAND else None
