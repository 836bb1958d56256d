"""Trae-Agent: its provider's base URL variable, and recall by command."""

import json
from pathlib import Path
from typing import Any

from attncompress.clients.launch import CannotWrap, Launch, Services, read_config, table
from attncompress.clients.python_clients import package_folder, parse_yaml, shell_recall, variables

# Its Google and Ollama clients speak other APIs.
DEFAULT_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "azure": None,
    "doubao": None,
}
_CONTAINER_FLAGS = ("--docker-image", "--docker-container-id", "--dockerfile-path", "--docker-image-file")


def prepare(launch: Launch, services: Services) -> None:
    if launch.args[:1] not in (["run"], ["interactive"]):
        raise CannotWrap("only `run` and `interactive` call a model")
    env = variables(launch, package_folder(launch, "trae_agent"))
    kind, configured = _provider(launch, env)
    if kind not in DEFAULT_URLS:
        raise CannotWrap(f"its provider {kind} does not speak a supported API")
    url = launch.value("--model-base-url") or env.get(f"{kind.upper()}_BASE_URL") or configured or DEFAULT_URLS[kind]
    if not (url := url or services.upstream):
        raise CannotWrap(f"its provider {kind} has no base_url")
    recall = shell_recall(launch, local=not launch.has(*_CONTAINER_FLAGS))
    launch.take("--model-base-url")
    launch.env[f"{kind.upper()}_BASE_URL"] = services.relay(str(url), recall)


def _provider(launch: Launch, env: dict[str, str]) -> tuple[str, Any]:
    """The kind of the agent's provider, and the base URL that the config file gives it."""
    path = Path(launch.value("--config-file") or env.get("TRAE_CONFIG_FILE") or "trae_config.yaml")
    if path.suffix in (".yaml", ".yml") and not path.exists():
        path = path.with_suffix(".json")
    # -pp is another flag, not -p with the value p.
    chosen = next((name for name in reversed(launch.values("-p", "--provider")) if name != "p"), None)
    if path.suffix == ".json":
        config = read_config(path, json.loads)
        name = str(config.get("default_provider", "anthropic"))
        # Of the old format, Trae-Agent loads the default provider only.
        return (chosen, None) if chosen and chosen != name else (name, _entry(config, name).get("base_url"))
    config = read_config(path, parse_yaml)
    model = table(config, "models", str(table(config, "agents", "trae_agent").get("model")))
    name = chosen or str(model.get("model_provider"))
    kind = str(_entry(config, name).get("provider", name))
    # An SDK with no base URL reads our variable, and would send its key to the agent's server.
    second = str(table(config, "models", str(table(config, "lakeview").get("model"))).get("model_provider"))
    if second != name and _entry(config, second).get("provider") == kind and not _entry(config, second).get("base_url"):
        raise CannotWrap(f"Lakeview's provider {second} needs a base_url of its own")
    return kind, _entry(config, name).get("base_url")


def _entry(config: dict[str, Any], name: str) -> dict[str, Any]:
    return table(config, "model_providers", name)
