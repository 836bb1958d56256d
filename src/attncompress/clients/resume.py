"""The command that resumes a session. The one that the client prints bypasses the proxy, and so loses the cuts."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from attncompress.clients.launch import Launch
from attncompress.clients.run_settings import holds_secret


def repeated(launch: Launch, *names: str) -> list[str]:
    """A flag of the user's, to be given again. Inline JSON may hold a key."""
    value = launch.value(*names)
    return [names[0], value] if value and not value.lstrip().startswith("{") else []


def advice(options: Mapping[str, str | bool], client: Sequence[str]) -> list[str]:
    """The lines to print. The last is the command alone, so that it can be copied."""
    words, lines = [_quoted(*_own_command(), "wrap")], []
    for name, value in options.items():
        word = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{word}" if value else f"--no-{word}")
            continue
        flag = f"--{word}"
        words.append(flag)
        if holds_secret(value):
            # `:?` stops the command if it is unset: an empty value would choose another server or store.
            words.append(f'"%{name.upper()}%"' if os.name == "nt" else f'"${{{name.upper()}:?}}"')
            lines.append(f"your {flag} holds a secret, so first put it in the variable {name.upper()}")
        else:
            words.append(_quoted(value))
    lines.append("to keep the cache and the model's reasoning, resume with this, and any other flags that you gave:")
    return [*lines, " ".join([*words, _quoted(*client)])]


def _own_command() -> list[str]:
    script = Path(sys.argv[0]).absolute()
    if script.stem != "attncompress":
        return [sys.executable, "-m", "attncompress"]
    # uvx and `uv run` put us on our own PATH, but not on that of the user's shell.
    found = None if "UV" in os.environ else shutil.which("attncompress")
    return ["attncompress" if found and Path(found).resolve().parent == script.resolve().parent else str(script)]


def _quoted(*words: str) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
