"""What the service manager and the clients run: `python -m attncompress.service run|mcp|line FOLDER`."""

import sys
from functools import partial
from pathlib import Path

from attncompress.errors import AttnCompressError
from attncompress.service.state import load


def main(action: str, folder: Path) -> None:
    if action == "run":
        from attncompress.service.keeper import keep

        keep(folder)
    elif action == "line":
        from attncompress.service.status_line import status_line

        print(status_line(load(folder), sys.stdin.buffer.read()))
    else:
        from attncompress.recall.mcp_server import serve
        from attncompress.recall.source import expander

        load(folder).adopt()
        with expander(None, {}) as expand:
            serve(expand, sys.stdin.buffer, partial(print, flush=True))


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]))
    except AttnCompressError as error:
        sys.exit(f"attncompress: {error}")
