"""Which way to recall one request's agent really has. A marker that names any other would send it in circles."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from attncompress import formats
from attncompress.cuts.render import Recall
from attncompress.formats.events import parts
from attncompress.recall import tool
from attncompress.settings import RecallKind

_EXPAND = re.compile(rf"(?:^|[\W_]){tool.NAME}$")
_OUR_SERVER = "attncompress"
_OUR_WORDS = "[Partial output"
_SCRIPTED_EXPAND = re.compile(rf"\bmcp__\w{{0,40}}{_OUR_SERVER}\w{{0,40}}?__{tool.NAME}\b")
_SHELL = re.compile(
    r"(?:(?:execute|exec|run|local)_)?(?:bash|shell|powershell|terminal)(?:_(?:command|cmd|tool))?"
    r"|(?:execute|exec|run)_command",
    re.IGNORECASE,
)


class _Tool(NamedTuple):
    name: str
    description: str
    runs_scripts: bool
    """Codex's `exec`: its input is JavaScript, which calls the other tools."""


def offered(body: Mapping[str, Any], wanted: RecallKind, name: str | None = None) -> Recall:
    """The wanted way to recall if this request body offers it, else none.

    For a command, `name` is its text. For a tool, it is the name by which a script reaches ours: a client that
    defers its tools does not list them, so only whoever set the client up can know that it is there.
    """
    tools = list(_tools(body)) if wanted != "none" else []
    if wanted == "tool" and (found := _expand_name(tools, name)):
        return Recall("tool", found)
    if wanted == "command" and _has_shell(tools, body):
        return Recall("command", name)
    return Recall()


def _expand_name(tools: list[_Tool], deferred: str | None) -> str | None:
    for name, description, _ in tools:
        if _EXPAND.search(name) and (_OUR_SERVER in name or _OUR_WORDS in description):
            return name
    for _, description, runs_scripts in tools:
        if runs_scripts and deferred:
            return deferred
        if runs_scripts and (listed := _SCRIPTED_EXPAND.search(description)):
            return f"tools.{listed[0]}"
    return None


def _has_shell(tools: list[_Tool], body: Mapping[str, Any]) -> bool:
    if tools:
        return any(one.runs_scripts or _SHELL.fullmatch(one.name.rpartition(".")[2]) for one in tools)
    # An agent that writes its actions as text declares nothing, but its history shows what it runs.
    turns = formats.parse(body).history.turns
    return any(_SHELL.fullmatch(output.call.name) for turn in turns if not turn.calls for output in turn.outputs)


def _tools(body: Mapping[str, Any]) -> Iterator[_Tool]:
    added = (item for _, item in parts(body.get("input")) if item.get("type") == "additional_tools")
    for declared in (body.get("tools"), body.get("functions"), *(item.get("tools") for item in added)):
        for _, entry in parts(declared):
            if entry.get("type") == "namespace":
                yield from (_tool(inner, f"{entry.get('name')}.") for _, inner in parts(entry.get("tools")))
            elif not _runs_at_provider(entry):
                yield _tool(entry)


def _tool(entry: Mapping[str, Any], namespace: str = "") -> _Tool:
    inner = next((entry[key] for key in ("function", "custom") if isinstance(entry.get(key), dict)), entry)
    name = str(inner.get("name") or entry.get("type"))
    return _Tool(namespace + name, str(inner.get("description")), entry.get("type") == "custom" and name == "exec")


def _runs_at_provider(entry: Mapping[str, Any]) -> bool:
    environment = entry.get("environment")
    return isinstance(environment, dict) and environment.get("type") != "local"
