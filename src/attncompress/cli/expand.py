import sys
from typing import Any

import click

from attncompress.cli.options import STORE_SETTINGS, server_url, with_settings
from attncompress.cuts.excerpt import parse_lines
from attncompress.history.text import to_bytes
from attncompress.recall.source import expander


@click.command(epilog="ID is in the first line of a cut output.")
@click.argument("id")
@click.option("--lines", metavar="A-B", help="Only these lines.")
@click.option("--pattern", metavar="REGEX", help="Only the lines that match.")
@click.option("--all", "everything", is_flag=True, help="All that was asked for, not one page of it.")
@server_url
@with_settings(*STORE_SETTINGS)
def command(
    id: str, lines: str | None, pattern: str | None, everything: bool, url: str | None, settings: dict[str, Any]
) -> None:
    start, end = parse_lines(lines)
    # Agents ask for lines or a pattern. Without either, a person or a script wants the whole text.
    paged = bool(lines or pattern) and not everything
    with expander(url, settings) as expand:
        text = expand(id, start, end, pattern=pattern, paged=paged)
    sys.stdout.buffer.write(to_bytes(text))
