import json
from collections.abc import Mapping
from itertools import islice
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table

from attncompress.cli.options import POSITIVE, STORE_SETTINGS, with_settings
from attncompress.settings import load_settings
from attncompress.stats.counts import COLUMNS, Counts, Summary
from attncompress.store import open_store


@click.command()
@click.option(
    "--rows", type=POSITIVE, default=10, show_default=True, metavar="N", help="The most days and conversations to list."
)
@click.option("--json", "as_json", is_flag=True, help="Print every count as JSON.")
@with_settings(*STORE_SETTINGS)
def command(rows: int, as_json: bool, settings: dict[str, Any]) -> None:
    summary = Summary(open_store(load_settings(**settings)).tallies(None))
    if as_json:
        print(json.dumps(vars(summary), indent=2))
        return
    if not summary.days:
        print("No request has come through yet. Start an agent with `attncompress wrap` or `attncompress serve`.")
        return
    console = Console(highlight=False, markup=False)
    console.print(_table("Day", {**dict(islice(summary.days.items(), rows)), "All": summary.total}), "")
    if summary.conversations:
        console.print(_table("Conversation", dict(islice(summary.conversations.items(), rows))), "")
    note = "Saved: an estimated share of the input bill, net of cache rewrites."
    console.print("\n".join([note, *summary.total.remarks()]))


def _table(label: str, rows: Mapping[str, Counts]) -> Table:
    # Figures wrap in a narrow terminal, and are never cut short.
    columns = (Column(name.replace(" ", "\n"), justify="right", overflow="fold") for name in COLUMNS)
    table = Table(
        Column(label, no_wrap=True),
        *columns,
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 0, 0, 1),
        pad_edge=False,
    )
    for name, counts in rows.items():
        table.add_row(name, *(cell(counts) for cell in COLUMNS.values()))
    return table
