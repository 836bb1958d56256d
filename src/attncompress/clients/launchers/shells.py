"""Which start-up files the user's shells read, and the line that puts the launchers first on PATH in each."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from attncompress.clients.launchers.startup_file import MARK

SHELLS = ("bash", "zsh", "fish")
_BASH_LOGIN_FILES = (".bash_profile", ".bash_login", ".profile")
"""A login shell reads the first of these that exists."""


def login_shell() -> str:
    """The name of the user's shell. A container often names none."""
    return Path(os.environ.get("SHELL") or "bash").name


def files_to_edit() -> list[Path]:
    """The start-up files of the user's own shell, and of any other shell that they have set up."""
    own = login_shell() if login_shell() in SHELLS else "bash"
    files = _files_by_shell()
    shells = [shell for shell in SHELLS if shell == own or files[shell][0].exists()]
    # One file may be a link to another.
    distinct = {os.path.realpath(path): path for shell in shells for path in files[shell]}
    return list(distinct.values())


def known_files() -> list[Path]:
    """Every file that may have our line, whichever shell the user had at the time."""
    login_files = [Path.home() / name for name in _BASH_LOGIN_FILES]
    return [*login_files, *(paths[0] for paths in _files_by_shell().values())]


def path_line(file: Path, folder: Path) -> str:
    """The line for this start-up file. Where the folder is missing, as on another machine, it does nothing."""
    if file.suffix == ".fish":
        word = _word(folder, quoted=_quoted_for_fish)
        return f"if test -d {word}; set -gx PATH {word} $PATH; end {MARK}"
    word = _word(folder, quoted=shlex.quote)
    return f'if [ -d {word} ]; then export PATH={word}:"$PATH"; fi {MARK}'


def file_with_alias(client: str) -> Path | None:
    """A start-up file that makes the client's name an alias for a path, which a shell uses without searching PATH."""
    alias = re.compile(rf"""^alias {client}[= ]["']?[^\s"']*/""".encode(), re.MULTILINE)
    for path in known_files():
        if path.is_file() and os.access(path, os.R_OK) and alias.search(path.read_bytes()):
            return path
    return None


def _files_by_shell() -> dict[str, list[Path]]:
    """The file that an interactive shell reads comes first."""
    home = Path.home()
    login_files = (home / name for name in _BASH_LOGIN_FILES)
    return {
        # A login shell may skip .bashrc, or put other folders first after reading it.
        "bash": [home / ".bashrc", next(filter(Path.exists, login_files), home / ".profile")],
        "zsh": [Path(os.environ.get("ZDOTDIR") or home) / ".zshrc"],
        "fish": [Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "fish" / "config.fish"],
    }


def _word(folder: Path, quoted: Callable[[str], str]) -> str:
    """The folder as one word for a shell. It starts from $HOME, so that a synced file works under another name."""
    if folder.is_relative_to(Path.home()):
        return '"$HOME"' + quoted(f"/{folder.relative_to(Path.home())}")
    return quoted(str(folder))


def _quoted_for_fish(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    return f"'{escaped}'"
