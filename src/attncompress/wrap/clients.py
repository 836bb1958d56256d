"""The table of clients, by the name of their command."""

from collections.abc import Callable
from pathlib import Path

from attncompress.wrap import claude, codex, mini, opencode, other, trae
from attncompress.wrap.launch import Launch, Services

Prepare = Callable[[Launch, Services], None]

CLIENTS: dict[str, Prepare] = {
    "claude": claude.prepare,
    "codex": codex.prepare,
    "opencode": opencode.prepare,
    "mini": mini.prepare,
    "mini-swe-agent": mini.prepare,
    "trae-cli": trae.prepare,
}


def prepare_for(program: str) -> Prepare:
    return CLIENTS.get(Path(program).stem.lower(), other.prepare)
