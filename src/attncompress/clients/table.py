"""The table of clients, by the name of their command."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from attncompress.clients import claude, codex, gemini, mini, opencode, other, trae
from attncompress.clients.launch import Launch, Services
from attncompress.clients.setup import Setup


@dataclass(frozen=True)
class Client:
    prepare: Callable[[Launch, Services], None]
    resume: Callable[[Launch, str | None], list[str]] = lambda launch, session: []
    """From the user's arguments and the session that made the last request, the arguments that resume it, if any."""
    chores: Collection[str] = ()
    """First arguments with which it calls no model."""

    def calls_no_model(self, args: list[str]) -> bool:
        if self.prepare is other.prepare:
            return args in (["--version"], ["--help"])
        # As in `codex exec --help`. Further on, or after a flag, it could be a value.
        words = args[1:2] if args and not args[0].startswith("-") else []
        return bool({*args[:1], *words} & {"--version", "--help", "-h"} or {*args[:1]} & {*self.chores})


CLIENTS = {
    "claude": Client(claude.prepare, claude.resume, claude.CHORES),
    "codex": Client(codex.prepare, codex.resume, codex.CHORES),
    "gemini": Client(gemini.prepare, gemini.resume, gemini.CHORES),
    "opencode": Client(opencode.prepare, opencode.resume, opencode.CHORES),
    "mini": Client(mini.prepare),
    "mini-swe-agent": Client(mini.prepare),
    "trae-cli": Client(trae.prepare, chores=("show-config", "tools")),
}


@dataclass(frozen=True)
class LastingClient:
    """One whose own files can point it at the background proxy."""

    enable: Callable[[Setup], None]
    files: Callable[[Mapping[str, str]], list[Path]]
    """Those that `enable` may edit, by the environment."""


LASTING = {
    "claude": LastingClient(claude.enable, claude.user_files),
    "codex": LastingClient(codex.enable, codex.user_files),
    "gemini": LastingClient(gemini.enable, gemini.user_files),
    "opencode": LastingClient(opencode.enable, opencode.user_files),
}


def client_for(program: str) -> Client:
    return CLIENTS.get(Path(program).stem.lower(), Client(other.prepare))
