import click

from attncompress.clients.table import LASTING
from attncompress.service.managers import manager_for
from attncompress.service.state import state_folder
from attncompress.service.switch import turn_off


@click.command(epilog="With no CLIENT, all of them. The proxy stops with the last. The store stays.")
@click.argument("clients", nargs=-1, type=click.Choice(list(LASTING)), metavar="[CLIENT]...")
def command(clients: tuple[str, ...]) -> None:
    folder, line = state_folder(), None
    for line in turn_off(folder, manager_for(folder), clients):
        print(line)
    if line is None:
        print("Nothing was enabled.")
