import sys
from functools import partial
from typing import Any

from attncompress.cli.options import STORE_SETTINGS, ServerUrl, with_settings
from attncompress.recall.mcp_server import serve
from attncompress.recall.source import expander


@with_settings(*STORE_SETTINGS)
def command(url: ServerUrl = None, *, settings: dict[str, Any]) -> None:
    with expander(url, settings) as expand:
        serve(expand, sys.stdin.buffer, partial(print, flush=True))
