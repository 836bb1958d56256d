"""The proxy's pages: what `stats` shows, and each session with its cuts."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from attncompress.compressor import Compressor
from attncompress.cuts.decision import Cut
from attncompress.cuts.numbering import Numbering
from attncompress.cuts.render import COLOUR, readable
from attncompress.display.render import POLICY, render
from attncompress.display.words import visible
from attncompress.errors import UnknownIdError
from attncompress.history.text import split_lines
from attncompress.pausing import is_paused
from attncompress.proxy.access import viewer
from attncompress.proxy.recorder import Recorder
from attncompress.proxy.service import PRIVATE
from attncompress.stats.names import shadow_of
from attncompress.stats.summary import AGEING, BASIS, DETAIL_DAYS, IN_SHADOW, Session, Summary, session_of, tallies_of

PAGE_ROWS = 15
"""The most sessions or cuts on one page. Each is a stop for the keyboard."""

_HEADERS = {**PRIVATE, "content-security-policy": f"{POLICY}; frame-ancestors 'none'"}
_ROW_NUMBER = re.compile(r"[0-9]{1,8}")
_TERMINAL_LINK_OR_TITLE = re.compile(r"\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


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
    cut: Cut
    place: str
    """Its turn, and its conversation if the session has several."""
    source: str
    """The tool, and the command or the file if this process remembers it."""
    line_count: int
    pieces: list[_Piece]
    """Empty if the original is no longer in the store."""

    @property
    def kept_line_count(self) -> int:
        return sum(last - first + 1 for first, last in self.cut.kept)


class _Paging(NamedTuple):
    start: int
    """The position of the page's first row, counted from 0."""
    total: int
    size: int = PAGE_ROWS


def page(request: Request, compressor: Compressor, recorder: Recorder) -> Response:
    """The overview, or with `?session=ID` one session. It shows real requests or those in shadow, never both."""
    owner = viewer(request)
    query = request.query_params
    session_id = query.get("session", "")
    start = int(query["from"]) if _ROW_NUMBER.fullmatch(query.get("from", "")) else 0

    tallies = tallies_of(compressor.store, owner)
    if session_id:
        tallies = [tally for tally in tallies if session_of(tally) == session_id]
    wants_shadow = {"shadow": True, "real": False}.get(query.get("traffic", ""), recorder.shadow)
    summary = Summary(tallies, shadow=wants_shadow)
    other = Summary(tallies, shadow=not wants_shadow)
    if other.days and not summary.days:
        summary, other = other, summary
    for one in summary.sessions.values():
        project = recorder.labels.of(owner=owner, session=one.id).project
        if project and not one.names.commonest("project"):
            one.names.by_kind["project"][project] = 1

    def link(*, session: str = session_id, shadow: bool = summary.shadow, start: int = 0) -> str:
        fields = {"session": session, "traffic": "shadow" if shadow else "real", "from": start}
        return "?" + urlencode({name: value for name, value in fields.items() if value})

    values: dict[str, Any] = {
        "summary": summary,
        "other": other,
        "link": link,
        "proxy_is_in_shadow": recorder.shadow,
        "is_paused": is_paused(),
        "words": {"basis": BASIS, "ageing": AGEING, "days": DETAIL_DAYS, "in_shadow": IN_SHADOW},
    }
    if not session_id:
        sessions = list(summary.sessions.values())
        paging = _Paging(start=start, total=len(sessions))
        return _respond("overview.html", sessions=sessions[start : start + PAGE_ROWS], paging=paging, **values)

    session = summary.sessions.get(session_id)
    if session is None:
        return _respond("session.html", status=404, session=None, **values)
    holder = shadow_of(owner) if summary.shadow else owner
    cuts = _latest_cuts(compressor, session, owner=holder)
    tools = session.tools_of_cuts
    sources = recorder.labels.of(owner=owner, session=session_id).sources
    shown = []
    for place, cut in cuts[start : start + PAGE_ROWS]:
        source = f"{tools.get(cut.id, '')} {sources.get(cut.id, '')}".strip()
        shown.append(_shown(compressor, cut, owner=holder, place=place, source=source))
    return _respond("session.html", session=session, cuts=shown, paging=_Paging(start=start, total=len(cuts)), **values)


def _respond(template: str, *, status: int = 200, **values: Any) -> Response:
    html = render("attncompress.proxy", template, **values)
    return Response(html.encode(errors="replace"), status_code=status, headers=_HEADERS, media_type="text/html")


def _latest_cuts(compressor: Compressor, session: Session, *, owner: str) -> list[tuple[str, Cut]]:
    """The cuts in the latest request of each of a session's conversations, each with words for where it is."""
    has_several_histories = sum(not conversation.is_subagent for conversation in session.conversations) > 1
    histories = 0
    subagents = 0
    found = []
    for conversation in session.conversations:
        if conversation.is_subagent:
            subagents += 1
            label = f"Subagent {subagents}, turn"
        else:
            histories += 1
            label = f"History {histories}, turn" if has_several_histories else "Turn"
        for cut in sorted(compressor.cuts_of(conversation.id, owner=owner), key=lambda cut: cut.slot):
            found.append((f"{label} {cut.slot[0] + 1}", cut))
    return found


def _shown(compressor: Compressor, cut: Cut, *, owner: str, place: str, source: str) -> _ShownCut:
    try:
        numbering, original = Numbering.split_from(compressor.archive.original(owner, cut.id))
    except UnknownIdError:
        return _ShownCut(cut=cut, place=place, source=source, line_count=0, pieces=[])
    pieces = _pieces(cut, original, numbering)
    return _ShownCut(cut=cut, place=place, source=source, line_count=len(split_lines(original)), pieces=pieces)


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
            text=_printable(readable(text)),
            is_kept=index % 2 == 1,
            first_line=numbering.number(line),
            last_line=numbering.number(line + len(split_lines(text)) - 1),
        )
        pieces.append(piece)
        line += text.count("\n")
    return pieces


def _printable(text: str) -> str:
    """A text without a terminal's codes, and with other control characters spelled out. A browser draws boxes."""
    without_codes = COLOUR.sub("", _TERMINAL_LINK_OR_TITLE.sub("", text))
    return _CONTROL.sub(lambda control: visible(control[0]), without_codes)
