"""The plot of the whole bill against what it costs the agent."""

from collections.abc import Sequence
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

from attncompress.errors import SettingsError
from attncompress.lab.bench.summary import Estimate, Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SUFFIXES = (".png", ".svg", ".pdf")

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_AUTO_COLOURS = ("#0072B2", "#009E73", "#56B4E9", "#CC79A7", "#E69F00", "#7B52AB")
_PAPER_COLOUR, _BASELINE_COLOUR = "#D55E00", "#6B7280"
_BASELINE_MARKERS = "sD^vPX*ph"
_STYLE = {
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.12,
    "svg.fonttype": "none",
    "svg.hashsalt": "attncompress",
    "text.parse_math": False,
}
_TICKS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2, 1.5, 2, 3, 4, 6, 10)


def check_plot(path: Path) -> None:
    """Fail before the benchmark runs, not after."""
    if path.suffix.lower() not in SUFFIXES:
        raise SettingsError(f"cannot plot to {path}: the name must end in {', '.join(SUFFIXES)}")
    if not find_spec("matplotlib"):
        raise SettingsError("--plot needs the matplotlib package: install the extra `plot`")


def save_plot(rows: Sequence[Row], subtitle: str, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):  # type: ignore[arg-type, unused-ignore]
        figure = Figure(figsize=(10, 4.4 + 0.08 * len(rows)), dpi=130, layout="constrained")
        lookups, recent = figure.subplots(1, 2)
        for row, look in zip(rows, _looks(rows), strict=True):
            _point(lookups, row.whole_bill, row.lookups_per_100, row.method, *look)
            _point(recent, row.whole_bill, row.recent_lines_in_view, row.method, *look)
        _frame(lookups, "Look-ups per 100 requests (lower is better)")
        _frame(recent, "Recent lines in view (higher is better)")
        lookups.set_ylim(bottom=-0.03 * lookups.get_ylim()[1])
        figure.suptitle(subtitle, size=10, color="#374151")
        figure.legend(*lookups.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
        figure.savefig(path)


def _looks(rows: Sequence[Row]) -> list[tuple[str, str]]:
    """A colour and a marker for each row."""
    colours, markers = cycle(_AUTO_COLOURS), cycle(_BASELINE_MARKERS)
    return [
        (next(colours), "o")
        if row.method.startswith("auto")
        else (_PAPER_COLOUR if row.method.startswith("paper") else _BASELINE_COLOUR, next(markers))
        for row in rows
    ]


def _point(axes: "Axes", bill: Estimate | None, kept: Estimate | None, label: str, colour: str, marker: str) -> None:
    if bill and kept:
        if bill.low is not None and kept.low is not None:
            axes.errorbar(bill.value, kept.value, _arms(kept), _arms(bill), "none", ecolor=colour, lw=1, alpha=0.55)
        axes.plot(bill.value, kept.value, marker, color=colour, label=label, ms=9, mec="white", mew=0.8, zorder=3)
        # Variants of a method lie close together, and are left to the legend.
        if colour == _BASELINE_COLOUR and " " not in label:
            axes.annotate(label, (bill.value, kept.value), (6, 5), textcoords="offset points", color=colour, size=9)


def _arms(estimate: Estimate) -> list[list[float]]:
    return [[abs(estimate.value - (end or 0))] for end in (estimate.low, estimate.high)]


def _frame(axes: "Axes", title: str) -> None:
    # Bills are ratios, and one that is four times too high would squeeze all the savings into a corner.
    axes.set_xscale("log")
    left, right = axes.get_xlim()
    left, right = min(left, 0.95), max(right, 1.05)
    ticks = [tick for tick in _TICKS if left <= tick <= right]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlim(left, right)
    axes.axvspan(1, right, color=_PAPER_COLOUR, alpha=0.07, lw=0)
    axes.axvline(1, color=_BASELINE_COLOUR, lw=0.8, ls="--")
    axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
    axes.set_xlabel("Whole bill, as a share of the uncompressed one (log scale)")
    axes.grid(color="#E5E7EB", lw=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
