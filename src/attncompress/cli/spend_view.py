"""`spend` in a terminal. The overview fits one screen, and a larger screen shows more."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from attncompress.display.words import dollars, percent, visible
from attncompress.pages import spend as wording
from attncompress.pages.spend import Row
from attncompress.spend.report import PARTS, Report

NARROW_COLUMNS = 76
"""On a narrower screen, lists stand below each other."""
MOST_COLUMNS = 120
TALL_LINES = 30
"""From this many lines on, there is room for sessions and for more advice."""
BAR_COLUMNS = 12
MOST_ROWS = 7
FRAME_LINES = 10
"""The overview's headings, blank lines and closing hints, and the shell's next prompt."""
SHORT_ID_CHARS = 13
"""Codex's ids begin with the time, and this many characters tell them apart to the millisecond."""


class TerminalView:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)
        self._console.width = min(self._console.width, MOST_COLUMNS)
        self._is_tall = self._console.height >= TALL_LINES
        self._lines_for_advice = self._console.height

    def show_split(self, report: Report) -> None:
        """The first half of the overview: where the money went."""
        self._heading(report)
        total = report["total_usd"]
        leaders = {
            PARTS["tool_output"].title: _leaders(wording.rows(report, "tool"), total),
            PARTS["cache_misses"].title: _leaders(wording.rows(report, "miss"), total),
        }
        parts = [row._replace(remark=leaders.get(row.name) or row.remark) for row in wording.rows(report, "part")]
        self._bars(parts, total)

        count = self._share_out_lines(report, lines_used=len(parts))
        lists = {f"By {kind}": wording.rows(report, kind)[:count] for kind in ("day", "project", "model")}
        if self._console.width >= NARROW_COLUMNS:
            self._side_by_side(lists)
        else:
            for title, rows in lists.items():
                self._side_by_side({title: rows})
        if len(report["sessions"]) == 1:
            self._console.print()
            self._session(report["sessions"][0])
        elif self._is_tall:
            self._console.print("\nDearest sessions (--session ID shows one)", style="bold")
            self._bars([_session_row(session) for session in report["sessions"][:count]], total, bar_columns=0)

    def show_top_advice(self, report: Report) -> None:
        """The second half of the overview: as many of the largest savings as fit."""
        remarks = wording.remarks_on_compression(report)
        lines: list[Text] = []
        rest = list(report["advice"])
        while rest:
            more = self._lines_of_tip(rest[0], report)
            if lines and len(lines) + len(more) + len(remarks) > self._lines_for_advice:
                break
            lines += more
            del rest[0]
        if lines:
            self._console.print("\nWould have saved (estimates, not to be added up)", style="bold")
        for line in lines:
            self._console.print(line, no_wrap=True, overflow="ellipsis")
        for remark in remarks:
            self._console.print(remark, style="dim")
        if rest:
            largest = dollars(rest[0]["saved_usd"])
            self._console.print(f"--by advice shows all in full, with {len(rest)} more (the next saves {largest}).")
        elif lines:
            self._console.print("--by advice shows them in full.")
        self._console.print("More: --page spend.html, --by day|project|model|session|tool, --json", style="dim")

    def show_list(self, report: Report, kind: str) -> None:
        """One whole list, however long."""
        self._heading(report)
        if kind == "advice":
            for tip in report["advice"]:
                self._tip(tip, report)
            for remark in [*wording.remarks_on_compression(report), wording.remark_on_advice(report)]:
                self._console.print(remark, style="dim")
        elif kind == "session":
            for session in report["sessions"]:
                share = percent(session["usd"], report["total_usd"])
                self._unwrapped(f"{dollars(session['usd'])}  {share}  {wording.session_title(session)}", "bold")
                self._unwrapped(wording.session_summary(session))
                self._session(session)
                self._console.print()
        else:
            self._bars(wording.rows(report, kind), report["total_usd"])

    def _heading(self, report: Report) -> None:
        total = Text(f"{dollars(report['total_usd'])} at list prices", "bold")
        self._console.print(Text.assemble(total, ": ", wording.scope(report)))
        self._console.print(wording.QUOTA, style="dim")
        for warning in wording.warnings(report):
            self._console.print(visible(warning), style="yellow")
        self._console.print()

    def _share_out_lines(self, report: Report, *, lines_used: int) -> int:
        """Divide the screen's free lines between the lists and the advice. Returns the rows that each list gets."""
        for warning in wording.warnings(report):
            lines_used += len(Text(warning).wrap(self._console, self._console.width))
        if report["skipped"]:
            lines_used += 2
        lines_per_row = 1
        if len(report["sessions"]) == 1:
            lines_used += 4
        elif self._is_tall:
            lines_used += 2
            lines_per_row = 2  # The sessions stand below the other lists.
        free_lines = self._console.height - FRAME_LINES - lines_used
        rows = min(max(free_lines // 4 // lines_per_row, 1), MOST_ROWS)
        self._lines_for_advice = free_lines - rows * lines_per_row
        return rows

    def _lines_of_tip(self, tip: Mapping[str, Any], report: Report) -> list[Text]:
        """A tip for the overview. A setting that is too long is left out, since half of it is worse than none."""
        total = report["total_usd"]
        amount = dollars(tip["saved_usd"]).rjust(len(dollars(total)) + 1)
        figures = f"{amount} {percent(tip['saved_usd'], total):>4}  "
        indent = " " * len(figures)
        title = Text(figures + visible(wording.title_of(tip, report)))
        caveat = Text(indent + tip["caveat"], "dim")
        setting = Text.assemble((visible(tip["setting"]), "cyan"))
        if tip["where"]:
            setting.append(f" (in {tip['where']})", "dim")
        on_title_line = Text.assemble(title, ": ", setting)
        on_own_line = Text.assemble(indent, setting)
        if on_title_line.cell_len <= self._console.width:
            return [on_title_line, caveat]
        if on_own_line.cell_len <= self._console.width:
            return [title, on_own_line, caveat]
        if tip["items"]:
            title.append(": " + ", ".join(visible(item["name"]) for item in tip["items"]))
        return [title, caveat]

    def _tip(self, tip: Mapping[str, Any], report: Report) -> None:
        share = percent(tip["saved_usd"], report["total_usd"])
        self._unwrapped(f"{dollars(tip['saved_usd'])}  {share}  {wording.title_of(tip, report)}", "bold")
        if tip["where"]:
            self._unwrapped(f"  In {tip['where']}:")
        self._unwrapped(f"  {tip['setting']}", "cyan")
        self._console.print(Padding.indent(tip["caveat"], 2))
        self._console.print(Padding.indent(Text(tip["basis"], "dim"), 2))
        if tip["items"]:
            table = _table("right", "left", "left")
            for row in wording.item_rows(tip):
                table.add_row(dollars(row.usd), _short(row.name, self._console.width // 2), Text(row.remark, "dim"))
            self._console.print(Padding.indent(table, 2))
        self._console.print()

    def _session(self, session: Mapping[str, Any]) -> None:
        self._unwrapped(f"Id:   {session['id']}")
        self._unwrapped(f"File: {session['file']}")
        self._unwrapped(f"Page: {wording.run_page_command(session)}", "cyan")

    def _unwrapped(self, text: str, style: str = "") -> None:
        """Print text that may be copied. The terminal folds it, so it gains no line breaks."""
        self._console.print(visible(text), style=style, soft_wrap=True)

    def _bars(self, rows: Sequence[Row], total: float, bar_columns: int = BAR_COLUMNS) -> None:
        table = _table("left", "right", "right", "left")
        most = max((row.usd for row in rows), default=0) or 1
        block = "#" if self._console.options.ascii_only else "█"
        for row in rows:
            rest = Text(no_wrap=True)
            if bar_columns:
                bar = block * round(bar_columns * row.usd / most)
                rest.append(bar.ljust(bar_columns + 1), "blue")
            rest.append(visible(row.remark), "dim")
            table.add_row(_short(row.name, self._console.width // 2), dollars(row.usd), percent(row.usd, total), rest)
        self._console.print(table)

    def _side_by_side(self, lists: Mapping[str, Sequence[Row]]) -> None:
        """Print lists in columns. A narrow list leaves its room to the later ones."""
        gap = 3
        tables: list[Table] = []
        free_columns = self._console.width + gap
        for title, rows in lists.items():
            beside_name = max(len(dollars(row.usd)) for row in rows) + 2 + gap
            fair_share = free_columns // (len(lists) - len(tables))
            name_columns = min(fair_share - beside_name, max(len(row.name) for row in rows))
            free_columns -= max(name_columns, len(title)) + beside_name
            table = _table("left", "right")
            table.add_row(Text(title, "bold"))
            for row in rows:
                amount = "?" if wording.NO_PRICE in row.remark else dollars(row.usd)
                table.add_row(_short(row.name, max(name_columns, 10)), amount)
            tables.append(table)
        outer = Table.grid(padding=(0, gap))
        outer.add_row(*tables)
        self._console.print()
        self._console.print(outer)


def _table(*sides: str) -> Table:
    """A table without borders, with each column aligned to one side. Only a last column of text gives way."""
    columns = [Column(justify="right" if side == "right" else "left", no_wrap=True) for side in sides]
    columns[-1].no_wrap = sides[-1] == "right"
    return Table.grid(*columns, padding=(0, 2))


def _short(name: str, columns: int) -> Text:
    text = Text(visible(name))
    text.truncate(columns, overflow="ellipsis")
    return text


def _leaders(rows: Sequence[Row], total: float) -> str:
    """The three dearest rows, on one line."""
    return ", ".join(f"{row.name} {percent(row.usd, total)}" for row in rows[:3])


def _session_row(session: Mapping[str, Any]) -> Row:
    summary = wording.session_summary(session)
    if session["id"] == session["file"]:  # Its log gives it no id.
        return Row(wording.last_name(session["file"]), session["usd"], summary)
    return Row(session["id"][:SHORT_ID_CHARS], session["usd"], f"{wording.session_title(session)}, {summary}")
