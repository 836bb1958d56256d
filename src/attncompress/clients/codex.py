"""Codex: `-c` overrides for the base URL of the user's own provider, and for recall over MCP."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attncompress.clients.address import direct
from attncompress.clients.client_server import client_server
from attncompress.clients.launch import (
    MCP_COMMAND,
    MCP_START_SECONDS,
    STORE_VARIABLE,
    CannotWrap,
    Launch,
    Services,
    merged,
    nested,
    read_config,
    read_variables,
    table,
)
from attncompress.clients.network import adopt_network_proxy
from attncompress.clients.resume import repeated
from attncompress.proxy.config import TOKEN_HEADER
from attncompress.recall import tool

API_URL = "https://api.openai.com/v1"
CHATGPT_ORIGIN, CHATGPT_PATH = "https://chatgpt.com", "/backend-api/codex"
SYSTEM_CONFIG = Path("/etc/codex/config.toml")
TOKEN_VARIABLE, PROJECT_VARIABLE = "ATTNCOMPRESS_TOKEN", "OPENAI_PROJECT"
NO_MODEL_COMMANDS = {
    "-V", "archive", "completion", "delete", "doctor", "features", "help", "login", "logout", "mcp", "plugin",
    "sandbox", "unarchive", "update",
}  # fmt: skip
RECALL_SERVER = {
    "command": MCP_COMMAND[0],
    "args": MCP_COMMAND[1:],
    "env_vars": [STORE_VARIABLE],
    "startup_timeout_sec": MCP_START_SECONDS,
    # Codex would otherwise start without waiting for the server, and then hide its tool behind a search.
    "required": True,
    "omit_tools_from": ["deferred"],
}


def prepare(launch: Launch, services: Services) -> None:
    if launch.has("--oss", "--remote", "--cloud"):
        raise CannotWrap("--oss, --remote and --cloud choose a server that no setting redirects")
    if launch.args[:1] == ["remote-control"] or launch.args[:2] == ["app-server", "daemon"]:
        raise CannotWrap("that command would outlive the proxy")
    # The last override of a key wins, so the user's move in front of ours.
    overrides = launch.take("-c", "--config")
    home = user_files(launch.env)[0].parent
    config = merged(*_files(launch, home), *map(_override, overrides))
    adopt_network_proxy(variables := read_variables(home / ".env"))
    key, url = _base_url(launch, config, services.upstream)
    if _loses_model_list(config, services.upstream or url):
        launch.notes.append("behind a proxy, Codex with an API key knows only its built-in models; keep it up to date")
    recall = launch.recall_by("tool")
    ours = {f"mcp_servers.{tool.SERVER}.{name}": value for name, value in RECALL_SERVER.items() if recall == "tool"}
    address, token = services.relay_apart(url, recall)
    if key != "openai_base_url":
        launch.env[TOKEN_VARIABLE] = token
        ours[f"{key.removesuffix('.base_url')}.env_http_headers.{TOKEN_HEADER}"] = TOKEN_VARIABLE
    elif PROJECT_VARIABLE in variables:
        raise CannotWrap(f"{home / '.env'} sets {PROJECT_VARIABLE}, which must carry a token; export it instead")
    else:
        # See `access.PROJECT_HEADER`. The agent's commands get the user's own value.
        project = launch.env.get(PROJECT_VARIABLE, "")
        launch.env[PROJECT_VARIABLE] = f"{token} {project}".strip()
        if PROJECT_VARIABLE not in table(config, "shell_environment_policy", "set"):
            ours[f"shell_environment_policy.set.{PROJECT_VARIABLE}"] = project
    launch.args[:0] = [*(word for override in overrides for word in ("-c", override)), *flags(ours | {key: address})]


def user_files(env: Mapping[str, str]) -> list[Path]:
    return [Path(env.get("CODEX_HOME") or Path.home() / ".codex") / "config.toml"]


def working_folder(launch: Launch) -> Path:
    return Path(launch.value("-C", "--cd") or ".")


def flags(settings: dict[str, Any]) -> list[str]:
    # A JSON string, number or list is TOML too.
    return [
        word for key, value in settings.items() for word in ("-c", f"{key}={json.dumps(value, ensure_ascii=False)}")
    ]


def resume(launch: Launch, session: str | None) -> list[str]:
    if launch.has("--ephemeral") or not (session or launch.has("resume")):
        return []
    kept = [*repeated(launch, "--profile", "-p"), *repeated(launch, "--model", "-m")]
    return [*kept, "resume", *filter(None, [session])]


def _files(launch: Launch, home: Path) -> list[dict[str, Any]]:
    """A project's own file is not among them: Codex does not let it choose the provider."""
    paths = [SYSTEM_CONFIG]
    if not launch.has("--ignore-user-config"):
        paths.append(home / "config.toml")
    if profile := launch.value("-p", "--profile"):
        paths.append(home / f"{profile}.config.toml")
    layers = [read_config(path, tomllib.loads) for path in paths]
    # Older releases keep profiles inside the main file.
    config = merged(*layers)
    return [*layers, table(config, "profiles", profile or str(config.get("profile")))]


