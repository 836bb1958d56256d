from typing import Any

import click

from attncompress.cli.destination import shown_page
from attncompress.cli.options import STORE_SETTINGS, with_settings
from attncompress.settings import load_settings
from attncompress.store import open_store


@click.command()
@with_settings(*STORE_SETTINGS)
def command(settings: dict[str, Any]) -> None:
    shown_page().unlink(missing_ok=True)
    print(f"Deleted {open_store(load_settings(**settings)).purge()} conversations.")
