import sys
from functools import partial
from typing import Any

import click

from attncompress.cli.options import STORE_SETTINGS, server_url, with_settings
from attncompress.recall.mcp_server import serve
from attncompress.recall.source import expander


@click.command()
@server_url
@with_settings(*STORE_SETTINGS)
def command(url: str | None, settings: dict[str, Any]) -> None:
    with expander(url, settings) as expand:
        serve(expand, sys.stdin.buffer, partial(print, flush=True))
