import asyncio
from functools import partial
from typing import Any

from attncompress.cli.options import STORE_SETTINGS, ServerUrl, with_settings
from attncompress.compressor import Compressor
from attncompress.recall.remote import expand_from


@with_settings(*STORE_SETTINGS)
def command(url: ServerUrl = None, *, settings: dict[str, Any]) -> None:
    """Serve the read-only `expand` tool to an MCP client, on standard input and output."""
    from attncompress.recall.mcp_server import serve

    # Whatever method the user has set, recall needs only the store.
    with Compressor(**settings, method="original") as compressor:
        asyncio.run(serve(partial(expand_from, url) if url else compressor.expand))
