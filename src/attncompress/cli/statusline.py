"""`attncompress statusline`: ask the `wrap` around this session for Claude Code's status line."""

import json
import os
import sys
from urllib.request import ProxyHandler, build_opener

import click

PATIENCE_SECONDS = 2


@click.command()
def command() -> None:
    # `wrap` sets it. Without it, this session does not pass through us.
    url = os.environ.get("ATTNCOMPRESS_STATUS_URL")
    if not url:
        print("attncompress is off")
        return
    without_network_proxy = build_opener(ProxyHandler({}))
    try:
        with without_network_proxy.open(url, data=sys.stdin.buffer.read(), timeout=PATIENCE_SECONDS) as reply:
            print(json.load(reply))
    except (OSError, ValueError):
        print("attncompress does not answer")
