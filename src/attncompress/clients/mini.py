"""mini-swe-agent: `-c` overrides for the model's base URL, and recall by command."""

import json
from pathlib import Path
from typing import Any

import platformdirs

from attncompress.clients.launch import CannotWrap, Launch, Services, merged, nested, read_config, table
from attncompress.clients.python_clients import package_folder, parse_yaml, shell_recall, variables

# LiteLLM's variables for each provider, in its order, and its default.
PROVIDERS: dict[str, tuple[tuple[str, ...], str | None]] = {
    "openai": (("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1"),
    "anthropic": (("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"), "https://api.anthropic.com"),
    "openrouter": (("OPENROUTER_API_BASE",), "https://openrouter.ai/api/v1"),
    "deepseek": (("DEEPSEEK_API_BASE",), "https://api.deepseek.com/beta"),
    "hosted_vllm": (("HOSTED_VLLM_API_BASE",), None),
    "litellm_proxy": (("LITELLM_PROXY_API_BASE",), None),
}
_BARE_NAMES = {"claude-": "anthropic", "gpt-": "openai", "o3": "openai", "o4": "openai"}
_SIGNING_PROVIDERS = ("bedrock", "sagemaker")

# mini runs what matches without asking, so it must admit no second command.
EXPAND_ALONE = r"""attncompress expand \w+( --lines[ =][\d:-]+| --pattern[ =]('[^']*'|"[\w .:|-]*"|\w+))*\Z"""


def prepare(launch: Launch, services: Services) -> None:
    package = package_folder(launch, "minisweagent")
    home = launch.env.get("MSWEA_GLOBAL_CONFIG_DIR") or platformdirs.user_config_dir("mini-swe-agent")
    env = variables(launch, package_folder(launch, "litellm"), Path(home) / ".env")
    if not launch.values("-c", "--config"):
        # Any -c turns off the default file.
        launch.append("-c", env.get("MSWEA_MINI_CONFIG_PATH") or str(package / "config" / "mini.yaml"))
    config = merged(*(_read_spec(spec, package, env) for spec in launch.values("-c", "--config")))
    key, url = _base_url(launch, table(config, "model"), env, services)
    shell = launch.value("--environment-class") or table(config, "environment").get("environment_class") or "local"
    recall = shell_recall(launch, local=shell in ("local", "minisweagent.environments.local.LocalEnvironment"))
    ours = nested(f"model.model_kwargs.{key}", services.relay(url, recall))
    launch.append("-c", launch.write_privately("proxy.yaml", ours))
    if recall == "command":
        allowed = [*(table(config, "agent").get("whitelist_actions") or ()), EXPAND_ALONE]
        launch.append("-c", f"agent.whitelist_actions={json.dumps(allowed)}")


def _read_spec(spec: str, package: Path, env: dict[str, str]) -> dict[str, Any]:
    key, equals, value = spec.partition("=")
    if equals:
        try:
            return nested(key, json.loads(value))
        except ValueError:
            return nested(key, value)
    own = package / "config"
    for folder in (Path(), Path(env.get("MSWEA_CONFIG_DIR", ".")), own, own / "extra", own / "benchmarks"):
        if Path(spec).name and (path := folder / Path(spec).with_suffix(".yaml")).exists():
            return read_config(path, parse_yaml)
    raise CannotWrap(f"cannot find its config file {spec}")


def _base_url(launch: Launch, model: dict[str, Any], env: dict[str, str], services: Services) -> tuple[str, str]:
    """The keyword of LiteLLM that holds it, and its value."""
    kind = str(launch.value("--model-class") or model.get("model_class") or "litellm")
    if "litellm" not in kind.lower():
        raise CannotWrap(f"the model class {kind} takes no base URL; use the default class")
    name = str(launch.value("-m", "--model") or model.get("model_name") or env.get("MSWEA_MODEL_NAME") or "")
    if not name:
        raise CannotWrap("it has no model yet; pass -m, or run `mini-extra config setup`")
    keywords = table(model, "model_kwargs")
    provider = str(keywords.get("custom_llm_provider") or _provider_of(name))
    if provider.startswith(_SIGNING_PROVIDERS):
        raise CannotWrap(f"requests to {provider} are signed, so they cannot be changed")
    key = "base_url" if keywords.get("base_url") else "api_base"
    names, default = PROVIDERS.get(provider, ((), None))
    url = keywords.get(key) or next(filter(None, map(env.get, names)), default) or services.upstream
    if not url:
        raise CannotWrap(f"the server of {name} is not known; if it speaks a supported API, pass --upstream")
    return key, str(url)


def _provider_of(name: str) -> str:
    if "/" in name:
        return name.partition("/")[0]
    return next((provider for start, provider in _BARE_NAMES.items() if name.startswith(start)), "")
