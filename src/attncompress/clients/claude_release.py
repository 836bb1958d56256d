"""Which release of Claude Code is installed, and which Haiku model it uses. The client itself is asked."""

import json
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from attncompress.clients.launch import Launch

PATIENCE_SECONDS = 10
REMEMBERED_SECONDS = 24 * 3600
"""How long an answer is reused. A version manager's launcher stays the same file when the client behind it changes."""

_QUESTION = ("--print", "/cost", "--model=haiku", "--output-format=stream-json", "--verbose")
"""Arguments with which Claude Code describes its session and calls no model."""
_OFFLINE = {
    "ANTHROPIC_API_KEY": "none",
    "ANTHROPIC_BASE_URL": "http://127.0.0.1:0",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_SIMPLE": "1",
}
"""Variables that leave Claude Code with no login, no server, no hooks and no plugins."""


@dataclass(frozen=True)
class Release:
    """What is known of a copy of Claude Code. The defaults are for a copy that could not be asked."""

    version: tuple[int, ...] | None = None
    haiku: str = "claude-haiku-5-5"
    """The id of the model that the alias `haiku` stands for. The client's variables take no alias."""


def installed_release(launch: Launch) -> Release:
    """The release of the program that is about to start. It is asked once a day, and after each update."""
    program = Path(launch.program).resolve()
    try:
        status = program.stat()
    except OSError:
        return Release()
    identity = f"{program} {status.st_size} {status.st_mtime_ns}"
    cache = platformdirs.user_cache_path("attncompress") / "claude-release.json"
    answer = _remembered(cache, identity)
    if answer is None:
        answer = _ask(launch)
        with suppress(OSError):  # A read-only home only makes the next start slower.
            cache.parent.mkdir(parents=True, exist_ok=True)
            cache.write_text(json.dumps({identity: answer}))
    return _release(answer)


def _remembered(cache: Path, identity: str) -> dict[str, str] | None:
    try:
        if time.time() - cache.stat().st_mtime > REMEMBERED_SECONDS:
            return None
        return {name: str(value) for name, value in json.loads(cache.read_text())[identity].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _ask(launch: Launch) -> dict[str, str]:
    """The `version` and the `model` that the client reports, or nothing if it does not answer."""
    folder = launch.folder / "release"
    folder.mkdir(exist_ok=True)
    env = {name: value for name, value in launch.env.items() if not name.startswith(("ANTHROPIC_", "CLAUDE"))}
    try:
        done = subprocess.run(
            [launch.program, *_QUESTION],
            cwd=folder,
            env=env | _OFFLINE | {"CLAUDE_CONFIG_DIR": str(folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return {}
    for line in done.stdout.splitlines():
        with suppress(ValueError, KeyError, TypeError):  # Only one of its events has both fields.
            event = json.loads(line)
            return {"version": str(event["claude_code_version"]), "model": str(event["model"])}
    return {}


def _release(answer: dict[str, str]) -> Release:
    numbers = re.match(r"(\d+)\.(\d+)\.(\d+)", answer.get("version", ""))
    version = tuple(map(int, numbers.groups())) if numbers else None
    model = answer.get("model", "")
    if re.fullmatch(r"claude-[\w-]*haiku[\w-]*", model):
        return Release(version, model)
    return Release(version)
