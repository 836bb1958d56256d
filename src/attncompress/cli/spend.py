import io
import json
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

import click

from attncompress.cli.destination import check_destination, write_private
from attncompress.cli.options import PATH
from attncompress.cli.spend_view import TerminalView
from attncompress.cli.terminal import note, progress_bar, writing
from attncompress.display.words import visible
from attncompress.errors import FormatError, SettingsError, StoreError
from attncompress.pages.spend import spend_page
from attncompress.settings import load_settings
from attncompress.spend.files import find_files
from attncompress.spend.proxied import add_store_counts, read_tallies
from attncompress.spend.reading import read_files
from attncompress.spend.report import Report, report
from attncompress.spend.selection import Selection, parse_moment
from attncompress.spend.totals import SpendTotals
from attncompress.spend.what_if import WhatIf, sample, what_if

SAMPLE_SIZE = 20
LISTS = ("advice", "day", "project", "model", "session", "tool")


@click.command(
    epilog="Each PATH is a log, or a folder to search. With none, every client's logs on this machine are read. "
    "WHEN is a day such as 2026-12-01, or a time ago such as 12h, 7d or 2w."
)
@click.argument("paths", type=PATH, nargs=-1, metavar="[PATH]...")
@click.option("--since", metavar="WHEN", help="Count from this day or time on.")
@click.option("--until", metavar="WHEN", help="Count up to this time, or to the end of this day.")
@click.option("--project", metavar="FOLDER", help="Count one project, by its folder's name or path.")
@click.option("--session", metavar="ID", help="Count one session, by its id or the start of it.")
@click.option("--by", type=click.Choice(LISTS), help="Print one whole list.")
@click.option("--page", type=PATH, metavar="FILE", help="Write a page with charts too.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
@click.option(
    "--sample",
    "sample_size",
    type=click.IntRange(min=0),
    default=SAMPLE_SIZE,
    show_default=True,
    metavar="N",
    help="Sample this many conversations, and replay them to see what cuts would have saved. 0 for none.",
)
def command(
    *,
    paths: tuple[Path, ...],
    since: str | None,
    until: str | None,
    project: str | None,
    session: str | None,
    by: str | None,
    page: Path | None,
    as_json: bool,
    sample_size: int,
) -> None:
    selection = Selection(
        since=_moment("--since", since),
        until=_moment("--until", until, end_of_day=True),
        project=project,
        session=session,
    )
    skipped: list[str] = []
    try:
        totals = _read_logs(paths, selection, page=page, skip=skipped.append)
    except FormatError as error:
        raise FormatError(visible(str(error))) from None
    _read_store(totals, skip=skipped.append)
    _note_skipped(skipped)
    if not totals.total.requests:
        filters = {"of project": project, "of session": session, "since": since, "until": until}
        raise FormatError(_nothing_found(paths, filters))

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Names come in any script, and terminals do not.
    view = TerminalView()
    is_overview = not (as_json or by)
    if is_overview:
        # The user can read this while the replay runs.
        view.show_split(report(totals, auto=None, skipped=skipped))
    auto = None
    if sample_size and (page or as_json or by in (None, "advice")):
        auto = _replay(totals, sample_size, skip=skipped.append)
    figures = report(totals, auto=auto, skipped=skipped)
    if as_json:
        _print_json(figures)
    elif by:
        view.show_list(figures, by)
    else:
        view.show_top_advice(figures)
    if page:
        with writing(page):
            write_private(page, spend_page(figures))


def _moment(option: str, text: str | None, *, end_of_day: bool = False) -> float | None:
    if text is None:
        return None
    try:
        return parse_moment(text, now=datetime.now(), end_of_day=end_of_day)
    except ValueError:
        problem = "give a day such as 2026-12-01, or a time ago such as 12h, 7d or 2w"
        raise click.BadParameter(problem, param_hint=option) from None


def _read_logs(
    paths: Sequence[Path], selection: Selection, *, page: Path | None, skip: Callable[[str], None]
) -> SpendTotals:
    """Add up the logs. One file among many that cannot be read is skipped, since folders hold other files too."""
    files = find_files(paths, skip)
    if page:
        check_destination(page, list(files))
    totals = SpendTotals(selection)
    with progress_bar() as bar:
        task = bar.add_task("Reading logs", total=sum(files.values()))
        for file, found in read_files(files, selection):
            totals.add(file, found.logs)
            for reason in found.skipped:
                skip(reason)
            if found.error and file in paths and len(files) == 1:
                raise found.error
            if found.error:
                skip(str(found.error))
            bar.advance(task, files[file])
    return totals


def _read_store(totals: SpendTotals, *, skip: Callable[[str], None]) -> None:
    """Add what the proxy's store knows. The report is of use without it."""
    try:
        tallies = read_tallies(load_settings())
    except (SettingsError, StoreError) as error:
        skip(f"the proxy's store: {error}")
    else:
        add_store_counts(totals, tallies)


def _replay(totals: SpendTotals, sample_size: int, *, skip: Callable[[str], None]) -> WhatIf | None:
    conversations = totals.replayable()
    chosen = sample(conversations, sample_size)
    with progress_bar() as bar:
        task = bar.add_task("Replaying through auto", total=sum(conversation.requests for conversation in chosen))
        return what_if(chosen, conversations, lambda requests: bar.advance(task, requests), skip)


def _note_skipped(skipped: Sequence[str]) -> None:
    if not skipped:
        return
    message = f"Skipped: {skipped[0]}"
    if len(skipped) > 1:
        message += f" (and {len(skipped) - 1} more; see --json)"
    note(visible(message))


def _nothing_found(paths: Sequence[Path], filters: dict[str, str | None]) -> str:
    words = ["found no recorded usage in", ", ".join(map(str, paths)) or "the logs on this machine"]
    words += [f"{name} {value}" for name, value in filters.items() if value is not None]
    return visible(" ".join(words))


def _print_json(figures: Report) -> None:
    print(json.dumps(figures, indent=2))
    if figures["unpriced_models"]:
        note(visible(f"Not in the dollars, for want of a listed price: {', '.join(figures['unpriced_models'])}"))
