"""Advice on the skills, subagents, tools and plugins that were never used, and on hooks' output.

The tests in tests/clients check in the real clients that each setting takes its text out of the request.
"""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from attncompress.display.words import plural
from attncompress.history.recalls import SERVER as RECALL_SERVER
from attncompress.history.secrets import redacted
from attncompress.logs.extras import Name
from attncompress.spend.rules import CLAUDE_CODE, CODEX, CODEX_CONFIG, OPENCODE, OPENCODE_CONFIG
from attncompress.spend.tip import Item, Tip
from attncompress.spend.totals import ClientTotals

CLAUDE_SETTINGS = "~/.claude/settings.json"

_ESSENTIAL_TOOLS = {
    "agent", "apply_patch", "askuserquestion", "bash", "edit", "enterplanmode", "exitplanmode", "glob", "grep",
    "monitor", "powershell", "question", "read", "sendmessage", "skill", "structuredoutput", "task", "taskoutput",
    "taskstop", "toolsearch", "write",
}  # fmt: skip
"""Tools, in lower case, that a client's basic work needs, however seldom they are called."""
_ESSENTIAL_SUBAGENTS = {"claude", "general-purpose"}
_MCP_TOOL = re.compile(r"mcp__(?P<server>.+?)(?:__|\.)(?P<tool>.+)")
_SCRIPT = re.compile(r"[\w.-]+\.(?:sh|bash|py|[cm]?js|ts|rb|ps1|cmd)\b")
_PROGRAM = re.compile(r"[\w./-]+(?=\s|$)")
_BASIS = "What the requests paid to carry them, by the size of their text. None was used in any log that was read."


def tips_on_extras(client: str, sums: ClientTotals) -> Iterator[Tip]:
    """Advice on the extras that one client adds to its requests."""
    extras = _Extras(sums)
    if client == CLAUDE_CODE:
        tips = [*_plugins(extras), _skills(extras), _subagents(extras), *_claude_tools(extras), _hooks(extras)]
    elif client == CODEX:
        tips = [_codex_servers(extras)]
    elif client == OPENCODE:
        tips = [_opencode_tools(extras)]
    else:
        tips = []
    return (tip for tip in tips if tip.items)


class _Extras:
    """The extras of one client that no advice has claimed yet, so that none is counted twice."""

    def __init__(self, sums: ClientTotals) -> None:
        self._usd = dict(sums.usd_by_extra)
        self._last_day = sums.last_day_by_extra
        self.used = sums.used
        self.used_servers = {server for name in self.used if (server := _server_of(name))} | {RECALL_SERVER}

    def unused(self, *kinds: str) -> list[Name]:
        return [name for name in self._usd if name.kind in kinds and name not in self.used]

    def claim(self, shown_as: str, names: Sequence[Name]) -> Item:
        """One item for these extras together. No later advice sees them."""
        usd = sum(self._usd.pop(name) for name in names)
        last_sent = max(self._last_day.get(name, "") for name in names)
        return Item(name=redacted(shown_as), usd=usd, last_sent=last_sent or None)

    def claim_each(self, names: Iterable[Name]) -> list[Item]:
        return _dearest_first(self.claim(name.name, [name]) for name in names)

    def unused_servers(self) -> dict[str, list[Name]]:
        """The tools and instructions of each MCP server of which nothing was used."""
        servers = defaultdict(list)
        for name in self.unused("tool", "mcp_server"):
            server = _server_of(name)
            if server and server not in self.used_servers:
                servers[server].append(name)
        return servers


def _plugins(extras: _Extras) -> Iterator[Tip]:
    """Claude Code cannot hide one skill of a plugin, so a plugin is advised on only if nothing of it was used."""
    plugins = {name.name.partition(":")[0] for name in extras.unused("skill") if ":" in name.name}
    items = []
    for plugin in sorted(plugins):
        if not any(_is_of_plugin(name, plugin) for name in extras.used):
            parts = extras.unused("skill", "subagent", "tool", "mcp_server")
            items.append(extras.claim(plugin, [name for name in parts if _is_of_plugin(name, plugin)]))
    items = _dearest_first(items)
    # A name that starts with a dash would be taken for an option.
    commands = [f"claude plugin disable {shlex.quote(item.name.lstrip('-'))}" for item in items]
    yield _tip(
        f"Disable {plural(len(items), 'unused plugin')}",
        items,
        setting="; ".join(commands),
        where=None,
        caveat="Their hooks stop too. A folder of your own commands looks alike: list those under skillOverrides.",
    )


def _is_of_plugin(name: Name, plugin: str) -> bool:
    server = _server_of(name)
    if server:
        return server.startswith(_as_in_tool_names(f"plugin:{plugin}:"))
    return name.name.startswith(f"{plugin}:")


def _skills(extras: _Extras) -> Tip:
    items = extras.claim_each(name for name in extras.unused("skill") if ":" not in name.name)
    return _tip(
        f"Hide {plural(len(items), 'unused skill')}",
        items,
        setting=_json({"skillOverrides": {item.name: "user-invocable-only" for item in items}}),
        caveat="The agent no longer picks them by itself. You can still type /NAME.",
    )


