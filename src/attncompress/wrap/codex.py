"""Codex: `-c` overrides for the base URL of the user's own provider, and for recall over MCP."""

import json
import subprocess
import tomllib
from pathlib import Path
from typing import Any

from attncompress.recall import tool
from attncompress.render import Recall
from attncompress.wrap.launch import (
    MCP_COMMAND,
    STORE_VARIABLE,
    CannotWrap,
    Launch,
    Services,
    merged,
    nested,
    read_config,
    table,
)

API_URL = "https://api.openai.com/v1"
CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
SYSTEM_CONFIG = Path("/etc/codex/config.toml")


def prepare(launch: Launch, services: Services) -> None:
    if launch.has("--oss", "--remote", "--cloud"):
        raise CannotWrap("--oss, --remote and --cloud choose a server that no setting redirects")
    # Overrides after a subcommand would replace those before it, so all of them move to the front.
    overrides = launch.take("-c", "--config")
    config = merged(*_files(launch), *map(_override, overrides))
    key, url = _base_url(launch, config, services)
    ours: dict[str, Any] = {}
    recall = Recall()
    if launch.recall:
        server = f"mcp_servers.{tool.SERVER}"
        ours[f"{server}.command"], *ours[f"{server}.args"] = MCP_COMMAND
        ours[f"{server}.env_vars"] = [STORE_VARIABLE]
        ours[f"{server}.startup_timeout_sec"] = 60
        # The default models list no MCP tool, and call them all from a script.
        recall = Recall("tool", f"tools.mcp__{tool.SERVER}__{tool.NAME}")
    ours[key] = services.relay(url, recall)
    # A JSON string, number or list is TOML too.
    overrides += [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in ours.items()]
    launch.args[:0] = [word for override in overrides for word in ("-c", override)]


def _files(launch: Launch) -> list[dict[str, Any]]:
    """A project's own file is not among them: Codex does not let it choose the provider."""
    home = Path(launch.env.get("CODEX_HOME") or Path.home() / ".codex")
    paths = [SYSTEM_CONFIG]
    if not launch.has("--ignore-user-config"):
        paths.append(home / "config.toml")
    if profile := launch.value("-p", "--profile"):
        paths.append(home / f"{profile}.config.toml")
    layers = [read_config(path, tomllib.loads) for path in paths]
    # Older releases keep profiles inside the main file.
    config = merged(*layers)
    return [*layers, table(config, "profiles", profile or str(config.get("profile")))]


def _override(text: str) -> dict[str, Any]:
    key, _, value = text.partition("=")
    try:
        return nested(key.strip(), tomllib.loads(f"value = {value}")["value"])
    except tomllib.TOMLDecodeError:
        return nested(key.strip(), value.strip().strip("\"'"))


def _base_url(launch: Launch, config: dict[str, Any], services: Services) -> tuple[str, str]:
    """The setting that holds it, and its value. The provider keeps its name, which `codex resume` goes by."""
    name = str(config.get("model_provider", "openai"))
    provider = table(config, "model_providers", name)
    if name == "openai":
        key, url = "openai_base_url", config.get("openai_base_url")
    elif provider and "aws" not in provider and "." not in name:
        key, url = f"model_providers.{name}.base_url", provider.get("base_url")
    else:
        raise CannotWrap(f"the provider {name} cannot be redirected")
    return key, str(url or (API_URL if services.upstream else _url_of_login(launch, config)))


def _url_of_login(launch: Launch, config: dict[str, Any]) -> str:
    if launch.env.get("CODEX_API_KEY") and launch.has("exec", "e"):
        return API_URL
    # The login may be in the system's keyring, so Codex itself is asked.
    try:
        status = subprocess.run(
            [launch.program, "login", "status"],
            env=launch.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=30,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CannotWrap(f"`codex login status` failed: {error}") from None
    if "Logged in using an API key" in status.stderr:
        return API_URL
    if "Logged in using ChatGPT" in status.stderr and "chatgpt_base_url" not in config:
        return CHATGPT_URL
    raise CannotWrap("its login does not show which server it uses; run `codex login`, or set openai_base_url")
