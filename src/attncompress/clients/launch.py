"""How a client is about to be started. Each client's module reads this, and changes it."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import Any, Protocol

from dotenv import dotenv_values

from attncompress.errors import AttnCompressError
from attncompress.settings import RecallKind

# -P keeps the modules of the user's project from shadowing ours. Neither uvx nor pipx puts us on the client's PATH.
OWN_COMMAND = (sys.executable, "-P", "-m", "attncompress")
MCP_COMMAND = (*OWN_COMMAND, "mcp")
MCP_START_SECONDS = 60
STORE_VARIABLE = "ATTNCOMPRESS_STORE"


class CannotWrap(AttnCompressError):
    """We cannot tell where the client sends its requests, or cannot stand in between. It then runs on its own."""


class Services(Protocol):
    """What `wrap` runs beside the client."""

    upstream: str | None
    """From --upstream. It takes the place of whatever the client is configured with."""

    def relay(self, url: str, recall: RecallKind) -> str:
        """The address that leads to this base URL through a proxy. It holds a token: keep it off command lines."""
        ...

    def relay_apart(self, url: str, recall: RecallKind) -> tuple[str, str]:
        """An address that holds no secret, and the token that the client must send in a header."""
        ...

    def write_guard(self) -> str:
        """The address that answers Claude Code's pre-tool hook."""
        ...

    def status_line(self) -> str:
        """The address that answers with the text of Claude Code's status line."""
        ...


@dataclass
class Launch:
    program: str
    args: list[str]
    env: dict[str, str]
    folder: Path
    """Private to the user, and deleted when the client exits."""
    recall: RecallKind = "tool"
    """The user's setting."""
    notes: list[str] = field(default_factory=list)
    """What the user is told before the client starts, and again when it has exited."""
    shadow: bool = False
    """Nothing is cut, so the client needs no guard."""
    status_line: bool = False
    """The user has asked for our status line."""
    exported: dict[str, tuple[str | None, str]] = field(default_factory=dict)
    """Variables that reach the agent's commands by another way than `env`: the value without us, and ours."""

    def recall_by(self, way: RecallKind) -> RecallKind:
        """The way that suits this client, unless the user has turned recall off."""
        return "none" if self.recall == "none" else way

    @property
    def flags(self) -> list[str]:
        """The arguments before any `--`."""
        return self.args[: self.args.index("--")] if "--" in self.args else self.args

    def has(self, *names: str) -> bool:
        return any(word.partition("=")[0] in names for word in self.flags)

    def values(self, *names: str) -> list[str]:
        return [value for _, value in self._occurrences(names)]

    def value(self, *names: str) -> str | None:
        return next(reversed(self.values(*names)), None)

    def take(self, *names: str) -> list[str]:
        """Remove a flag wherever it occurs, and return its values."""
        found = self._occurrences(names)
        for words, _ in reversed(found):
            del self.args[words]
        return [value for _, value in found]

    def append(self, *words: str) -> None:
        end = len(self.flags)
        self.args[end:end] = words

    def write_privately(self, name: str, config: Mapping[str, Any]) -> str:
        """Any local user can read a command line, so a token or a key goes in a file. Returns its path."""
        (path := self.folder / name).write_text(json.dumps(config))
        return str(path)

    def put_command_on_path(self) -> None:
        """Let the agent's shell run `attncompress`, and nothing else from our environment."""
        folder = self.folder / "bin"
        folder.mkdir()
        if os.name == "nt":
            (folder / "attncompress.cmd").write_text(f'@"{sys.executable}" {" ".join(OWN_COMMAND[1:])} %*\n')
        else:
            (folder / "attncompress").write_text(f'#!/bin/sh\nexec {shlex.join(OWN_COMMAND)} "$@"\n')
            (folder / "attncompress").chmod(0o700)
        self.env["PATH"] = os.pathsep.join([str(folder), self.env.get("PATH", os.defpath)])

    def _occurrences(self, names: tuple[str, ...]) -> list[tuple[slice, str]]:
        """Finds `--name value`, `--name=value`, `-n value` and `-nvalue`."""
        found, flags = [], self.flags
        for index, word in enumerate(flags):
            name, equals, value = word.partition("=")
            if word in names and index + 1 < len(flags):
                found.append((slice(index, index + 2), flags[index + 1]))
            elif equals and name in names:
                found.append((slice(index, index + 1), value))
            elif word[:2] in names and word[2:] and " " not in name:
                found.append((slice(index, index + 1), word[2:]))
        return found


def read_config(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """One of the client's own files. A missing one is empty."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise CannotWrap(f"cannot read {path}: {error}") from None
    return parse_config(text, parse, str(path))


def read_variables(path: Path) -> dict[str, str]:
    """A .env file of the client's."""
    values = read_config(path, lambda text: dotenv_values(stream=StringIO(text)))
    return {name: value for name, value in values.items() if value is not None}


def parse_config(text: str, parse: Callable[[str], Any], source: str) -> dict[str, Any]:
    try:
        config = parse(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise CannotWrap(f"cannot read {source}: {error}") from None
    if not isinstance(config, dict):
        raise CannotWrap(f"cannot read {source}: it does not hold a table of settings")
    return config


def table(config: Any, *keys: str) -> dict[str, Any]:
    """The table under these keys, or an empty one."""
    for key in keys:
        config = config.get(key) if isinstance(config, dict) else None
    return config if isinstance(config, dict) else {}


def nested(dotted_key: str, value: Any) -> dict[str, Any]:
    key, dot, rest = dotted_key.partition(".")
    return {key: nested(rest, value) if dot else value}


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are joined. Any other value replaces an earlier one."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            result[key] = merged(table(result, key), value) if isinstance(value, dict) else value
    return result
