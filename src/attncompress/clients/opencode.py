"""OpenCode: OPENCODE_CONFIG_CONTENT for each connected provider's base URL, and recall over MCP."""

import json
import re
import secrets
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from attncompress.clients.client_server import client_server
from attncompress.clients.launch import (
    MCP_COMMAND,
    MCP_START_SECONDS,
    CannotWrap,
    Launch,
    Services,
    merged,
    parse_config,
    table,
)
from attncompress.clients.resume import repeated
from attncompress.recall import tool

CONTENT = "OPENCODE_CONFIG_CONTENT"

# The SDK packages that speak a supported API, each with the variable and the default that it falls back on.
PACKAGES = {
    "@ai-sdk/anthropic": ("ANTHROPIC_BASE_URL", "https://api.anthropic.com/v1"),
    "@ai-sdk/openai": ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "@ai-sdk/openai-compatible": ("", ""),
    "@ai-sdk/github-copilot": ("", ""),
    "@openrouter/ai-sdk-provider": ("", ""),
}
_LISTENING = re.compile(r"listening on (http://127\.0\.0\.1:\d+)")
_SWITCHES = {"-c", "--continue", "--fork", "--auto", "--mini", "--pure", "--print-logs", "--mdns", "--no-replay"}
NO_MODEL_COMMANDS = {
    "-v", "auth", "completion", "db", "debug", "export", "import", "mcp", "models", "plug", "plugin", "providers",
    "session", "stats", "uninstall", "upgrade",
}  # fmt: skip
_OTHER_COMMANDS = {*NO_MODEL_COMMANDS, "acp", "agent", "attach", "github", "pr", "serve", "web"}


def prepare(launch: Launch, services: Services) -> None:
    import json5  # Other clients should not wait for it.

    own = parse_config(launch.env.get(CONTENT, ""), json5.loads, CONTENT)
    ours: dict[str, Any] = {"provider": _providers(launch, services)}
    if launch.recall_by("tool") == "tool":
        ours["mcp"] = {tool.SERVER: {"type": "local", "command": MCP_COMMAND, "timeout": MCP_START_SECONDS * 1000}}
        everything = {"*": own["permission"]} if isinstance(own.get("permission"), str) else {}
        ours["permission"] = {**everything, f"{tool.SERVER}_{tool.NAME}": "allow"}
    launch.env[CONTENT] = json.dumps(merged(own, ours), ensure_ascii=False)


def user_files(env: Mapping[str, str]) -> list[Path]:
    """The user's settings files. Each outranks the next."""
    folder = Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"
    return [folder / "opencode.jsonc", folder / "opencode.json"]


def working_folder(launch: Launch) -> Path:
    try:
        return _project(launch)
    except CannotWrap:
        return Path()


def resume(launch: Launch, session: str | None) -> list[str]:
    session = session or launch.value("-s", "--session")
    if not (session or launch.has("-c", "--continue")):
        return []
    folder = [str(project)] if (project := _project(launch)) != Path() else []
    return [*folder, *repeated(launch, "--model", "-m"), *(["--session", session] if session else ["--continue"])]


def connected_providers(launch: Launch) -> list[dict[str, Any]]:
    """Its catalogue, files, logins and plugins all set base URLs, so OpenCode's own server is asked for the outcome."""
    import httpx  # Other clients should not wait for it.

    args = ["serve", "--hostname=127.0.0.1", "--port=0", "--mdns=false", *(["--pure"] if launch.has("--pure") else [])]
    user, password = "attncompress", secrets.token_urlsafe()
    login = {"OPENCODE_SERVER_USERNAME": user, "OPENCODE_SERVER_PASSWORD": password}
    with client_server(launch, *args, cwd=_project(launch), **login) as (_, output):
        origin = next(found[1] for line in output if (found := _LISTENING.search(line)))
        try:
            reply = httpx.get(f"{origin}/config/providers", auth=(user, password), timeout=None, trust_env=False)
        except httpx.HTTPError as error:
            raise ConnectionError from error
        return list(reply.json()["providers"])


def _providers(launch: Launch, services: Services) -> dict[str, Any]:
    overrides = {provider["id"]: _redirect(provider, launch, services) for provider in connected_providers(launch)}
    if not any(overrides.values()):
        raise CannotWrap("none of its connected providers speaks a supported API")
    return {name: override for name, override in overrides.items() if override}


def _project(launch: Launch) -> Path:
    """The folder whose configuration applies. A server would have many, each with its own providers."""
    operands = (
        word
        for before, word in pairwise(["", *launch.flags])
        if not word.startswith("-") and (not before.startswith("-") or before in _SWITCHES or "=" in before)
    )
    first = next(operands, ".")
    if first in _OTHER_COMMANDS or launch.has("--attach"):
        raise CannotWrap("only its terminal interface and `run` can be wrapped")
    folder = Path(launch.value("--dir") or "." if first == "run" else first)
    if not folder.is_dir():
        raise CannotWrap(f"{folder} is not a folder")
    return folder


def _redirect(provider: dict[str, Any], launch: Launch, services: Services) -> dict[str, Any]:
    relay = partial(services.relay, recall=launch.recall_by("tool"))
    urls = {name: _base_url(provider, model, launch) for name, model in table(provider, "models").items()}
    if len(set(urls.values())) == 1 and all(urls.values()):
        return {"options": {"baseURL": relay(next(iter(urls.values())))}}
    if table(provider, "options").get("baseURL"):
        return {}
    # A gateway such as OpenCode Zen has an address for each family of models.
    models = {name: {"provider": {"api": relay(url)}} for name, url in urls.items() if url}
    return {"models": models} if models else {}


def _base_url(provider: dict[str, Any], model: dict[str, Any], launch: Launch) -> str:
    """Empty for a model that we leave alone."""
    api = table(model, "api")
    if api.get("npm") not in PACKAGES:
        return ""
    variable, default = PACKAGES[api["npm"]]
    url = str(table(provider, "options").get("baseURL") or api.get("url") or launch.env.get(variable) or default)
    return "" if "${" in url else url
