"""What mini-swe-agent and Trae-Agent have in common: YAML, .env files, and a shell in place of MCP."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from attncompress.clients.launch import CannotWrap, Launch, read_variables
from attncompress.clients.network import adopt_network_proxy
from attncompress.settings import RecallKind

_LOCATE = "import importlib.util, sys; print(importlib.util.find_spec(sys.argv[1]).submodule_search_locations[0])"


def package_folder(launch: Launch, package: str) -> Path:
    """Where the client's own Python finds a package. It is not imported, which would take seconds."""
    script = Path(launch.program).resolve()
    with script.open("rb") as file:
        interpreter = file.readline(1000).decode(errors="replace").removeprefix("#!").strip()
    # A launcher that is not a plain Python script, such as pyenv's or Windows', has its Python beside it.
    beside = shutil.which("python", path=script.parent)
    python = interpreter if Path(interpreter).name.startswith("python") else beside or "python"
    try:
        found = subprocess.run(
            [python, "-c", _LOCATE, package], env=launch.env, capture_output=True, text=True, check=True, timeout=30
        )
    except (OSError, subprocess.SubprocessError):
        raise CannotWrap(f"cannot find its package {package}, and so not its settings either") from None
    return Path(found.stdout.strip())


def variables(launch: Launch, package: Path, *files: Path) -> dict[str, str]:
    """The environment, then these files, then the nearest .env above the package that calls `load_dotenv()`."""
    nearest = [file for folder in (package, *package.parents) if (file := folder / ".env").is_file()][:1]
    found = dict(launch.env)
    for file in (*files, *nearest):
        found = read_variables(file) | found
    adopt_network_proxy(found)
    return found


def parse_yaml(text: str) -> Any:
    import yaml  # Other clients should not wait for it.

    try:
        return yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        # The full message quotes the file, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"it is not valid YAML{f' at line {mark.line + 1}' if mark else ''}") from None


def shell_recall(launch: Launch, *, local: bool) -> RecallKind:
    """A shell in a container can reach neither the command nor the store."""
    if launch.recall == "none" or not local:
        return "none"
    launch.put_command_on_path()
    return "command"
