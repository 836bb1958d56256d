"""`spend` in a terminal. All of it fits one screen, and a larger screen shows more."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from attncompress.display.words import dollars, percent, visible
from attncompress.pages.spend import QUOTA, Row, rows, sample, scope, warnings
from attncompress.spend.report import PARTS, Report

NARROW, WIDEST = 76, 120
BAR = 12
TALL = 30
"""From this many lines on, there is room for sessions and for more advice."""


class View:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)
        self._console.width = min(self._console.width, WIDEST)
        self._is_tall = self._console.height >= TALL
        self._advice = 4 if self._is_tall else 2

    def split(self, report: Report) -> None:
        self._heading(report)
        parts = rows(report, "part")
        details = {PARTS["tool_output"][0]: rows(report, "tool"), PARTS["cache_misses"][0]: rows(report, "miss")}
        total = report["total_usd"]
        self._bars([(n, usd, _leaders(details.get(n, []), total) or about) for n, usd, about in parts], total)
        # The heading, the advice, the blank lines and the shell's next prompt take the rest.
        notes = sum(len(Text(warning).wrap(self._console, self._console.width)) for warning in warnings(report))
        room = self._console.height - len(parts) - notes - 2 * bool(report["skipped"]) - self._advice - 10
        count = min(max((room - 2) // 2 if self._is_tall else room, 1), 7)
        kinds = ("day", "project", "model")
        for some in [kinds] if self._console.width >= NARROW else [(kind,) for kind in kinds]:
            self._side_by_side({f"By {kind}": rows(report, kind)[:count] for kind in some})
        if self._is_tall:
            self._console.print("\nDearest sessions", style="bold")
            self._bars(rows(report, "session")[:count], total, width=0)

    def savings(self, report: Report) -> None:
        found = [(a["saved_usd"], a["action"], a["setting"], a["client"]) for a in report["advice"][: self._advice]]
        if auto := report["auto"]:
            found.insert(0, (auto["saved_usd"], "Cut old tool output", "attncompress wrap AGENT", sample(report)))
        if found:
            self._console.print("\nWould have saved (simulated, and not to be added up)", style="bold")
            table = _table("right", "right", "left", "left")
            room = self._console.width - max(len(row[1]) for row in found) - len(dollars(report["total_usd"])) - 9
            for usd, action, setting, remark in found:
                how = Text.assemble((setting, "cyan"), (f" ({remark})", "dim"))
                # A long setting tells its client well enough, and must not be cut short.
                if len(how) > room and "=" in setting:
                    how = how[: len(setting)]
                table.add_row(dollars(usd), percent(usd, report["total_usd"]), action, how)
            table.columns[-1].overflow = "fold"
            self._console.print(table)
        self._console.print("More: --page spend.html, --by day|project|model|session|tool, --json", style="dim")

    def listing(self, report: Report, kind: str) -> None:
        self._heading(report)
        self._bars(rows(report, kind), report["total_usd"], width=0 if kind == "session" else BAR)

    def _heading(self, report: Report) -> None:
        self._console.print(
            Text.assemble((f"{dollars(report['total_usd'])} at list prices", "bold"), ": ", scope(report))
        )
        self._console.print(QUOTA, style="dim")
        for warning in warnings(report):
            self._console.print(visible(warning), style="yellow")
        self._console.print()

    def _bars(self, found: Sequence[Row], total: float, width: int = BAR) -> None:
        table, most = _table("left", "right", "right", "left"), max((usd for _, usd, _ in found), default=0)
        block = "#" if self._console.options.ascii_only else "█"
        for name, usd, remark in found:
            bar = (block * round(width * usd / (most or 1))).ljust(width + bool(width))
            rest = Text.assemble((bar, "blue"), (visible(remark), "dim"), no_wrap=True)
            table.add_row(_short(name, self._console.width // 2), dollars(usd), percent(usd, total), rest)
        self._console.print(table)

    def _side_by_side(self, lists: dict[str, list[Row]]) -> None:
        """Narrow lists leave their room to the later ones."""
        outer, tables, free = Table.grid(padding=(0, 3)), [], self._console.width + 3
        for number, (title, found) in enumerate(lists.items()):
            tables.append(table := _table("left", "right"))
            table.add_row(Text(title, "bold"))
            amounts = max(len(dollars(usd)) for _, usd, _ in found)
            room = min(free // (len(lists) - number) - amounts - 5, max(len(row[0]) for row in found))
            free -= max(room, len(title)) + amounts + 5
            for name, usd, remark in found:
                table.add_row(_short(name, max(room, 10)), "?" if "no listed price" in remark else dollars(usd))
        outer.add_row(*tables)
        self._console.print()
        self._console.print(outer)


def _table(*sides: str) -> Table:
    """Only the last column gives way."""
    columns = [Column(justify="right" if side == "right" else "left", no_wrap=True) for side in sides]
    columns[-1].no_wrap = sides[-1] == "right"
    return Table.grid(*columns, padding=(0, 2))


def _short(name: str, width: int) -> Text:
    text = Text(visible(name))
    text.truncate(width, overflow="ellipsis")
    return text


def _leaders(found: Sequence[Row], total: float) -> str:
    return ", ".join(f"{name} {percent(usd, total)}" for name, usd, _ in found[:3])
