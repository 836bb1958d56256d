"""The console and the style of tables that `stats` and `show` share."""

from rich import box
from rich.console import Console
from rich.table import Column, Table


def plain_console() -> Console:
    """One that prints names and outputs as text, whatever they hold."""
    return Console(highlight=False, markup=False, emoji=False)


def table(*columns: Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)


def figure_column(heading: str) -> Column:
    """Names wrap in a narrow terminal, and figures are never cut short."""
    return Column(heading, justify="right", no_wrap=True)
