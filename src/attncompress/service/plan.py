"""Work out what `enable` would do, without doing it."""

import os
import secrets
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from attncompress.clients.launch import STORE_VARIABLE, Launch
from attncompress.clients.setup import Setup
from attncompress.clients.table import LASTING
from attncompress.errors import SettingsError
from attncompress.proxy import proxy_settings
from attncompress.service.files.ledger import Ledger
from attncompress.service.probe import answer, is_taken
from attncompress.service.state import PLACES, State, command, load
from attncompress.settings import FIELDS, RecallKind, load_settings
from attncompress.store import REDIS_SCHEMES, open_store

PORTS = range(20000, 32768)
"""Below those that systems hand out by themselves."""


def installed_clients() -> list[str]:
    """An editor's extension puts no command on PATH."""
    return [name for name, one in LASTING.items() if shutil.which(name) or any(map(Path.exists, one.files(os.environ)))]


def next_state(folder: Path, settings: Mapping[str, Any]) -> State:
    """The running proxy's port and token, or else new ones: whoever had the port meanwhile may have the token."""
    if {"archive-v0", ".cache"} & {*Path(sys.prefix).parts}:
        raise SettingsError("this copy is in a cache that may be cleared; first install it with `uv tool install`")
    names = {f"ATTNCOMPRESS_{name.upper()}": name for name in FIELDS}
    state = State(_free_port(), secrets.token_hex(16))
    with suppress(SettingsError):
        old = load(folder)
        # The clients' variables are worked out anew.
        kept = {name: value for name, value in old.variables.items() if name in (*names, *PLACES)}
        state = replace(old if answer(old) else state, upstreams={}, variables=kept, status_line=old.status_line)
    state.variables |= {name: value for name in names if (value := os.environ.get(name))}
    state.variables |= {name: str(Path(value).absolute()) for name in PLACES if (value := os.environ.get(name))}
    state.variables |= {variable: str(settings[name]) for variable, name in names.items() if name in settings}
    # The service runs in another folder than this shell.
    if (store := state.variables.get(STORE_VARIABLE)) and not store.startswith(REDIS_SCHEMES):
        state.variables[STORE_VARIABLE] = str(Path(store).expanduser().absolute())
    if (model := state.variables.get("ATTNCOMPRESS_SCORING_MODEL")) and Path(model).is_dir():
        state.variables["ATTNCOMPRESS_SCORING_MODEL"] = str(Path(model).absolute())
    open_store(load_settings(**given_settings(state))).close()
    return state


def given_settings(state: State) -> dict[str, str]:
    return {name: value for name in FIELDS if (value := state.variables.get(f"ATTNCOMPRESS_{name.upper()}"))}


def setup_of(client: str, state: State, folder: Path, ledger: Ledger) -> Setup:
    """A CannotWrap if this client cannot be pointed at the proxy."""
    recall: RecallKind = load_settings(**proxy_settings(**given_settings(state))).recall
    with TemporaryDirectory(prefix="attncompress-") as empty:
        launch = Launch(shutil.which(client) or client, [], dict(os.environ), Path(empty), recall)
        line = command("line", folder) if state.status_line else None
        setup = Setup(launch, state.base, command("mcp", folder), line, ledger.original)
        LASTING[client].enable(setup)
    setup.edits = {path.absolute(): edits for path, edits in setup.edits.items()}
    return setup


def _free_port() -> int:
    return next(port for port in iter(lambda: secrets.choice(PORTS), None) if port and not is_taken(port))
