import json
import os
import sys
from collections.abc import Iterator
from typing import Any

import click

from attncompress.cli.options import with_settings
from attncompress.clients import claude, old_service
from attncompress.clients.launchers.enabling import Enabling
from attncompress.clients.launchers.folder import EDITOR_SETTINGS, LAUNCHED
from attncompress.errors import AttnCompressError
from attncompress.pausing import is_paused
from attncompress.settings import FIELDS


@click.command(epilog=f"CLIENT is one of {', '.join(LAUNCHED)}. With none, all that are installed.")
@click.argument("clients", nargs=-1, type=click.Choice(LAUNCHED), metavar="[CLIENT]...")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@with_settings(*FIELDS)
def command(clients: tuple[str, ...], yes: bool, settings: dict[str, Any]) -> None:
    enabling = Enabling(clients, settings)
    for line in enabling.describe():
        print(line)
    if not yes and not sys.stdin.isatty():
        raise AttnCompressError("nothing was changed; to go ahead without a terminal, add --yes")
    if not yes and not click.confirm("Make these changes?"):
        raise AttnCompressError("nothing was changed")
    try:
        enabling.apply()
    except OSError as error:
        raise AttnCompressError(f"cannot write {error.filename}: {error.strerror}") from None
    print("\nEnabled. Open a new terminal, and start your agent as usual. `attncompress status` checks it.")
    print("After a session, run `attncompress show` in its folder.")
    for paragraph in _next_steps(enabling, wants_status_line=bool(settings.get("status_line"))):
        print(f"\n{paragraph}")


def _next_steps(enabling: Enabling, *, wants_status_line: bool) -> Iterator[str]:
    editor_settings = [
        f'  "{setting}": {json.dumps(str(enabling.folder.launcher(client)), ensure_ascii=False)},'
        for client, setting in EDITOR_SETTINGS.items()
        if client in enabling.clients
    ]
    if editor_settings and os.name != "nt":
        yield "\n".join(["For the extensions in VS Code and its forks, add to your user settings:", *editor_settings])
    if wants_status_line and claude.has_own_status_line():
        yield f"Your own status line stays. To add ours, pipe its input to:\n  {claude.STATUS_COMMAND}"
    if is_paused():
        yield "Cutting is paused until `attncompress resume`."
    if leftovers := old_service.leftovers(LAUNCHED):
        yield "Note: " + "\n  ".join(leftovers)
    yield from enabling.left_to_user
