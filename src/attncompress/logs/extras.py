"""The extras that Claude Code adds to a conversation's requests, and which of them were used.

An extra is a skill's or a subagent's description, a tool's definition, an MCP server's instructions, or a hook's
output. The log records them as entries of the type `attachment`. Old versions record none.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from attncompress.formats.events import dig
from attncompress.history.text import estimate_tokens

Kind = Literal["skill", "subagent", "tool", "mcp_server", "hook"]
Entry = Mapping[str, Any]

_EVENTS_WITH_VISIBLE_OUTPUT = ("SessionStart", "UserPromptSubmit")
"""The model sees what a hook prints only at these events. At the others it sees only `additionalContext`."""
_SUBAGENT_TOOLS = ("Agent", "Task")
_TYPED_COMMAND = re.compile(r"<command-name>/?([^<\n]+)</command-name>")
_LISTED_SKILL = re.compile(r"^- (\S+?)(?::\s|$)", re.MULTILINE)


class Name(NamedTuple):
    """Identifies an extra across sessions. A hook's name is its event, a space, and its command."""

    kind: Kind
    name: str


@dataclass(frozen=True, kw_only=True)
class Extra:
    """A text that every request of a conversation carries from some point on."""

    name: Name
    tokens: int
    """Estimated from the text."""
    position: int = 0
    """The position in the message list of the first reply whose request carried it."""
    is_definition: bool = False
    """Whether it is a tool's definition. Those open the request, so any read from the cache covers them."""


def extras_in(entries: Sequence[Entry], positions: Mapping[str, int]) -> tuple[Extra, ...]:
    """The extras of one conversation. `positions` gives the position of each reply in its history, by id."""
    placed: list[Extra] = []
    waiting: list[Extra] = []
    listed: set[tuple[Name, bool]] = set()
    hook_commands: dict[str, str] = {}
    for entry in entries:
        attachment = entry.get("attachment")
        if isinstance(attachment, dict):
            waiting += _hook_output(attachment, hook_commands)
            for extra in _listed(attachment):
                # A resumed or rewound session lists the same things again.
                if (extra.name, extra.is_definition) in listed:
                    continue
                listed.add((extra.name, extra.is_definition))
                # Definitions are logged only after the first reply that they were sent for.
                (placed if extra.is_definition else waiting).append(extra)
        elif waiting and entry.get("type") == "assistant":
            position = positions.get(dig(entry, "message", "id"))
            if position is None:  # The reply was rewound, and the hooks' output went with it.
                waiting = [extra for extra in waiting if extra.name.kind != "hook"]
            else:
                placed += [replace(extra, position=position) for extra in waiting]
                waiting = []
    return tuple(placed)


def extras_used_in(entries: Sequence[Entry]) -> frozenset[Name]:
    """The skills, subagents, tools and MCP servers that the agent called or that the user named in a command."""
    used: set[Name] = set()
    for entry in entries:
        content = dig(entry, "message", "content")
        for block in content if isinstance(content, list) else [{"text": content}]:
            if not isinstance(block, dict):
                continue
            if block.get("type") == "tool_use":
                used.update(_used_by_call(block))
            elif isinstance(block.get("text"), str):
                used.update(Name("skill", name) for name in _TYPED_COMMAND.findall(block["text"]))
        if dig(entry, "attachment", "type") == "mcp_resource":
            used.add(Name("mcp_server", str(entry["attachment"].get("server"))))
    return frozenset(used)


def _used_by_call(call: Entry) -> Iterator[Name]:
    tool = str(call.get("name"))
    yield Name("tool", tool)
    if tool == "Skill":
        yield Name("skill", str(dig(call, "input", "skill")).removeprefix("/"))
    elif tool in _SUBAGENT_TOOLS:
        yield Name("subagent", str(dig(call, "input", "subagent_type")))
    elif "McpResource" in tool:
        yield Name("mcp_server", str(dig(call, "input", "server")))


def _listed(attachment: Entry) -> Iterator[Extra]:
    """The extras in an attachment that lists skills, subagents, tools or MCP servers."""
    match attachment.get("type"):
        case "skill_listing":
            yield from _skills(attachment)
        case "agent_listing_delta":
            yield from _paired("subagent", attachment.get("addedTypes"), attachment.get("addedLines"))
        case "deferred_tools_delta":
            yield from _paired("tool", attachment.get("addedNames"), attachment.get("addedLines"))
        case "mcp_instructions_delta":
            yield from _paired("mcp_server", attachment.get("addedNames"), attachment.get("addedBlocks"))
        case "prompt_snapshot":
            for tool in _as_list(attachment.get("tools")):
                name = dig(tool, "name")
                if isinstance(name, str):
                    text = json.dumps(tool, ensure_ascii=False, separators=(",", ":"))
                    yield Extra(name=Name("tool", name), tokens=estimate_tokens(text), is_definition=True)


def _paired(kind: Kind, names: Any, texts: Any) -> Iterator[Extra]:
    for name, text in zip(_as_list(names), _as_list(texts), strict=False):
        if isinstance(name, str) and isinstance(text, str):
            yield Extra(name=Name(kind, name), tokens=estimate_tokens(f"{text}\n"))


def _skills(listing: Entry) -> Iterator[Extra]:
    """Each skill's entry runs from its `- NAME:` to the next skill's. A description may hold a list of its own."""
    text = listing.get("content")
    if not isinstance(text, str):
        return
    known = _as_list(listing.get("names"))
    starts = [start for start in _LISTED_SKILL.finditer(text) if not known or start[1] in known]
    ends = [*(start.start() for start in starts[1:]), len(text)]
    for start, end in zip(starts, ends, strict=False):
        yield Extra(name=Name("skill", start[1]), tokens=estimate_tokens(text[start.start() : end]))


def _hook_output(attachment: Entry, commands: dict[str, str]) -> Iterator[Extra]:
    """What an attachment shows the model of a hook's output.

    A hook's `additionalContext` is logged apart from its command, so `commands` remembers the command of each text.
    """
    event = attachment.get("hookEvent")
    if attachment.get("type") == "hook_success":
        command = str(attachment.get("command", ""))
        commands[_additional_context(attachment.get("stdout"))] = command
        text = attachment.get("content")
        if event in _EVENTS_WITH_VISIBLE_OUTPUT and isinstance(text, str) and text:
            yield Extra(name=Name("hook", f"{event} {command}"), tokens=estimate_tokens(text))
    elif attachment.get("type") == "hook_additional_context":
        for text in map(str, _as_list(attachment.get("content"))):
            yield Extra(name=Name("hook", f"{event} {commands.get(text, '')}"), tokens=estimate_tokens(text))


def _additional_context(printed: Any) -> str:
    try:
        return str(dig(json.loads(printed), "hookSpecificOutput", "additionalContext"))
    except (TypeError, ValueError, RecursionError):
        return ""


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
