"""How a recall is spelled: as a tool that a client declares, as a call of it, and as a command."""

import re
from collections.abc import Mapping
from typing import Any

from attncompress.history.text import ID_LENGTH

SERVER, NAME = COMMAND = ("attncompress", "expand")

_OUR_WORDS = "[Partial output"
_TOOL = re.compile(rf"(?:^|[\W_]){NAME}$")
_ID = re.compile(rf"\s*[a-z2-7]{{{ID_LENGTH}}}\s*")
_SCRIPTED_TOOL = re.compile(rf"\bmcp__\w{{0,40}}{SERVER}\w{{0,40}}?__{NAME}\b")
_IN_SCRIPT = re.compile(rf"{SERVER}(?:['\"]? |\w{{0,40}}?__){NAME}\b")
_CHANGE_DIRECTORY = re.compile(r"\A\s*cd [\w./~-]+ *&&")


def is_recall_tool(name: str, description: str) -> bool:
    """Clients put a server's name before ours, and other servers have an `expand` too."""
    return bool(_TOOL.search(name)) and (SERVER in name or _OUR_WORDS in description)


def is_recall_call(name: str, arguments: Mapping[str, Any]) -> bool:
    return name.endswith(NAME) and (name == NAME or SERVER in name or bool(_ID.fullmatch(str(arguments.get("id")))))


def scripted_recall_tool(description: str) -> str | None:
    """Our tool's name, where a tool that runs scripts lists it."""
    return found[0] if (found := _SCRIPTED_TOOL.search(description)) else None


def script_recalls(script: str) -> bool:
    """Anywhere in it, by the command or the tool."""
    return bool(_IN_SCRIPT.search(script))


def expand_command(command: Any) -> str | None:
    """The `attncompress expand` line that this shell command is. Agents put `cd` before everything."""
    bare = _CHANGE_DIRECTORY.sub("", command) if isinstance(command, str) else ""
    return bare if tuple(bare.split(maxsplit=2)[:2]) == COMMAND else None
