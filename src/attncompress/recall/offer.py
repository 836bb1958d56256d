"""Which way to recall one request's agent really has. A marker that names any other would send it in circles."""

import re
from collections.abc import Mapping
from typing import Any

from attncompress.cuts.render import Recall
from attncompress.formats import APIS, parse
from attncompress.formats.api import Tool
from attncompress.formats.parser import history_in
from attncompress.history.recalls import is_recall_tool, scripted_recall_tool
from attncompress.settings import RecallKind

OPENING_MESSAGES = 20
"""How many messages are read to see whether an agent that declares no tools has a shell."""

_SHELL = re.compile(
    r"(?:(?:execute|exec|run|local)_)?(?:bash|shell|powershell|terminal)(?:_(?:command|cmd|tool))?"
    r"|(?:execute|exec|run)_command",
    re.IGNORECASE,
)


def offered(body: Mapping[str, Any], format: str, wanted: RecallKind, name: str | None = None) -> Recall:
    """The wanted way to recall if this request body offers it, else none.

    For a command, `name` is its text. For a tool, it is the name by which a script reaches `expand`: a client that
    defers its tools does not list them, so only whoever set the client up can know that it is there.
    """
    if wanted == "none":
        return Recall()
    tools = list(APIS[format].tools(body))
    if wanted == "tool":
        tool_name = _expand_name(tools, deferred_name=name)
        if tool_name:
            return Recall("tool", tool_name)
    if wanted == "command" and _has_shell(tools, body, format):
        return Recall("command", name)
    return Recall()


def _expand_name(tools: list[Tool], deferred_name: str | None) -> str | None:
    """The name by which the agent can call `expand`: as a tool of its own, or else from a tool that runs scripts."""
    for tool in tools:
        if is_recall_tool(tool.name, tool.description):
            return tool.name
    for tool in tools:
        if not tool.runs_scripts:
            continue
        if deferred_name:
            return deferred_name
        listed_name = scripted_recall_tool(tool.description)
        if listed_name:
            return f"tools.{listed_name}"
    return None


def _has_shell(tools: list[Tool], body: Mapping[str, Any], format: str) -> bool:
    if tools:
        return any(tool.runs_scripts or _SHELL.fullmatch(tool.name.rpartition(".")[2]) for tool in tools)
    # An agent that writes its actions as text declares nothing, but its history shows what it runs.
    _, messages = history_in(body)
    turns = parse(messages[:OPENING_MESSAGES], format).history.turns
    return any(_SHELL.fullmatch(output.call.name) for turn in turns if not turn.calls for output in turn.outputs)
