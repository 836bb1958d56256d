"""The benchmark's figures as text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from attncompress.lab.bench.summary import Estimate, Row

Columns = Mapping[str, Callable[[Any], Estimate | float | str | None]]

CONTEXT: Columns = {
    "Sessions that compact": lambda row: row.compacting_whole_bill,
    "Compactions": lambda row: f"{row.sent_compactions:,}",
    "Recorded compactions": lambda row: f"{row.raw_compactions:,}",
    "Largest context": lambda row: f"{row.sent_largest_context:,}",
    "Largest recorded": lambda row: f"{row.raw_largest_context:,}",
}
INPUT: Columns = {
    "Tokens": lambda row: row.tokens,
    "Bill, prefix cache": lambda row: row.bill,
    "Bill, break-points": lambda row: row.breakpoint_bill,
    "Evidence": lambda row: row.all_evidence,
}
DETAIL: Columns = {
    "Worst, prefix cache": lambda row: f"{row.worst_bill:.2f}",
    "Worst, break-points": lambda row: f"{row.worst_breakpoint_bill:.2f}",
    "Cache hits": lambda row: f"{row.cache_hit_rate.value:.0%}",
    "Old evid-ence": lambda row: row.old_evidence and f"{row.old_evidence.value:.3f}",
    "Evid., break-points": lambda row: row.breakpoint_evidence and f"{row.breakpoint_evidence.value:.3f}",
    "Model tokens a run": lambda row: f"{row.model_tokens_per_run + row.llm_tokens_per_run:,.0f}",
    "Added ms, p95": lambda row: f"{row.p95_seconds * 1000:,.0f}",
}
AGREEMENT: Columns = {
    "Blocks": lambda row: f"{row['blocks']:,}",
    "Spearman": lambda row: row["spearman"],
    "Top 10% overlap": lambda row: row["top_10"],
    "Top 20% overlap": lambda row: row["top_20"],
}
KEPT: Columns = {
    "Attention": lambda row: row.attention,
    "Random": lambda row: row.random,
    "Text signals": lambda row: row.text,
}
KEPT_GAINS: Columns = {
    "Attention less random": lambda row: row.over_random,
    "Attention less text": lambda row: row.over_text,
    "Text's losses spared": lambda row: row.spared,
}


def headline(clients: Sequence[str]) -> Columns:
    def of_client(client: str) -> Callable[[Row], str]:
        return lambda row: _short(row.whole_bill_by_client[client])

    return {
        "Whole bill": lambda row: row.whole_bill,
        **{client: of_client(client) for client in clients if len(clients) > 1},
        "Median run": lambda row: f"{row.median_whole_bill:.2f}",
        "Worst run": lambda row: f"{row.worst_whole_bill:.2f}",
        "Lookups per\N{NO-BREAK SPACE}100": lambda row: _short(row.lookups_per_100, 1),
        "Recent lines": lambda row: _short(row.recent_lines_in_view),
    }


def print_table(first: str, rows: Mapping[str, Any], columns: Columns, *, markdown: bool = False) -> None:
    """In a terminal, a space or hyphen in a heading is where it may break."""
    if markdown:
        lines = [[first, *(name.replace("-", "") for name in columns)], ["---", *["--:"] * len(columns)]]
        lines += [
            [f"`{label}`", *(_cell(get(row), " ").plain for get in columns.values())] for label, row in rows.items()
        ]
        print("".join(f"| {' | '.join(line)} |\n" for line in lines))
        return
    headings = (
        Column(Text(name.replace(" ", "\n").replace("-", "-\n")), justify="right", no_wrap=True) for name in columns
    )
    table = Table(Column(first, overflow="fold"), *headings, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
    for label, row in rows.items():
        table.add_row(Text(label), *(_cell(get(row), "\n") for get in columns.values()))
    Console().print(table, "")


def remarks(rows: Sequence[Row], runs: int, simulated: int) -> Iterator[str]:
    intervals = ", with 95% intervals over sessions" if runs > 1 else ""
    yield f"Bills are shares of the uncompressed one{intervals}."
    yield "A look-up is charged wherever the agent quotes what is out of view. It is not a pass rate."
    if simulated:
        scope = f"{simulated:,} of {runs:,} sessions"
        yield f"Usage is simulated for {scope}, whose logs record none: no thinking, no pauses."
    if first := next((row for row in rows if row.raw_whole_dollars and row.method != "original"), None):
        yield (
            f"At list prices the whole bill is ${first.raw_whole_dollars:,.2f}, "
            f"and ${first.sent_whole_dollars:,.2f} with {first.method}."
        )
    if any(row.windowed and row.method.startswith("paper") for row in rows):
        yield "Histories outgrew the scoring model's context and were read in windows, so paper is approximate."
    if voiding := [row.method for row in rows if row.voided_reasoning]:
        yield f"These edit before signed thinking, which this model may refuse or discard: {', '.join(voiding)}."


def _short(estimate: Estimate | None, digits: int = 2) -> str:
    return f"{estimate.value:.{digits}f}" if estimate else ""


def _cell(value: Estimate | float | str | None, separator: str) -> Text:
    if isinstance(value, float | int):
        value = Estimate(value)
    if not isinstance(value, Estimate):
        return Text(value or "n/a")
    figure = f"{value.value:.3f}"
    if value.low is None:
        return Text(figure)
    dash = " to " if value.low < 0 else "-"
    interval = f"{value.low:.2f}{dash}{value.high:.2f}"
    return Text.assemble(figure, separator, (f"({interval})" if separator == " " else interval, "dim"))
