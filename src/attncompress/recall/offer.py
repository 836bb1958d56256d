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

_SHELL = re.compile(
    r"(?:(?:execute|exec|run|local)_)?(?:bash|shell|powershell|terminal)(?:_(?:command|cmd|tool))?"
    r"|(?:execute|exec|run)_command",
    re.IGNORECASE,
)


def offered(body: Mapping[str, Any], format: str, wanted: RecallKind, name: str | None = None) -> Recall:
    """The wanted way to recall if this request body offers it, else none.

    For a command, `name` is its text. For a tool, it is the name by which a script reaches ours: a client that
    defers its tools does not list them, so only whoever set the client up can know that it is there.
    """
    tools = list(APIS[format].tools(body)) if wanted != "none" else []
    if wanted == "tool" and (found := _expand_name(tools, name)):
        return Recall("tool", found)
    if wanted == "command" and _has_shell(tools, body, format):
        return Recall("command", name)
    return Recall()


def _expand_name(tools: list[Tool], deferred: str | None) -> str | None:
    for name, description, *_ in tools:
        if is_recall_tool(name, description):
            return name
    for _, description, runs_scripts, _ in tools:
        if runs_scripts and deferred:
            return deferred
        if runs_scripts and (listed := scripted_recall_tool(description)):
            return f"tools.{listed}"
    return None


def _has_shell(tools: list[Tool], body: Mapping[str, Any], format: str) -> bool:
    if tools:
        return any(one.runs_scripts or _SHELL.fullmatch(one.name.rpartition(".")[2]) for one in tools)
    # An agent that writes its actions as text declares nothing, but its history shows what it runs.
    turns = parse(history_in(body)[1][:OPENING_MESSAGES], format).history.turns
    return any(_SHELL.fullmatch(output.call.name) for turn in turns if not turn.calls for output in turn.outputs)
