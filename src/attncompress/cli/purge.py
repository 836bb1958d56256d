from typing import Any

import click

from attncompress.cli.options import STORE_SETTINGS, with_settings
from attncompress.settings import load_settings
from attncompress.store import open_store


@click.command()
@with_settings(*STORE_SETTINGS)
def command(settings: dict[str, Any]) -> None:
    print(f"Deleted {open_store(load_settings(**settings)).purge()} conversations.")
