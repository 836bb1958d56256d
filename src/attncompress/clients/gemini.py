"""Gemini CLI: a variable each for the Gemini API and Vertex, and recall through its shell tool.

It takes an MCP server only from the user's files or from files that root owns, so one run cannot add ours.
"""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attncompress.clients.launch import CannotWrap, Launch, Services, merged, read_config, read_variables, table
from attncompress.clients.resume import repeated
from attncompress.proxy import clouds
from attncompress.recall import tool

API_URL = "GOOGLE_GEMINI_BASE_URL"
VERTEX_URL = "GOOGLE_VERTEX_BASE_URL"
SERVERS = (API_URL, VERTEX_URL)
"""The variables that we redirect. Code Assist's is not among them, so a login made mid-session goes direct too."""
NO_MODEL_COMMANDS = {
    "-v", "-l", "--list-extensions", "--list-sessions", "--delete-session", "extension", "extensions", "gemma", "hooks",
    "mcp", "skills",
}  # fmt: skip
_OTHER_LOGINS = ("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI")
_CODE_ASSIST_LOGINS = ("oauth-personal", "compute-default-credentials", "cloud-shell")
_CODE_ASSIST_SWITCHES = ("GOOGLE_GENAI_USE_GCA", "GEMINI_CLI_USE_COMPUTE_ADC", "CLOUD_SHELL")
_AUTH_OVERRIDE = "GEMINI_CLI_AUTH_OVERRIDE"
# Any rule of the user's outranks it.
_POLICY = f"""[[rule]]
toolName = "run_shell_command"
commandPrefix = "{" ".join(tool.COMMAND)}"
decision = "allow"
priority = 0
"""
_SYSTEM_FOLDERS = {"darwin": "/Library/Application Support/GeminiCli", "win32": "C:/ProgramData/gemini-cli"}


def prepare(launch: Launch, services: Services) -> None:
    home = Path(launch.env.get("GEMINI_CLI_HOME") or Path.home())
    settings = _settings(launch, home)
    env = _variables_in_file(launch, home, settings) | launch.env
    _refuse_sandbox(launch, env, settings)
    _refuse_google_login(env, settings)
    if _logs_in_by_key(env) and not _chosen_login(env, settings):
        # With no login chosen, it would take our base URL for a login of its own, and then refuse that.
        launch.env[_AUTH_OVERRIDE] = "gemini-api-key"
        if launch.has("-p", "--prompt"):
            launch.notes.append("no login is saved, so wrap chose the API key; Gemini CLI then sends a longer prompt")
    recall = launch.recall_by("command")
    launch.env |= {name: services.relay(url, recall) for name, url in upstreams(env).items()}
    if recall == "command":
        launch.put_command_on_path()
        _allow_recall(launch, home, settings)


def user_files(env: Mapping[str, str]) -> list[Path]:
    folder = Path(env.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini"
    return [folder / "settings.json", folder / ".env"]


def resume(launch: Launch, session: str | None) -> list[str]:
    return [*repeated(launch, "--model", "-m"), "--resume", launch.value("-r", "--resume") or "latest"]


def upstreams(env: Mapping[str, str]) -> dict[str, str]:
    """Where requests go now, by the variable that redirects them: for an API key, and for Vertex."""
    location = env.get("GOOGLE_CLOUD_LOCATION") or "global"
    # Vertex's API keys are for no region.
    vertex = clouds.vertex("global" if env.get("GOOGLE_API_KEY") and location not in ("us", "eu") else location)
    defaults = {API_URL: clouds.GEMINI, VERTEX_URL: vertex}
    return {name: url for name, default in defaults.items() if (url := env.get(name) or default)}


def _refuse_sandbox(launch: Launch, env: Mapping[str, str], settings: dict[str, Any]) -> None:
    sandbox = env.get("GEMINI_SANDBOX") or launch.has("-s", "--sandbox") or table(settings, "tools").get("sandbox")
    if sandbox and sandbox not in ("0", "false") and table(settings, "tools", "sandbox").get("enabled", True):
        raise CannotWrap("its sandbox may not reach the proxy or the store")


def _refuse_google_login(env: Mapping[str, str], settings: dict[str, Any]) -> None:
    if login := _chosen_login(env, settings):
        uses_code_assist = login in _CODE_ASSIST_LOGINS
    else:
        uses_code_assist = any(env.get(name) == "true" for name in _CODE_ASSIST_SWITCHES)
    if uses_code_assist:
        raise CannotWrap(
            "Google's terms forbid passing a Google login through other software; use an API key or Vertex"
        )


def _chosen_login(env: Mapping[str, str], settings: dict[str, Any]) -> str | None:
    """The kind of login that the user has named. Without one, Gemini CLI goes by its variables, or asks."""
    return env.get(_AUTH_OVERRIDE) or table(settings, "security", "auth").get("selectedType")


def _logs_in_by_key(env: Mapping[str, str]) -> bool:
    return bool(env.get("GEMINI_API_KEY") and not env.get(API_URL) and "true" not in map(env.get, _OTHER_LOGINS))


def _allow_recall(launch: Launch, home: Path, settings: dict[str, Any]) -> None:
    """The flag takes the place of the user's own policies, so they are named again."""
    own = _settings(launch, home, of_folder=False).get("policyPaths")
    if launch.has("--policy"):
        kept: list[str | Path] = []
    elif own == settings.get("policyPaths"):
        kept = own or [home / ".gemini" / "policies"]
    else:
        return  # Whether the folder's list counts depends on trust. The user is asked at the first recall.
    (policy := launch.folder / "recall.toml").write_text(_POLICY)
    launch.append(*(f"--policy={path}" for path in (*kept, policy)))


def _settings(launch: Launch, home: Path, of_folder: bool = True) -> dict[str, Any]:
    import json5  # Other clients should not wait for it.

    usual = Path(_SYSTEM_FOLDERS.get(sys.platform, "/etc/gemini-cli"), "settings.json")
    system = Path(launch.env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or usual)
    defaults = Path(launch.env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.with_name("system-defaults.json"))
    own = [folder / ".gemini" / "settings.json" for folder in ([home, Path.cwd()] if of_folder else [home])]
    return merged(*(read_config(path, json5.loads) for path in (defaults, *own, system)))


def _variables_in_file(launch: Launch, home: Path, settings: dict[str, Any]) -> dict[str, str]:
    """It reads only the nearest .env file."""
    only_own = launch.has("--ignore-env") or table(settings, "advanced").get("ignoreLocalEnv")
    for folder in (Path.cwd(), *Path.cwd().parents, home):
        for path in (folder / ".gemini" / ".env", folder / ".env")[: 1 if only_own and folder != home else 2]:
            if path.is_file():
                variables = read_variables(path)
                # It obeys such a file only in a trusted folder. A cloned repository must not get the key.
                if folder != home and any(name in variables and name not in launch.env for name in SERVERS):
                    raise CannotWrap(f"{path} names a server; export that variable if you want it used")
                return variables
    return {}
