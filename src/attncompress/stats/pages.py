"""The pages of the counts: all sessions, and one session with its cuts. The proxy serves both, and `show` saves one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from attncompress.cuts.decision import Cut
from attncompress.cuts.numbering import Numbering
from attncompress.cuts.render import readable
from attncompress.display.render import render
from attncompress.display.words import printable
from attncompress.history.text import split_lines
from attncompress.pausing import is_paused
from attncompress.stats.comparison import Comparison
from attncompress.stats.report import ListedCut, SessionReport
from attncompress.stats.summary import AGEING, BASIS, DETAIL_DAYS, IN_SHADOW, Summary

PAGE_ROWS = 15
"""The most sessions or cuts on one served page. Each is a stop for the keyboard."""


@dataclass(frozen=True, kw_only=True)
class Frame:
    """The figures that open a page, and its way to other pages."""

    summary: Summary
    other: Summary = field(default_factory=lambda: Summary([]))
    """The requests that `summary` leaves out: those in shadow, or the real ones."""
    link: Callable[..., str] | None = None
    """Gives the address of another page. A page that is saved to a file has none, and lists everything."""
    start: int = 0
    """The position of the page's first row, counted from 0."""
    proxy_is_in_shadow: bool = False


class _Paging(NamedTuple):
    start: int
    total: int
    size: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.size)


@dataclass(frozen=True, kw_only=True)
class _Piece:
    """A stretch of an output that the agent either saw or did not see."""

    text: str
    is_kept: bool
    first_line: int
    last_line: int
    """Both are numbered as in the markers, so `expand` takes them."""


@dataclass(frozen=True, kw_only=True)
class _ShownCut:
    listed: ListedCut
    source: str
    """The tool, and the command or the file if this process remembers it."""
    line_count: int
    pieces: list[_Piece]
    """Empty if the original is no longer in the store."""


def overview_page(frame: Frame, comparison: Comparison) -> str:
    sessions = list(frame.summary.sessions.values())
    paging = _paging(frame, len(sessions))
    return _render("overview.html", frame, sessions=sessions[paging.rows], paging=paging, comparison=comparison)


def session_page(frame: Frame, report: SessionReport | None, sources: Mapping[str, str]) -> str:
    """`sources` has the command or the file for the id of a cut. With no report, the page says that there is none."""
    if report is None:
        return _render("session.html", frame, report=None)
    paging = _paging(frame, len(report.cuts))
    cuts = [_shown(report, listed, sources.get(listed.cut.id, "")) for listed in report.cuts[paging.rows]]
    return _render("session.html", frame, report=report, cuts=cuts, paging=paging)


def _paging(frame: Frame, total: int) -> _Paging:
    return _Paging(start=frame.start, total=total, size=PAGE_ROWS if frame.link else total)


def _render(template: str, frame: Frame, **values: Any) -> str:
    words = {"basis": BASIS, "ageing": AGEING, "days": DETAIL_DAYS, "in_shadow": IN_SHADOW}
    return render("attncompress.stats", template, **vars(frame), is_paused=is_paused(), words=words, **values)


def _shown(report: SessionReport, listed: ListedCut, source: str) -> _ShownCut:
    numbering, original = report.original(listed.cut) or (None, "")
    return _ShownCut(
        listed=listed,
        source=f"{listed.tool} {source}".strip(),
        line_count=len(split_lines(original)),
        pieces=_pieces(listed.cut, original, numbering) if numbering else [],
    )


def _pieces(cut: Cut, original: str, numbering: Numbering) -> list[_Piece]:
    """The original, split into what the agent saw and what it did not."""
    bounds = [0, *(offset for span in cut.spans for offset in span), len(original)]
    pieces = []
    line = 1
    for index, (start, end) in enumerate(pairwise(bounds)):
        text = original[start:end]
        if not text:
            continue
        piece = _Piece(
            text=printable(readable(text)),
            is_kept=index % 2 == 1,
            first_line=numbering.number(line),
            last_line=numbering.number(line + len(split_lines(text)) - 1),
        )
        pieces.append(piece)
        line += text.count("\n")
    return pieces
