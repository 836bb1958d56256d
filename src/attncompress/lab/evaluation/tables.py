"""A summary as Markdown, aligned so that it also reads well in a terminal."""

from collections.abc import Iterator, Sequence

from attncompress.lab.bench.summary import Estimate
from attncompress.lab.evaluation.summary import Comparison, Row, Summary

# Heading, measure, unit, decimals, and whether its interval is shown. The JSON file has them all.
_COLUMNS = (
    ("Pass %", "pass_percent", 1, 1, True),
    ("Steps", "steps", 1, 1, False),
    ("Steps (passed)", "steps_of_passed", 1, 1, False),
    ("Recalls", "recalls", 1, 2, False),
    ("Input k", "input_tokens", 1000, 1, False),
    ("Cached k", "cached_tokens", 1000, 1, False),
    ("Output k", "output_tokens", 1000, 1, False),
    ("Agent $", "agent_cost", 1, 4, False),
    ("Compr. $", "compression_cost", 1, 4, False),
    ("Total $", "total_cost", 1, 4, True),
    ("Agent s", "agent_seconds", 1, 1, False),
    ("Compr. s", "compression_seconds", 1, 1, False),
)


def markdown(summary: Summary, remarks: Sequence[str]) -> str:
    return "\n\n".join([*_sections(summary), *remarks]) + "\n"


def _sections(summary: Summary) -> Iterator[str]:
    if summary.rows:
        yield _results("Means", summary.rows)
    if len(summary.languages) > 1:
        yield from (_results(f"Language {language}: means", rows) for language, rows in summary.languages.items())
    if summary.comparisons:
        heads = ["Method", "Pass, points", "Tasks gained", "Tasks lost", "p (sign test)", "Total cost, %"]
        yield "Against the uncompressed run, task by task, with 95% intervals over tasks:"
        yield _table(heads, [_compared(comparison) for comparison in summary.comparisons])
    if summary.crashed:
        yield "Crashed, and counted as failed (--retry-crashed runs them again):"
        yield "\n".join(f"- {one.method}, {one.task}, repeat {one.repeat}: {one.error}" for one in summary.crashed)


def _results(title: str, rows: Sequence[Row]) -> str:
    cells = [[row.method, *(_cell(row.measures[name], *style) for _, name, *style in _COLUMNS)] for row in rows]
    legend = "; ± is a 95% interval over repeats" if "±" in cells[0][1] else ""
    table = _table(["Method", *(column[0] for column in _COLUMNS)], cells)
    return f"{title} per attempt (n = {rows[0].attempts} for each method{legend}):\n\n{table}"


def _cell(estimate: Estimate | None, unit: int, decimals: int, with_interval: int) -> str:
    if estimate is None:
        return "-"
    text = f"{estimate.value / unit:.{decimals}f}"
    if with_interval and estimate.high is not None:
        return f"{text} ± {(estimate.high - estimate.value) / unit:.{decimals}f}"
    return text


def _compared(one: Comparison) -> list[str]:
    counts = [str(one.gained), str(one.lost), f"{one.p_value:.3f}"]
    return [one.method, _change(one.pass_points), *counts, _change(one.cost_percent)]


def _change(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    interval = "" if estimate.low is None else f" ({estimate.low:+.1f} to {estimate.high:+.1f})"
    return f"{estimate.value:+.1f}{interval}"


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    first, *others = widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in others)]
    lines = ([line[0].ljust(first), *map(str.rjust, line[1:], widths[1:])] for line in (heads, rule, *rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
