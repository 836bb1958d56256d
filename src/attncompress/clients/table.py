"""The table of clients, by the name of their command."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from attncompress.clients import claude, codex, gemini, mini, opencode, other, trae
from attncompress.clients.launch import Launch, Services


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


def client_for(program: str) -> Client:
    return CLIENTS.get(Path(program).stem.lower(), Client(other.prepare))
