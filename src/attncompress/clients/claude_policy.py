"""An organisation's rules for Claude Code. Where a proxy would lift them or clash with them, the client runs alone.

Behind a base URL, Claude Code neither fetches the rules that Anthropic's servers hold nor obeys its saved copy.
"""

import json
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from attncompress.clients.launch import CannotWrap, Launch, merged, read_config, table

_MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
MANAGED_FOLDER = Path(_MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"))
FRESH_SECONDS = 3600
"""How long "no settings" is believed. Claude Code itself asks the server once an hour."""
PATIENCE_SECONDS = 15

_SERVER_SETTINGS = "remote-settings.json"
_SERVER_LIMITS = "policy-limits.json"
_PLANS_WITH_RULES = ("team", "enterprise")
_NEEDING_ITS_OWN_SERVER = ("allowedProviders", "forceLoginGatewayUrl", "forceRemoteSettingsRefresh")
_OFF_BEHIND_ANY_PROXY = ("allow_remote_control",)


def managed_settings() -> dict[str, Any]:
    """The settings that an administrator has put in this machine's files. They outrank all others."""
    paths = [MANAGED_FOLDER / "managed-settings.json", *sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json"))]
    return merged(*(read_config(path, json.loads) for path in paths))


def refuse_managed_route(managed: Mapping[str, Any], variable: str) -> None:
    """Raise CannotWrap if the managed settings decide on the server. `variable` is the one that redirects it."""
    if variable in table(managed, "env"):
        raise CannotWrap(f"your organisation's managed settings set {variable}, and outrank ours")
    for name in _NEEDING_ITS_OWN_SERVER:
        if managed.get(name):
            raise CannotWrap(f"your organisation's managed settings have {name}, which leaves no room for a proxy")


def refuse_gateway_login(folder: Path) -> None:
    """Raise CannotWrap if the login in this configuration folder names its own server."""
    if _credentials(folder).get("enterpriseGateway"):
        raise CannotWrap("it is signed in to your organisation's gateway, which no base URL redirects")


def refuse_server_rules(launch: Launch, folder: Path, state: Mapping[str, Any]) -> None:
    """Raise CannotWrap if Anthropic's servers hold, or may hold, an organisation's rules for this user.

    `folder` is Claude Code's configuration folder, and `state` is the content of its .claude.json.
    """
    _refuse_saved_rules(folder)
    if not _has_plan_with_rules(folder, state):
        return
    saved = folder / _SERVER_SETTINGS
    if not _is_fresh(saved):
        _have_rules_fetched(launch)
        _refuse_saved_rules(folder)
    # Settings that need the user's consent, such as hooks, are fetched but not saved.
    if not _is_fresh(saved):
        raise CannotWrap("your organisation may have server-managed settings, which Claude Code ignores behind a proxy")


def _refuse_saved_rules(folder: Path) -> None:
    settings = read_config(folder / _SERVER_SETTINGS, json.loads)
    if any(not name.startswith("$") for name in settings):
        raise CannotWrap("your organisation has server-managed settings, which Claude Code ignores behind a proxy")
    limits = read_config(folder / _SERVER_LIMITS, json.loads)
    if limits.get("compliance_taints"):
        raise CannotWrap("your organisation has compliance rules, which Claude Code does not fetch behind a proxy")
    for name in table(limits, "restrictions"):
        if name not in _OFF_BEHIND_ANY_PROXY and not table(limits, "restrictions", name).get("allowed"):
            raise CannotWrap(f"your organisation denies {name}, a rule that Claude Code does not fetch behind a proxy")


def _has_plan_with_rules(folder: Path, state: Mapping[str, Any]) -> bool:
    # On macOS the credentials are in the keychain, and only the state file tells.
    by_state = str(table(state, "oauthAccount").get("organizationType")).removeprefix("claude_")
    by_credentials = table(_credentials(folder), "claudeAiOauth").get("subscriptionType")
    return by_state in _PLANS_WITH_RULES or by_credentials in _PLANS_WITH_RULES


def _credentials(folder: Path) -> dict[str, Any]:
    return read_config(folder / ".credentials.json", json.loads)


def _is_fresh(saved: Path) -> bool:
    try:
        return time.time() - saved.stat().st_mtime < FRESH_SECONDS
    except OSError:
        return False


def _have_rules_fetched(launch: Launch) -> None:
    """Run `claude doctor`, which saves the server's rules and calls no model. An empty folder keeps a project out."""
    with suppress(OSError, subprocess.TimeoutExpired):  # The saved copy then stays stale.
        subprocess.run(
            [launch.program, "doctor"],
            cwd=launch.folder,
            env=launch.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
