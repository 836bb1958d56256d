"""Find a client's own program, behind the launcher that `enable` has put ahead of it."""

import os
import shutil

GUARD_FILE = "attncompress-guard.py"
"""Every folder of launchers holds a file of this name, and is known by it."""


def real_program(command: str) -> str | None:
    """What a shell would run for this command if there were no launchers."""
    folders = [folder for folder in os.get_exec_path() if not _holds_launchers(folder)]
    return shutil.which(command, path=os.pathsep.join(folders))


def _holds_launchers(folder: str) -> bool:
    # `Path.exists` would raise for a folder on PATH that cannot be read.
    return os.path.exists(os.path.join(folder, GUARD_FILE))  # noqa: PTH110, PTH118
