"""The folder of launchers, and the files in it."""

import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs

from attncompress.clients.finding import GUARD_FILE, real_program
from attncompress.clients.launchers import record
from attncompress.clients.nesting import CHAIN_VARIABLE
from attncompress.clients.table import CLIENTS, HELP_FLAGS

LAUNCHED = ("claude", "codex", "gemini", "opencode")
"""The clients that can have a launcher."""

EDITOR_SETTINGS = {"claude": "claudeCode.claudeProcessWrapper", "codex": "chatgpt.cliExecutable"}
"""The setting that gives a launcher to each client's editor extension. On Windows they start no .cmd file."""

_SOURCES = Path(__file__).parent


class LauncherFolder:
    def __init__(self) -> None:
        self.path = (platformdirs.user_data_path("attncompress", appauthor=False) / "launchers").absolute()

    def launcher(self, client: str) -> Path:
        return self.path / (f"{client}.cmd" if os.name == "nt" else client)

    def clients(self) -> list[str]:
        """The clients that have a launcher now."""
        return [client for client in LAUNCHED if self.launcher(client).exists()]

    def install(self, clients: list[str]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        # First, because launchers tell each other from real clients by this file.
        _replace(self.path / GUARD_FILE, (_SOURCES / "guard.py").read_bytes(), mode=0o644)
        for client in clients:
            script = windows_script if os.name == "nt" else posix_script
            _replace(self.launcher(client), script(client, self.path), mode=0o755)

    def save(self, remembered: record.Record) -> None:
        _replace(self.path / record.FILE, remembered.to_bytes(), mode=0o644)

    def starts_this_copy(self, client: str) -> bool:
        """Whether the client's launcher runs the Python that is running now, and has its guard."""
        if os.name == "nt":
            python = _for_cmd(sys.executable).encode("oem", "replace")
        else:
            # `python` and `python3` in one environment are the same copy.
            start_of_path = shlex.quote(sys.executable).rpartition("/")[0]
            python = os.fsencode(f"_ac_python={start_of_path}/")
        return python in self.launcher(client).read_bytes() and (self.path / GUARD_FILE).exists()

    def delete(self) -> None:
        shutil.rmtree(self.path)
        with suppress(OSError):  # It stays if it holds the store.
            self.path.parent.rmdir()


def posix_script(client: str, folder: Path) -> bytes:
    program = real_program(client)
    text = _filled(
        "launcher.sh",
        client=client,
        python=shlex.quote(sys.executable),
        folder=shlex.quote(str(folder)),
        last_seen_in=shlex.quote(str(Path(program).absolute().parent) if program else ""),
        guard=GUARD_FILE,
        chain=CHAIN_VARIABLE,
        chain_so_far=f"${{{CHAIN_VARIABLE}:+${CHAIN_VARIABLE} }}",
        help_flags=" | ".join(HELP_FLAGS),
        commands=" | ".join(sorted(CLIENTS[client].no_model_commands)),
    )
    return os.fsencode(text)


def windows_script(client: str, folder: Path) -> bytes:
    text = _filled(
        "launcher.cmd",
        client=client,
        python=_for_cmd(sys.executable),
        folder=_for_cmd(str(folder)),
        guard=GUARD_FILE,
        chain=CHAIN_VARIABLE,
        commands=" ".join([*HELP_FLAGS, *sorted(CLIENTS[client].no_model_commands)]),
    )
    # cmd reads a script in the console's code page, and finds its labels reliably only with CRLF.
    return text.replace("\n", "\r\n").encode("oem" if os.name == "nt" else "utf-8", "replace")


def _for_cmd(text: str) -> str:
    return text.replace("%", "%%")


def _filled(template: str, **values: str) -> str:
    """The template, with each `{{ name }}` replaced by that value."""
    return re.sub(r"\{\{ (\w+) \}\}", lambda found: values[found[1]], (_SOURCES / template).read_text())


def _replace(path: Path, content: bytes, *, mode: int) -> None:
    """Write a file in one step, so that a client which starts meanwhile reads the old one or the new one."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(content)
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
