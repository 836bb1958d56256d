"""Claude Code: settings for the base URL, the write guard and the status line, and recall over MCP."""

import json
import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attncompress.clients import claude_policy
from attncompress.clients.claude_clouds import (
    CHOOSING,
    adopt_aws_credentials,
    cloud_route,
    is_on,
    signs,
)
from attncompress.clients.claude_features import (
    API_URL,
    HAIKU_MODEL,
    HINT_HEADERS,
    is_anthropic,
    losses,
    restoring_variables,
)
from attncompress.clients.claude_release import installed_release
from attncompress.clients.launch import (
    MCP_COMMAND,
    MCP_START_SECONDS,
    OWN_COMMAND,
    CannotWrap,
    Launch,
    Services,
    merged,
    parse_config,
    read_config,
    table,
)
from attncompress.clients.network import adopt_network_proxy, exempting_loopback
from attncompress.clients.resume import repeated
from attncompress.clients.write_guard import GUARDED_TOOLS
from attncompress.recall import tool

BASE_URL = "ANTHROPIC_BASE_URL"
MCP_WAIT = "MCP_CONNECT_TIMEOUT_MS"
RECALL_TOOL = f"mcp__{tool.SERVER}__{tool.NAME}"
NO_MODEL_COMMANDS = {
    "-v", "auth", "doctor", "install", "logs", "mcp", "plugin", "plugins", "purge", "setup-token", "update", "upgrade",
}  # fmt: skip
STATUS_VARIABLE = "ATTNCOMPRESS_STATUS_URL"
# On Windows it runs in Git Bash, which needs forward slashes.
STATUS_COMMAND = shlex.join(word.replace(os.sep, "/") for word in (*OWN_COMMAND, "statusline"))
_SWITCH = "CLAUDE_CODE_USE_"
"""The start of every variable that chooses a provider, and of a few that do not."""
_SAFE_SWITCHES = ("BEDROCK", "VERTEX", "CCR_V2", "COWORK_PLUGINS", "NATIVE_FILE_SEARCH", "POWERSHELL_TOOL")
"""The switches that the proxy supports, or that choose no provider. Any other may be a route that is new to us."""
_OTHER_ROUTES = ("CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "ANTHROPIC_UNIX_SOCKET")
_NETWORK = (BASE_URL, "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", *CHOOSING)


def prepare(launch: Launch, services: Services) -> None:
    if launch.has("--bg", "--background", "--desktop", "--cloud"):
        raise CannotWrap("a background, desktop or cloud session would outlive the proxy")
    if launch.has("--remote-control", "--rc") or launch.args[:1] in (["remote-control"], ["rc"]):
        raise CannotWrap("Claude Code turns Remote Control off behind a proxy")
    own, files = _own_settings(launch), _settings_files(launch)
    managed = claude_policy.managed_settings()
    user_settings, state_file = user_files(launch.env)
    state = read_config(state_file, json.loads)
    env = launch.env | _variables_in_files(launch, files, state) | _variables(own) | _variables(managed)
    variable, url = _route(env, own, managed, *files.values())
    claude_policy.refuse_managed_route(managed, variable)
    claude_policy.refuse_gateway_login(user_settings.parent)
    if is_anthropic(url):
        claude_policy.refuse_server_rules(launch, user_settings.parent, state)
    adopt_network_proxy(env)
    if signs(env):
        adopt_aws_credentials(env)
    recall = launch.recall_by("tool")
    # Only --settings outranks the `env` in the user's settings files.
    ours: dict[str, Any] = {"env": {variable: services.relay(url, recall), **exempting_loopback(env)}}
    wanted = dict(HINT_HEADERS)
    settings = merged(*files.values(), own, managed)
    if is_anthropic(services.upstream or url):
        wanted |= _restore(launch, settings)
    ours["env"] |= {name: value for name, value in wanted.items() if not env.get(name)}
    if launch.status_line:
        ours["env"][STATUS_VARIABLE] = services.status_line()
        if "statusLine" not in settings:
            ours["statusLine"] = {"type": "command", "command": STATUS_COMMAND}
    # Claude Code passes the `env` of its settings on to the commands that it runs.
    launch.exported = {name: (env.get(name), value) for name, value in ours["env"].items()}
    if not launch.shadow:
        hook = _hook(services.write_guard())
        ours["hooks"] = {"PreToolUse": [*(table(own, "hooks").get("PreToolUse") or ()), hook]}
    flags = []
    if recall == "tool":
        allowed = table(own, "permissions").get("allow") or ()
        ours["permissions"] = {"allow": [*allowed, RECALL_TOOL]}
        # With --print it waits only 5 s for our server, and then starts without recall.
        launch.env.setdefault(MCP_WAIT, str(MCP_START_SECONDS * 1000))
        server = {"command": MCP_COMMAND[0], "args": MCP_COMMAND[1:], "alwaysLoad": True}
        flags = ["--mcp-config", json.dumps({"mcpServers": {tool.SERVER: server}})]
    # --mcp-config swallows every word up to the next flag, so --settings follows it.
    launch.args[:0] = [*flags, "--settings", launch.write_privately("settings.json", merged(own, ours))]


def has_own_status_line() -> bool:
    """Whether the user's own settings file sets a status line, which then stays."""
    try:
        return "statusLine" in read_config(user_files(os.environ)[0], json.loads)
    except CannotWrap:
        return False


def user_files(env: Mapping[str, str]) -> list[Path]:
    """The user's settings, and the state file."""
    custom = env.get("CLAUDE_CONFIG_DIR")
    return [Path(custom or Path.home() / ".claude") / "settings.json", Path(custom or Path.home()) / ".claude.json"]


def resume(launch: Launch, session: str | None) -> list[str]:
    if launch.has("--no-session-persistence"):
        return []
    kept = [word for flag in ("--settings", "--setting-sources", "--model") for word in repeated(launch, flag)]
    given = launch.value("-r", "--resume")
    if session := session or (given if given and not given.startswith("-") else None):
        return [*kept, "--resume", session]
    # It prints its own command even if the user only looked at an old session.
    return [*kept, "--resume"] if launch.has("-r", "--resume", "-c", "--continue") else []


def _route(env: dict[str, str], *settings: Mapping[str, Any]) -> tuple[str, str]:
    """The variable to set, and the base URL that it stands for now."""
    for name in env:
        is_other_provider = name.startswith(_SWITCH) and name.removeprefix(_SWITCH) not in _SAFE_SWITCHES
        if (is_other_provider or name in _OTHER_ROUTES) and is_on(env, name):
            raise CannotWrap(f"{name} is set, and may choose a route that cannot pass through the proxy")
    if signs(env) and any("awsCredentialExport" in one for one in settings):
        raise CannotWrap("awsCredentialExport gives its credentials to Claude Code alone, so we cannot sign")
    return cloud_route(env) or (BASE_URL, env.get(BASE_URL) or _default_url(env))


def _restore(launch: Launch, settings: dict[str, Any]) -> dict[str, str]:
    """The variables that put back what a base URL takes away. What none puts back goes in the launch's notes."""
    release = installed_release(launch)
    launch.notes += losses(launch, release)
    variables = restoring_variables(release)
    if own_haiku := table(settings, "modelOverrides").get(release.haiku):
        variables[HAIKU_MODEL] = str(own_haiku)
    return variables


def _hook(url: str) -> dict[str, Any]:
    return {"matcher": "|".join(GUARDED_TOOLS), "hooks": [{"type": "http", "url": url}]}


def _own_settings(launch: Launch) -> dict[str, Any]:
    """Claude Code reads only the last --settings, so the user's must become part of ours."""
    given = ["{}", *launch.take("--settings")][-1]
    if given.lstrip().startswith("{"):
        return parse_config(given, json.loads, "--settings")
    if not Path(given).exists():
        raise CannotWrap(f"the settings file {given} does not exist")
    return read_config(Path(given), json.loads)


def _settings_files(launch: Launch) -> dict[Path, dict[str, Any]]:
    """Those that this run reads, the weakest first."""
    here = Path.cwd()
    files = {
        "user": user_files(launch.env)[:1],
        "project": [here / ".claude" / "settings.json"],
        "local": [folder / ".claude" / "settings.local.json" for folder in (here, _repository_root())],
    }
    sources = "" if launch.has("--restricted") else launch.value("--setting-sources")
    read = (path for source, paths in files.items() if sources is None or source in sources for path in paths)
    return {path: read_config(path, json.loads) for path in read}


def _variables_in_files(launch: Launch, files: dict[Path, dict[str, Any]], state: dict[str, Any]) -> dict[str, str]:
    user = user_files(launch.env)[0]
    found = _variables(state)
    for path, settings in files.items():
        variables = _variables(settings)
        is_risky = path != user and any(name.upper().startswith(_NETWORK) for name in variables)
        # Claude Code applies these only once its user has trusted the folder. A cloned repository must not get the key.
        if is_risky and not (launch.has("-p", "--print") or _is_trusted(state, Path.cwd(), _repository_root())):
            raise CannotWrap(f"{path} names a server, and you have not trusted this folder yet")
        found |= variables
    return found


def _variables(settings: dict[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in table(settings, "env").items()}


def _is_trusted(state: dict[str, Any], *folders: Path) -> bool:
    return any(table(state, "projects", folder.as_posix()).get("hasTrustDialogAccepted") for folder in folders)


def _repository_root() -> Path:
    """The main checkout, from a worktree too. Outside a repository, the current folder."""
    command = ["git", "rev-parse", "--path-format=absolute", "--git-common-dir", "--show-toplevel"]
    try:
        common, top = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    except (OSError, subprocess.CalledProcessError, ValueError):
        return Path.cwd()
    return Path(os.fsdecode(common.removesuffix(b"/.git") if common.endswith(b"/.git") else top))


def _default_url(env: dict[str, str]) -> str:
    """Anthropic's, for an API key and a subscription alike, unless a profile of Anthropic's SDKs may name another."""
    default = Path(env["APPDATA"], "Anthropic") if "APPDATA" in env else Path.home() / ".config" / "anthropic"
    for profile in Path(env.get("ANTHROPIC_CONFIG_DIR") or default).glob("configs/*.json"):
        if str(read_config(profile, json.loads).get("base_url") or API_URL).rstrip("/") != API_URL:
            raise CannotWrap(f"the profile {profile} names its own server; set {BASE_URL} to the one that you use")
    return API_URL