def _subagents(extras: _Extras) -> Tip:
    items = extras.claim_each(name for name in extras.unused("subagent") if name.name not in _ESSENTIAL_SUBAGENTS)
    return _tip(
        f"Switch off {plural(len(items), 'unused subagent')}",
        items,
        setting=_denying(f"Agent({item.name})" for item in items),
        caveat="Neither you nor plan mode can start them.",
    )


def _claude_tools(extras: _Extras) -> Iterator[Tip]:
    """Advice on whole MCP servers, then on single tools."""
    servers = []
    setting: dict[str, Any] = {}
    for server, names in extras.unused_servers().items():
        # Only a server's instructions give its true name. Denying its tools would leave those in the request.
        true_name = next((name.name for name in names if name.kind == "mcp_server"), None)
        item = extras.claim(true_name or server, names)
        servers.append(item)
        if true_name:
            setting.setdefault("deniedMcpServers", []).append({"serverName": item.name})
        else:
            setting.setdefault("permissions", {"deny": []})["deny"].append(f"mcp__{item.name}")
    yield _tip(
        f"Switch off {plural(len(servers), 'unused MCP server')}",
        _dearest_first(servers),
        setting=_json(setting),
        caveat="The agent cannot reach them in any project.",
    )
    tools = extras.claim_each(_optional_tools(extras))
    yield _tip(
        f"Switch off {plural(len(tools), 'unused tool')}",
        tools,
        setting=_denying(item.name for item in tools),
        caveat="Commands and skills that need one of them stop working.",
    )


def _hooks(extras: _Extras) -> Tip:
    """Logs cannot show whether a hook's output helped, so every hook that the model sees is named."""
    by_title = defaultdict(list)
    for name in extras.unused("hook"):
        by_title[_hook_title(name.name)].append(name)
    items = _dearest_first(extras.claim(title, names) for title, names in by_title.items())
    events = dict.fromkeys(f"hooks.{item.name.partition(':')[0]}" for item in items)
    return _tip(
        f"Silence {plural(len(items), 'hook')}",
        items,
        setting=f"Remove them from {', '.join(events)}, or send their output to /dev/null",
        where="the file that /hooks names",
        caveat="Logs do not show whether the output helped. A decision that the hook prints is lost too.",
        basis="What the requests paid to carry the hooks' output, by the size of its text.",
    )


def _hook_title(name: str) -> str:
    """A hook's event, and its script or program. Arguments are left out: they may be secret."""
    event, _, command = redacted(name).partition(" ")
    first_words = " ".join(command.split()[:3])
    program = _SCRIPT.search(first_words) or _PROGRAM.match(first_words)
    if not program:
        return event
    return f"{event}: {program[0].rpartition('/')[2]}"


def _codex_servers(extras: _Extras) -> Tip:
    servers = extras.unused_servers()
    servers.pop("codex_apps", None)  # It is built in, and has no table in the user's file.
    items = _dearest_first(extras.claim(server, names) for server, names in servers.items())
    return _tip(
        f"Switch off {plural(len(items), 'unused MCP server')}",
        items,
        client=CODEX,
        setting="; ".join(f"enabled = false under [mcp_servers.{item.name}]" for item in items),
        where=CODEX_CONFIG,
        caveat="The agent cannot reach them in any project. A _ in a name may be a - in your file.",
    )


def _opencode_tools(extras: _Extras) -> Tip:
    items = extras.claim_each(_optional_tools(extras))
    return _tip(
        f"Switch off {plural(len(items), 'unused tool')}",
        items,
        client=OPENCODE,
        setting=_json({"permission": {item.name: "deny" for item in items}}),
        where=OPENCODE_CONFIG,
        caveat="Commands and skills that need one of them stop working.",
    )


def _optional_tools(extras: _Extras) -> list[Name]:
    optional = (name for name in extras.unused("tool") if name.name.lower() not in _ESSENTIAL_TOOLS)
    return [name for name in optional if _server_of(name) != RECALL_SERVER]


def _server_of(name: Name) -> str | None:
    """The MCP server that an extra belongs to, spelled as in its tools' names."""
    if name.kind == "mcp_server":
        return _as_in_tool_names(name.name)
    tool = _MCP_TOOL.fullmatch(name.name)
    if tool and name.kind in ("tool", "skill"):  # A server's prompts are typed as commands.
        return tool["server"]
    return None


def _as_in_tool_names(server: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", server)


def _tip(
    action: str,
    items: Sequence[Item],
    *,
    setting: str,
    caveat: str,
    client: str = CLAUDE_CODE,
    where: str | None = CLAUDE_SETTINGS,
    basis: str = _BASIS,
) -> Tip:
    return Tip(
        action=action,
        client=client,
        setting=setting,
        where=where,
        saved_usd=sum(item.usd for item in items),
        caveat=caveat,
        basis=basis,
        items=tuple(items),
    )


def _dearest_first(items: Iterable[Item]) -> list[Item]:
    return sorted(items, key=lambda item: -item.usd)


def _denying(rules: Iterable[str]) -> str:
    return _json({"permissions": {"deny": list(rules)}})


def _json(setting: Mapping[str, Any]) -> str:
    return json.dumps(setting, ensure_ascii=False)
