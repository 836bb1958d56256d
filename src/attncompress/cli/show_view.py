"""One session's report in a terminal of 80 columns."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table

from attncompress.cli.tables import figure_column, plain_console, table
from attncompress.cuts.render import readable
from attncompress.display.words import dollars, plural, printable, visible
from attncompress.history.quotes import bare_line
from attncompress.stats.report import ListedCut, SessionReport

PREVIEW_CHARS = 400
"""How much of an output's start is made into the line by which the user can tell it."""
TOOL_COLUMNS = 14


def print_report(report: SessionReport) -> None:
    console = plain_console()
    _print_heading(console, report)
    if report.edits:
        _print_edits(console, report)
    if report.cuts:
        _print_cuts(console, report)
    if report.notes:
        console.print("", *report.notes, sep="\n")
    if report.obstacles:
        _print_obstacles(console, report)
    if report.cuts:
        would = " would have" if report.counts.is_shadow else ""
        console.print(f"\nTo see an output as the agent{would} got it: attncompress show {report.cuts[0].cut.id}")


def _print_heading(console: Console, report: SessionReport) -> None:
    counts = report.counts
    console.print(visible(report.session.title), style="bold")
    console.print(f"Session {visible(report.session.id)}")
    if report.mode:
        console.print(report.mode)
    paid = f" Paid {dollars(counts.paid_usd)}." if counts.is_priced else ""
    requests = plural(round(counts["requests"]), "request")
    console.print(f"{requests}.{paid} {counts.verb} about {counts.saving} of the whole bill.")
    console.print(f"Signs of harm: {counts.signs}.", *counts.remarks(), sep="\n")


def _print_edits(console: Console, report: SessionReport) -> None:
    console.print("\nEdits that would have been made" if report.counts.is_shadow else "\nEdits", style="bold")
    for edit in report.edits:
        console.print(f"{report.place(edit.conversation, edit.turn)}: {report.price(edit)}")
        console.print(_indented("\n".join(report.details(edit))))


def _print_cuts(console: Console, report: SessionReport) -> None:
    """A table for each reason, so that a row has room for its output's first words."""
    for reason in dict.fromkeys(listed.cut.reason for listed in report.cuts):
        alike = [listed for listed in report.cuts if listed.cut.reason == reason]
        cut = "Would have been cut" if report.counts.is_shadow else "Cut"
        console.print(f"\n{cut} because {reason.value}: {plural(len(alike), 'output')}", style="bold")
        console.print(_cuts_table(report, alike))


def _cuts_table(report: SessionReport, cuts: list[ListedCut]) -> Table:
    rows = table(
        Column("Where", no_wrap=True),
        Column("Id", no_wrap=True),
        Column("Tool", no_wrap=True, max_width=TOOL_COLUMNS),
        figure_column("Lines kept"),
        Column("Starts with", no_wrap=True, ratio=1),
    )
    rows.expand = True
    for listed in cuts:
        lines = report.line_count(listed.cut)
        kept = f"{listed.kept_lines:,} of {lines:,}" if lines else f"{listed.kept_lines:,}"
        rows.add_row(listed.place, listed.cut.id, visible(listed.tool), kept, _preview(report, listed))
    return rows


def _preview(report: SessionReport, listed: ListedCut) -> str:
    original = report.original(listed.cut)
    if original is None:
        return "(no longer in the store)"
    _, text = original
    lines = printable(readable(text[:PREVIEW_CHARS])).split("\n")
    return visible(" ".join(filter(None, map(bare_line, lines))))


def _print_obstacles(console: Console, report: SessionReport) -> None:
    amount = "no more" if report.counts.has_cuts else "nothing"
    console.print(f"\nWhy {amount} {report.was} cut", style="bold")
    for obstacle in report.obstacles:
        console.print(f"On {plural(obstacle.requests, 'request')}, {obstacle.reason}.")
        if obstacle.remedy:
            console.print(_indented(obstacle.remedy))


def _indented(text: str) -> Padding:
    return Padding(text, (0, 0, 0, 2), expand=False)
