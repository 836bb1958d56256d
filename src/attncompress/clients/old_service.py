"""What the background service of earlier releases leaves behind, if it is not disabled before an upgrade."""

import getpass
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import platformdirs

from attncompress.clients.table import CLIENTS

_TRACES = {
    r"127\.0\.0\.1:\d+/t/[\w-]+/to/https?/": "remove this base URL, or put back the one that follows its /to/",
    r"127\.0\.0\.1:\d+/t/[\w-]+/attncompress-write-guard": "remove the hook that has this URL",
    r'"attncompress\.service"': "remove the MCP server attncompress",
    r"-m attncompress\.service line": "remove this status line",
}
"""A pattern for each entry that it wrote into a client's files, and what to do about it."""


def leftovers(clients: Iterable[str]) -> list[str]:
    """A line for each thing that the user has to remove. The lines repeat no token."""
    paths = [path for client in clients if client in CLIENTS for path in CLIENTS[client].user_files(os.environ)]
    steps = [*(step for path in paths for step in _entries_in(path)), *_service()]
    if not steps:
        return []
    return ["an earlier release's background service is gone, but these are left of it:", *steps]


def _entries_in(path: Path) -> Iterator[str]:
    try:
        text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    except OSError:
        return
    for pattern, advice in _TRACES.items():
        for found in re.finditer(pattern, text):
            number = text.count("\n", 0, found.start()) + 1
            yield f"{path}, line {number}: {advice}"


def _service() -> Iterator[str]:
    unit = platformdirs.user_config_path() / "systemd" / "user" / "attncompress.service"
    agent = Path.home() / "Library" / "LaunchAgents" / "attncompress.plist"
    folder = platformdirs.user_state_path("attncompress", appauthor=False) / "service"
    if os.path.lexists(unit):
        yield f"{unit}: run `systemctl --user disable --now attncompress.service`, and delete this file"
    if os.path.lexists(agent):
        yield f"{agent}: run `launchctl bootout gui/$UID/attncompress`, and delete this file"
    if os.path.lexists(folder):
        if sys.platform == "win32":
            yield f'its task: run `schtasks /Delete /F /TN "attncompress-{getpass.getuser()}"`'
        yield f"{folder}: delete this folder"
