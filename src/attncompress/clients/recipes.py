"""What each client needs to use a running `serve`, as commands to copy. A token is in variables only."""

import json
import shlex
from typing import Any

from attncompress.clients import codex
from attncompress.clients.claude_features import HINT_HEADERS, is_anthropic, restoring_variables
from attncompress.clients.claude_release import Release
from attncompress.clients.launch import MCP_COMMAND, MCP_START_SECONDS
from attncompress.clients.run_settings import absolute_store
from attncompress.proxy.config import TOKEN_HEADER, ProxyConfig
from attncompress.proxy.upstream import upstream_of
from attncompress.recall import tool
from attncompress.settings import Settings, variable_of
from attncompress.store import REDIS_SCHEMES

URL_VARIABLE = "ATTNCOMPRESS_URL"
_CLAUDE_HEADING = (
    "Claude Code (an ANTHROPIC_BASE_URL in its settings.json outranks this one; "
    "behind any proxy it ignores an organisation's server-managed settings)"
)


def recipes(url: str, config: ProxyConfig, settings: Settings) -> dict[str, str]:
    """A POSIX shell's command line for each client, under its heading."""
    token = config.view_token or "TOKEN"
    base = f"{url}/t/{token}" if config.needs_token else url
    # A file is read directly, which still works after a restart with another view token.
    if config.tokens or settings.store.startswith(REDIS_SCHEMES):
        shared, mcp = {URL_VARIABLE: f"{url}/t/{token}"}, list(MCP_COMMAND)
    else:
        shared, mcp = {}, [*MCP_COMMAND, "--store", absolute_store(settings.store)]
    if config.tokens:
        mcp = ["attncompress", "mcp"]  # The client may be on another machine.
    # A launcher from `enable` would put a second proxy in front of this one.
    shared[variable_of("enabled")] = "false"
    server = {"command": mcp[0], "args": mcp[1:]} if settings.recall == "tool" else None
    return {
        _CLAUDE_HEADING: _claude(base, upstream_of(config, "anthropic"), server, shared),
        f"Codex (for a ChatGPT login, serve with --openai-upstream {codex.CHATGPT_ORIGIN}{codex.CHATGPT_PATH})": _codex(
            url, token if config.needs_token else None, server, shared
        ),
        "OpenCode": _opencode(base, mcp if server else None, shared),
    }


def _claude(base: str, upstream: str, server: dict[str, Any] | None, shared: dict[str, str]) -> str:
    env, words = {"ANTHROPIC_BASE_URL": base, **shared}, ["claude"]
    if server:
        env["MCP_CONNECT_TIMEOUT_MS"] = str(MCP_START_SECONDS * 1000)
        servers = {"mcpServers": {tool.SERVER: {**server, "alwaysLoad": True}}}
        # Without `=`, either flag would swallow a prompt.
        words += [f"--mcp-config={json.dumps(servers)}", f"--allowedTools=mcp__{tool.SERVER}__{tool.NAME}"]
    wanted = dict(HINT_HEADERS)
    if is_anthropic(upstream):
        # The client may be on another machine, so it cannot be asked for its release.
        wanted |= restoring_variables(Release())
    assignments = [_unless_set(name, value) for name, value in wanted.items()]
    return " ".join([*assignments, _line(env, words)])


def _codex(url: str, token: str | None, server: dict[str, Any] | None, shared: dict[str, str]) -> str:
    env, ours = dict(shared), dict[str, Any](model_provider="openai", openai_base_url=f"{url}/v1")
    if token:
        env[codex.TOKEN_VARIABLE] = token
        provider = {"name": "OpenAI", "base_url": f"{url}/v1", "requires_openai_auth": True}
        provider[f"env_http_headers.{TOKEN_HEADER}"] = codex.TOKEN_VARIABLE
        ours = {"model_provider": tool.SERVER, **_under(f"model_providers.{tool.SERVER}", provider)}
    if server:
        ours |= _under(f"mcp_servers.{tool.SERVER}", {**codex.RECALL_SERVER, **server, "env_vars": [URL_VARIABLE]})
    return _line(env, ["codex", *codex.flags(ours)])


def _opencode(base: str, mcp: list[str] | None, shared: dict[str, str]) -> str:
    content: dict[str, Any] = {
        "provider": {name: {"options": {"baseURL": f"{base}/v1"}} for name in ("anthropic", "openai")}
    }
    if mcp:
        content["mcp"] = {tool.SERVER: {"type": "local", "command": mcp, "timeout": MCP_START_SECONDS * 1000}}
    return _line({"OPENCODE_CONFIG_CONTENT": json.dumps(content), **shared}, ["opencode"])


def _under(table: str, settings: dict[str, Any]) -> dict[str, Any]:
    return {f"{table}.{name}": value for name, value in settings.items()}


def _unless_set(name: str, value: str) -> str:
    """A shell assignment that keeps the value which the user has exported, if any."""
    return f'{name}="${{{name}:-{value}}}"'


def _line(env: dict[str, str], words: list[str]) -> str:
    return " ".join([*(f"{name}={shlex.quote(value)}" for name, value in env.items()), shlex.join(words)])
