import click

from attncompress.clients import old_service
from attncompress.clients.launchers.disabling import disable
from attncompress.clients.launchers.folder import LAUNCHED
from attncompress.errors import AttnCompressError


@click.command(epilog="With no CLIENT, all of them. The store stays.")
@click.argument("clients", nargs=-1, type=click.Choice(LAUNCHED), metavar="[CLIENT]...")
def command(clients: tuple[str, ...]) -> None:
    has_changed = False
    try:
        for step in disable(clients):
            print(step)
            has_changed = True
    except OSError as error:
        raise AttnCompressError(f"cannot change {error.filename}: {error.strerror}") from None
    if leftovers := old_service.leftovers(clients or LAUNCHED):
        print("Note: " + "\n  ".join(leftovers))
    elif not has_changed:
        print("Nothing was enabled.")
