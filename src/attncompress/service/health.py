"""No client falls back when the proxy is down, so every link from its files to the store is checked."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from attncompress.errors import AttnCompressError
from attncompress.service.files import disk
from attncompress.service.files.ledger import Ledger
from attncompress.service.log import last_lines
from attncompress.service.managers import manager_for
from attncompress.service.managers.base import Manager, ServiceError
from attncompress.service.plan import setup_of
from attncompress.service.probe import answer, ask, is_taken
from attncompress.service.state import LOG, State, command, load

AGAIN = "run `attncompress enable` again"


class Finding(NamedTuple):
    subject: str
    text: str
    is_fault: bool = False


def health(folder: Path) -> Iterator[Finding]:
    manager = manager_for(folder)
    if not folder.exists():
        yield Finding("service", "off; `attncompress enable` turns it on")
        return
    try:
        state = load(folder)
    except AttnCompressError as error:
        yield Finding("service", str(error), is_fault=True)
        return
    yield _service(manager, folder)
    yield from _proxy(state, folder)
    ledger = Ledger(folder)
    for client in state.upstreams:
        try:
            yield _client(client, state, folder, ledger)
        except AttnCompressError as error:
            yield Finding(client, str(error), is_fault=True)


def _service(manager: Manager, folder: Path) -> Finding:
    try:
        manager.check()
    except ServiceError as error:
        return Finding("service", str(error), is_fault=True)
    if not (manager.path.exists() and manager.is_registered()):
        return Finding("service", f"the {manager.kind} is missing or turned off; {AGAIN}", is_fault=True)
    if not manager.is_current(command("run", folder)):
        return Finding("service", f"{manager.path} does not start this copy of attncompress; {AGAIN}", is_fault=True)
    return Finding("service", f"{manager.kind}, {manager.path}")


def _proxy(state: State, folder: Path) -> Iterator[Finding]:
    if not (found := answer(state)):
        cause = "is taken by another program, or by a proxy that cannot start" if is_taken(state.port) else "is closed"
        yield Finding("proxy", f"port {state.port} {cause}; {AGAIN}, or `disable`", is_fault=True)
        yield from (Finding("log", line) for line in last_lines(folder))
        return
    late = "; it restarts as soon as it is idle" * (found.get("version") != version("attncompress"))
    yield Finding("proxy", f"version {found.get('version')} on port {state.port}{late}; its log is {folder / LOG}")
    if "store_bytes" not in (check := ask(state, f"/t/{state.token}/check")):
        yield Finding("proxy", check.get("fault", "its settings or its store do not answer"), is_fault=True)


def _client(client: str, state: State, folder: Path, ledger: Ledger) -> Finding:
    if not (paths := ledger.files_of(client)):
        return Finding(client, f"its files do not point at the proxy, see {folder / LOG}; {AGAIN}", is_fault=True)
    for path in paths:
        if missing := ledger.missing(path):
            return Finding(client, f"{path} no longer has our {', '.join(missing)}; {AGAIN}", is_fault=True)
        if disk.is_exposed(path) and state.token in (disk.read(path) or ""):
            return Finding(client, f"other users can read the token in {path}; `disable`, then `enable`", is_fault=True)
    setup = setup_of(client, state, folder, ledger)
    if other := [name for name, value in setup.variables.items() if state.variables.get(name) != value]:
        return Finding(client, f"the proxy does not have its {', '.join(other)}; {AGAIN}", is_fault=True)
    now, then = (", ".join(sorted(urls)) for urls in (setup.upstreams, state.upstreams[client]))
    if now != then:
        return Finding(
            client, f"its key goes to {then}, but its login or this shell now names {now}; {AGAIN}", is_fault=True
        )
    return Finding(client, f"on; goes to {then}")
