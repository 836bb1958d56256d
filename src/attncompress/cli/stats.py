import json
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table

from attncompress.cli.options import POSITIVE, STORE_SETTINGS, with_settings
from attncompress.display.words import dollars, visible
from attncompress.settings import load_settings
from attncompress.stats.counts import COLUMNS, Counts
from attncompress.stats.summary import AGEING, BASIS, DETAIL_DAYS, Cost, Summary
from attncompress.store import open_store


@click.command()
@click.option("--rows", type=POSITIVE, default=10, show_default=True, metavar="N", help="The most rows in each list.")
@click.option("--json", "as_json", is_flag=True, help="Print every count as JSON.")
@with_settings(*STORE_SETTINGS)
def command(rows: int, as_json: bool, settings: dict[str, Any]) -> None:
    summary = Summary(open_store(load_settings(**settings)).tallies(None))
    if as_json:
        print(json.dumps(summary.as_json(), indent=2))
        return
    if not summary.days:
        print("No request has come through yet. Start an agent with `attncompress wrap` or `attncompress serve`.")
        return
    console, total = Console(highlight=False, markup=False, emoji=False), summary.total
    console.print(f"{total.verb} about {total.saving} of the whole bill.", total.tokens, "", sep="\n")
    console.print(_table("Day", [*islice(summary.days.items(), rows), ("All", total)]), "")
    sessions = [
        (f"{visible(summary.names[name].title)}\n{name}", counts)
        for name, counts in islice(summary.conversations.items(), rows)
    ]
    if sessions:
        console.print(_table("Session", sessions), "")
    for heading, costs in (
        ("Cache misses", summary.misses),
        (f"Tools not called in {DETAIL_DAYS} days", summary.unused_tools),
    ):
        if costs:
            console.print(_costs(heading, costs[:rows]), "")
    console.print("\n".join([BASIS, AGEING, *total.remarks()]))


def _table(label: str, rows: Iterable[tuple[str, Counts]]) -> Table:
    # Names wrap in a narrow terminal, and figures are never cut short.
    table = _empty(Column(label, overflow="fold"), *(Column(name, justify="right", no_wrap=True) for name in COLUMNS))
    for name, counts in rows:
        table.add_row(name, *(cell(counts) for cell in COLUMNS.values()))
    return table


def _costs(label: str, costs: Sequence[Cost]) -> Table:
    table = _empty(Column(label, overflow="fold"), Column("Cost", justify="right", no_wrap=True), Column(""))
    for cost in costs:
        table.add_row(visible(cost.name), dollars(cost.usd) if cost.usd else "-", cost.remark)
    return table


def _empty(*columns: Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
