import sys
from typing import Annotated, Any

import typer

from attncompress.cli.options import STORE_SETTINGS, ServerUrl, with_settings
from attncompress.cuts.excerpt import parse_lines
from attncompress.history.text import to_bytes
from attncompress.recall.source import expander


@with_settings(*STORE_SETTINGS)
def command(
    id: Annotated[str, typer.Argument(metavar="ID", help="The id in the first line of a cut output.")],
    lines: Annotated[str | None, typer.Option(metavar="A-B", help="Only these lines.")] = None,
    pattern: Annotated[str | None, typer.Option(metavar="REGEX", help="Only the lines that match.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="All that was asked for, not one page of it.")] = False,
    url: ServerUrl = None,
    *,
    settings: dict[str, Any],
) -> None:
    start, end = parse_lines(lines)
    # Agents ask for lines or a pattern. Without either, a person or a script wants the whole text.
    paged = bool(lines or pattern) and not everything
    with expander(url, settings) as expand:
        text = expand(id, start, end, pattern=pattern, paged=paged)
    sys.stdout.buffer.write(to_bytes(text))
