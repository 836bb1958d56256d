"""`attncompress stats`: what the proxy and the adapters have saved."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Column, Table

from attncompress.cli.options import PATH, POSITIVE, STORE_SETTINGS, with_settings
from attncompress.cli.tables import figure_column, plain_console, table
from attncompress.display.words import dollars, plural, visible
from attncompress.errors import SettingsError
from attncompress.settings import load_settings
from attncompress.stats.comparison import Comparison
from attncompress.stats.counts import Counts, sum_of
from attncompress.stats.summary import AGEING, BASIS, DETAIL_DAYS, IN_SHADOW, Cost, Summary
from attncompress.stats.trial import trial_sessions
from attncompress.store import open_store


@click.command(
    epilog="Each FILE is what `stats --holdout --json` printed. With any, they are pooled in place of your store."
)
@click.argument("files", type=PATH, nargs=-1, metavar="[FILE]...")
@click.option("--holdout", "only_holdout", is_flag=True, help="Only compare the arms. Its JSON has no id and no name.")
@click.option("--rows", type=POSITIVE, default=10, show_default=True, metavar="N", help="The most rows in each list.")
@click.option("--json", "as_json", is_flag=True, help="Print every count as JSON.")
@with_settings(*STORE_SETTINGS)
def command(files: tuple[Path, ...], only_holdout: bool, rows: int, as_json: bool, settings: dict[str, Any]) -> None:
    if files and not only_holdout:
        raise SettingsError("to pool the hold-outs in these files, add --holdout")
    if files:
        from attncompress.stats.pooling import pooled  # It loads pydantic.

        _show_comparison(Comparison(pooled(files)), as_json=as_json)
        return
    tallies = open_store(load_settings(**settings)).tallies(None)
    comparison = Comparison(trial_sessions(tallies))
    if only_holdout:
        _show_comparison(comparison, as_json=as_json)
        return
    real = Summary(tallies)
    shadow = Summary(tallies, shadow=True)
    if as_json:
        first = real if real.days else shadow
        print(json.dumps({**first.as_json(), "shadow": shadow.as_json(), "holdout": comparison.as_json()}, indent=2))
        return
    if not tallies:
        print("No request has come through yet. Start an agent with `attncompress wrap` or `attncompress serve`.")
        return
    console = plain_console()
    for summary in (real, shadow):
        if summary.days:
            _print_summary(console, summary, most_rows=rows)
    console.print(BASIS, AGEING, sep="\n")
    if comparison.sessions:
        console.print()
        _show_comparison(comparison, as_json=False)


def _show_comparison(comparison: Comparison, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(comparison.as_json(), indent=2))
        return
    console = plain_console()
    if not comparison.sessions:
        console.print("No session has been in a hold-out. To begin one, run `attncompress enable --holdout 0.5`.")
        return
    rates = table(Column("Hold-out"), *map(figure_column, comparison.HEADINGS))
    for cells in comparison.table():
        rates.add_row(*cells)
    console.print(rates, "", comparison.BASIS, sep="\n")
    console.print(comparison.sentence, style="bold")


def _print_summary(console: Console, summary: Summary, *, most_rows: int) -> None:
    total = summary.total
    if summary.shadow:
        console.print(IN_SHADOW)
    console.print(f"{total.verb} about {total.saving} of the whole bill.", total.tokens, sep="\n")
    console.print(f"Signs of harm: {total.signs}.", *total.remarks(), "", sep="\n")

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
    drawn = table(Column(label, overflow="fold"), *map(figure_column, total.cells()))
    for name, counts in [*rows, ("All", total)]:
        drawn.add_row(name, *counts.cells().values())
    return drawn


def _costs_table(label: str, costs: Sequence[Cost]) -> Table:
    drawn = table(Column(label, overflow="fold"), figure_column("Cost"), Column(""))
    for cost in costs:
        drawn.add_row(visible(cost.name), dollars(cost.usd) if cost.usd else "no price", cost.remark)
    return drawn
