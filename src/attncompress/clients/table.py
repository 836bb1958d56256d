"""The table of clients, by the name of their command."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from attncompress.clients import claude, codex, gemini, mini, opencode, other, trae
from attncompress.clients.launch import Launch, Services

HELP_FLAGS = ("--version", "--help", "-h")


@dataclass(frozen=True, kw_only=True)
class Client:
    prepare: Callable[[Launch, Services], None]
    resume: Callable[[Launch, str | None], list[str]] = lambda launch, session: []
    """From the user's arguments and the session that made the last request, the arguments that resume it, if any."""
    no_model_commands: Collection[str] = ()
    """First arguments with which it calls no model."""
    user_files: Callable[[Mapping[str, str]], list[Path]] = lambda env: []
    """The files that hold the user's settings for it, given the environment."""
    working_folder: Callable[[Launch], Path] = lambda launch: Path()
    """The folder that it will work in, which its arguments may name."""

    def calls_no_model(self, args: list[str]) -> bool:
        if self.prepare is other.prepare:
            return args in (["--version"], ["--help"])
        if not args:
            return False
        if args[0] in HELP_FLAGS or args[0] in self.no_model_commands:
            return True
        # As in `codex exec --help`. Further on, or after a flag, it could be a value.
        return not args[0].startswith("-") and len(args) > 1 and args[1] in HELP_FLAGS


CLIENTS = {
    "claude": Client(
        prepare=claude.prepare,
        resume=claude.resume,
        no_model_commands=claude.NO_MODEL_COMMANDS,
        user_files=claude.user_files,
    ),
    "codex": Client(
        prepare=codex.prepare,
        resume=codex.resume,
        no_model_commands=codex.NO_MODEL_COMMANDS,
        user_files=codex.user_files,
        working_folder=codex.working_folder,
    ),
    "gemini": Client(
        prepare=gemini.prepare,
        resume=gemini.resume,
        no_model_commands=gemini.NO_MODEL_COMMANDS,
        user_files=gemini.user_files,
    ),
    "opencode": Client(
        prepare=opencode.prepare,
        resume=opencode.resume,
        no_model_commands=opencode.NO_MODEL_COMMANDS,
        user_files=opencode.user_files,
        working_folder=opencode.working_folder,
    ),
    "mini": Client(prepare=mini.prepare),
    "mini-swe-agent": Client(prepare=mini.prepare),
    "trae-cli": Client(prepare=trae.prepare, no_model_commands=("show-config", "tools")),
}


def client_for(program: str) -> Client:
    return CLIENTS.get(Path(program).stem.lower(), Client(prepare=other.prepare))
