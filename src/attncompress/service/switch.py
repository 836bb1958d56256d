"""Turn it on and off, in an order that never leaves a client pointing at nothing."""

import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from attncompress.clients.launch import CannotWrap
from attncompress.clients.setup import Setup
from attncompress.clients.table import LASTING
from attncompress.errors import SettingsError
from attncompress.service.files.ledger import Ledger
from attncompress.service.log import last_lines
from attncompress.service.managers.base import Manager, ServiceError
from attncompress.service.probe import answer
from attncompress.service.state import State, command, load

START_SECONDS, PAUSE_SECONDS = 60, 0.05


def turn_on(folder: Path, state: State, manager: Manager, ledger: Ledger, setups: Mapping[str, Setup]) -> None:
    old = None
    with suppress(SettingsError):
        old = load(folder)
    state.sign_aws = any(setup.signs for setup in setups.values())
    for client, setup in setups.items():
        state.upstreams[client] = sorted(setup.upstreams)
        state.variables |= setup.variables
    if state.sign_aws:
        state.variables["PATH"] = os.environ.get("PATH", os.defpath)  # For a profile's credential_process.
    state.save(folder)
    is_same = old and (old.base, old.variables, old.sign_aws) == (state.base, state.variables, state.sign_aws)
    # A restart would break off the replies in progress.
    if not (is_same and manager.is_current(command("run", folder)) and manager.is_registered()):
        try:
            manager.install(command("run", folder))
            _wait_for(state, folder)
        except (ServiceError, OSError):
            if not ledger.entries:
                with suppress(ServiceError):
                    _remove_service(folder, manager)
            raise
    for client, setup in setups.items():
        for path in set(ledger.files_of(client)) - set(setup.edits):
            ledger.restore(path)
        for path, edits in setup.edits.items():
            if path not in ledger.entries or ledger.would_change(path, edits):
                ledger.edit(client, path, edits, secret=setup.has_token(path))


def turn_off(folder: Path, manager: Manager, clients: Sequence[str]) -> Iterator[str]:
    """Yields what was done. With no client named, all are meant."""
    ledger, faults = Ledger(folder), []
    for client in clients or LASTING:
        for path in dict.fromkeys([*ledger.files_of(client), *LASTING[client].files(os.environ)]):
            try:
                if ledger.restore(path):
                    yield f"Took our edits out of {path}"
            except CannotWrap as error:
                faults.append(str(error))
    if faults:
        raise CannotWrap(f"{'; '.join(faults)}. Repair that and run this again; until then the proxy stays")
    with suppress(SettingsError):
        state = load(folder)
        state.upstreams = {name: urls for name, urls in state.upstreams.items() if clients and name not in clients}
        if state.upstreams:
            state.save(folder)
            return
    if not ledger.entries and (folder.exists() or manager.path.exists()):
        try:
            _remove_service(folder, manager)
        except ServiceError as error:
            yield f"Deleted the {manager.kind}, but a proxy that is running may stay until you log out: {error}"
        else:
            yield f"Stopped and deleted the {manager.kind}. Restart any agent that is running."


def _wait_for(state: State, folder: Path) -> None:
    end = time.monotonic() + START_SECONDS
    while not answer(state):
        if time.monotonic() > end:
            raise ServiceError(f"the proxy did not start, so no client was changed. {' '.join(last_lines(folder))}")
        time.sleep(PAUSE_SECONDS)


def _remove_service(folder: Path, manager: Manager) -> None:
    try:
        manager.remove()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