def _loses_model_list(config: dict[str, Any], url: str) -> bool:
    """Whether Codex would fetch the current models and their defaults, which with a key it does only when direct.

    Setting `model_catalog_url` is no cure: our token would go there too, and a failed fetch would stop Codex.
    """
    is_built_in = config.get("model_provider", "openai") == "openai"
    has_own_choice = "openai_base_url" in config or "model_catalog_json" in config
    return is_built_in and url == API_URL and not has_own_choice


def _override(text: str) -> dict[str, Any]:
    key, _, value = text.partition("=")
    try:
        return nested(key.strip(), tomllib.loads(f"value = {value}")["value"])
    except tomllib.TOMLDecodeError:
        return nested(key.strip(), value.strip().strip("\"'"))


def _base_url(launch: Launch, config: dict[str, Any], upstream: str | None = None) -> tuple[str, str]:
    """The setting that holds it, and its value. The provider keeps its name, which `codex resume` goes by."""
    name = str(config.get("model_provider", "openai"))
    provider = table(config, "model_providers", name)
    if name == "openai":
        key, url = "openai_base_url", config.get("openai_base_url")
    elif provider and "aws" not in provider and "." not in name:
        key, url = f"model_providers.{name}.base_url", provider.get("base_url")
    else:
        raise CannotWrap(f"the provider {name} cannot be redirected")
    # The old background service chose by the login of that day.
    was_default = url != API_URL and direct(str(url)) == API_URL and name == "openai"
    if url and not was_default and direct(str(url)) != CHATGPT_ORIGIN + CHATGPT_PATH:
        return key, str(url)
    has_key = launch.env.get("CODEX_API_KEY") and launch.has("exec", "e")
    return key, API_URL if upstream or has_key else _url_of_login(read_login(launch))


def read_login(launch: Launch) -> dict[str, Any]:
    """It may be in the system's keyring, and only OpenAI knows where a workspace is served, so Codex is asked."""
    from importlib.metadata import version  # Other clients should not wait for it.

    client = {"name": "attncompress", "version": version("attncompress")}
    with client_server(launch, "app-server") as (questions, answers):
        for method, params in (("initialize", {"clientInfo": client}), ("account/read", {})):
            print(json.dumps({"id": method, "method": method, "params": params}), file=questions, flush=True)
            result = next(line for line in map(json.loads, answers) if line.get("id") == method)["result"]
    return table(result)


def _url_of_login(login: dict[str, Any]) -> str:
    kind, routing = table(login, "account").get("type"), table(login, "workspaceRouting")
    if kind == "apiKey":
        return API_URL
    if kind != "chatgpt":
        raise CannotWrap("its login decides which server it uses; run `codex login` first")
    # Codex adds the header that keeps data in a region only when it calls ChatGPT directly.
    if routing.get("accountRoutingOverride", "NO_CONSTRAINT") != "NO_CONSTRAINT":
        raise CannotWrap("your ChatGPT workspace has a data residency rule, which Codex drops behind a proxy")
    return str(routing.get("backendOrigin") or CHATGPT_ORIGIN) + CHATGPT_PATH
