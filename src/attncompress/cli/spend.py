import io
import json
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import click

from attncompress.cli.options import PATH
from attncompress.cli.spend_view import View
from attncompress.cli.terminal import note, progress_bar, writing
from attncompress.display.words import visible
from attncompress.errors import FormatError
from attncompress.pages.spend import spend_page
from attncompress.spend.files import find_files
from attncompress.spend.ledger import Ledger
from attncompress.spend.report import report
from attncompress.spend.what_if import WhatIf, sample, what_if

SAMPLE = 20


@click.command(
    epilog="Each PATH is a log, or a folder to search. With none, every client's logs on this machine are read."
)
@click.argument("paths", type=PATH, nargs=-1, metavar="[PATH]...")
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="Count from this day on.")
@click.option("--by", type=click.Choice(["day", "project", "model", "session", "tool"]), help="Print one whole list.")
@click.option("--page", type=PATH, metavar="FILE", help="Write a page with charts too.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
@click.option(
    "--sample",
    "size",
    type=click.IntRange(min=0),
    default=SAMPLE,
    metavar="N",
    help=f"Replay at most this many conversations to see what auto would have saved. 0 for none. [default: {SAMPLE}]",
)
def command(
    paths: tuple[Path, ...], since: datetime | None, by: str | None, page: Path | None, as_json: bool, size: int
) -> None:
    skipped: list[str] = []
    try:
        files = find_files(paths, skipped.append)
        if page:
            from attncompress.cli.destination import check_destination, write_private

            check_destination(page, list(files))
        ledger = _read(files, paths, since, skipped.append)
    except FormatError as error:
        raise FormatError(visible(str(error))) from None
    if skipped:
        note(visible(f"Skipped: {skipped[0]}") + f" (and {len(skipped) - 1} more; see --json)" * (len(skipped) > 1))
    if not ledger.total.requests:
        where = visible(", ".join(map(str, paths))) or "the logs on this machine"
        raise FormatError(f"found no recorded usage in {where}{f' since {since.date()}' if since else ''}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Names come in any script, and terminals do not.
    view, is_overview = View(), not (as_json or by)
    if is_overview:
        view.split(report(ledger, None, skipped))  # There is this to read while the replay runs.
    replayed = _replay(ledger, size, skipped.append) if size and (page or as_json or not by) else None
    found = report(ledger, replayed, skipped)
    if as_json:
        print(json.dumps(found, indent=2))
        if found["unpriced_models"]:
            note(visible(f"Not in the dollars, for want of a listed price: {', '.join(found['unpriced_models'])}"))
    elif by:
        view.listing(found, by)
    else:
        view.savings(found)
    if page:
        with writing(page):
            write_private(page, spend_page(found))


def _read(
    files: dict[Path, int], named: tuple[Path, ...], since: datetime | None, skip: Callable[[str], None]
) -> Ledger:
    """One file among many that cannot be read is skipped: folders hold other files too."""
    ledger = Ledger(since.timestamp() if since else None)
    with progress_bar() as bar:
        task = bar.add_task("Reading logs", total=sum(files.values()))
        for file, size in files.items():
            try:
                ledger.read(file, skip)
            except FormatError as error:
                if file in named and len(files) == 1:
                    raise
                skip(str(error))
            bar.advance(task, size)
    return ledger


def _replay(ledger: Ledger, size: int, skip: Callable[[str], None]) -> WhatIf | None:
    chosen = sample(ledger.conversations, size)
    with progress_bar() as bar:
        task = bar.add_task("Replaying through auto", total=sum(conversation.requests for conversation in chosen))
        return what_if(chosen, len(ledger.conversations), lambda: bar.advance(task), skip)
