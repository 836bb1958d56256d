"""`attncompress stats`: what the proxy and the adapters have saved."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table

from attncompress.cli.options import POSITIVE, STORE_SETTINGS, with_settings
from attncompress.display.words import dollars, plural, visible
from attncompress.settings import load_settings
from attncompress.stats.counts import Counts, sum_of
from attncompress.stats.summary import AGEING, BASIS, DETAIL_DAYS, IN_SHADOW, Cost, Summary
from attncompress.store import open_store


@click.command()
@click.option("--rows", type=POSITIVE, default=10, show_default=True, metavar="N", help="The most rows in each list.")
@click.option("--json", "as_json", is_flag=True, help="Print every count as JSON.")
@with_settings(*STORE_SETTINGS)
def command(rows: int, as_json: bool, settings: dict[str, Any]) -> None:
    tallies = open_store(load_settings(**settings)).tallies(None)
    real = Summary(tallies)
    shadow = Summary(tallies, shadow=True)
    if as_json:
        first = real if real.days else shadow
        print(json.dumps({**first.as_json(), "shadow": shadow.as_json()}, indent=2))
        return
    if not tallies:
        print("No request has come through yet. Start an agent with `attncompress wrap` or `attncompress serve`.")
        return
    console = Console(highlight=False, markup=False, emoji=False)
    for summary in (real, shadow):
        if summary.days:
            _print_summary(console, summary, most_rows=rows)
    console.print(BASIS, AGEING, sep="\n")


def _print_summary(console: Console, summary: Summary, *, most_rows: int) -> None:
    total = summary.total
    if summary.shadow:
        console.print(IN_SHADOW)
    console.print(f"{total.verb} about {total.saving} of the whole bill.", total.tokens, *total.remarks(), "", sep="\n")

    days = list(summary.days.items())
    day_rows = days[:most_rows]
    earlier = [counts for _, counts in days[most_rows:]]
    if earlier:
        day_rows.append((plural(len(earlier), "earlier day"), sum_of(earlier)))
    console.print(_counts_table("Day", day_rows, total), "")

    sessions = list(summary.sessions.values())[:most_rows]
    if sessions:
        session_rows = [(f"{visible(session.title)}\n{visible(session.id)}", session.counts) for session in sessions]
        console.print(_counts_table("Session", session_rows + summary.remainder(sessions), total), "")
    if summary.misses:
        console.print(_costs_table("Cache misses", summary.misses[:most_rows]), "")
    if summary.unused_tools:
        console.print(_costs_table(f"Tools not called in {DETAIL_DAYS} days", summary.unused_tools[:most_rows]), "")


def _counts_table(label: str, rows: Iterable[tuple[str, Counts]], total: Counts) -> Table:
    # Names wrap in a narrow terminal, and figures are never cut short.
    figures = [Column(heading, justify="right", no_wrap=True) for heading in total.cells()]
    table = _table(Column(label, overflow="fold"), *figures)
    for name, counts in [*rows, ("All", total)]:
        table.add_row(name, *counts.cells().values())
    return table


def _costs_table(label: str, costs: Sequence[Cost]) -> Table:
    table = _table(Column(label, overflow="fold"), Column("Cost", justify="right", no_wrap=True), Column(""))
    for cost in costs:
        table.add_row(visible(cost.name), dollars(cost.usd) if cost.usd else "no price", cost.remark)
    return table


def _table(*columns: Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
