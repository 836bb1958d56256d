import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import click

from attncompress.cli.options import with_settings
from attncompress.clients.launch import CannotWrap
from attncompress.clients.setup import Setup
from attncompress.clients.table import LASTING
from attncompress.errors import AttnCompressError
from attncompress.proxy.config import holds_key
from attncompress.service.files import disk
from attncompress.service.files.ledger import Ledger
from attncompress.service.managers import manager_for
from attncompress.service.managers.base import ServiceError
from attncompress.service.plan import installed_clients, next_state, setup_of
from attncompress.service.state import State, state_folder
from attncompress.service.switch import turn_on


@click.command(epilog=f"CLIENT is one of {', '.join(LASTING)}. With none, all that are installed.")
@click.argument("clients", nargs=-1, type=click.Choice(list(LASTING)), metavar="[CLIENT]...")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--status-line/--no-status-line", default=None, help="Show context and saving in Claude Code.")
@with_settings()
def command(clients: tuple[str, ...], yes: bool, status_line: bool | None, settings: dict[str, Any]) -> None:
    folder = state_folder()
    manager, ledger = manager_for(folder), Ledger(folder)
    try:
        manager.check()
    except ServiceError as error:
        raise ServiceError(f"there is no {manager.kind} here, so use `attncompress wrap CLIENT` ({error})") from None
    state = next_state(folder, settings)
    state.status_line = state.status_line if status_line is None else status_line
    setups = {}
    # Those that are on already follow the proxy, if it moves.
    for client in dict.fromkeys([*(clients or installed_clients()), *ledger.clients]):
        try:
            setup = setup_of(client, state, folder, ledger)
            print(*_described(client, setup, state, ledger), sep="\n")
            setups[client] = setup
        except CannotWrap as reason:
            if client in clients:
                raise CannotWrap(f"cannot enable {client}: {reason}") from None
            if client in ledger.clients:
                raise CannotWrap(f"first run `attncompress disable {client}`, or mend this: {reason}") from None
            print(f"{client} is left as it is: {reason}")
    if not setups:
        raise AttnCompressError(f"found no client to enable among {', '.join(LASTING)}")
    print(f"The proxy runs on port {state.port}, as a {manager.kind}: {manager.path}")
    if kept := _kept(state, setups):
        print(f"  It keeps {', '.join(kept)}, privately, in {folder}")
    if not (yes or (sys.stdin.isatty() and click.confirm("Make these changes?"))):
        raise AttnCompressError(
            "nothing was changed" + "; to go ahead without a terminal, add --yes" * (not sys.stdin.isatty())
        )
    try:
        turn_on(folder, state, manager, ledger, setups)
    except OSError as error:
        raise ServiceError(f"cannot write {error.filename}: {error.strerror}") from None
    print("Enabled for sessions that start from now on. Run `attncompress disable` before you uninstall.")


def _described(client: str, setup: Setup, state: State, ledger: Ledger) -> Iterator[str]:
    yield f"{client} goes to {', '.join(sorted(setup.upstreams))}, through the proxy"
    for path, edits in setup.edits.items():
        if not ledger.would_change(path, edits):
            yield f"  {path} stays as it is"
            continue
        yield f"  {path}{'' if path.exists() else ' (new)'}"
        for edit in edits:
            yield f"    {'.'.join(edit.keys)} {'+=' if edit.appends else '='} {_shown(edit.value, state)}"
        if setup.has_token(path) and disk.is_exposed(path):
            yield "    It will hold the proxy's token, so other users can no longer read it."
    yield from (f"  Note: {note}" for note in setup.launch.notes)


def _shown(value: Any, state: State) -> str:
    """With no token, and no path that may hold a key."""
    if isinstance(value, str) and value.startswith(state.base):
        scheme, host, *rest = value.removeprefix(f"{state.base}/to/").split("/", 2)
        if holds_key(f"{scheme}://{host}/{''.join(rest)}"):
            value = f"{state.base}/to/{scheme}/{host.partition('?')[0]}/..."
    return json.dumps(value, ensure_ascii=False).replace(state.token, "TOKEN")


def _kept(state: State, setups: Mapping[str, Setup]) -> list[str]:
    return sorted({*state.variables, *(name for setup in setups.values() for name in setup.variables)})
