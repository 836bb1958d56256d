"""The local page: what `stats` shows, and each conversation's cuts."""

from dataclasses import dataclass
from itertools import islice, pairwise

from starlette.requests import Request
from starlette.responses import Response

from attncompress.compressor import Compressor
from attncompress.cuts.decision import Cut
from attncompress.cuts.numbering import Numbering
from attncompress.cuts.render import readable
from attncompress.display.render import POLICY, render
from attncompress.history.text import split_lines
from attncompress.proxy.access import viewer
from attncompress.proxy.labels import Labels
from attncompress.proxy.recorder import shadow_of
from attncompress.proxy.service import PRIVATE
from attncompress.stats.counts import COLUMNS
from attncompress.stats.summary import AGEING, BASIS, DETAIL_DAYS, Summary

MOST_DAYS = 366
PAGE_ROWS = 15
"""Each session or cut is a stop for the keyboard."""

_HEADERS = {**PRIVATE, "content-security-policy": f"{POLICY}; frame-ancestors 'none'"}


@dataclass(frozen=True)
class _Piece:
    text: str
    kept: bool
    first_line: int

    @property
    def last_line(self) -> int:
        return self.first_line + len(split_lines(self.text)) - 1


def page(request: Request, compressor: Compressor, labels: Labels) -> Response:
    owner, name = viewer(request), request.query_params.get("conversation")
    given = request.query_params.get("from", "")
    start = int(given) if given.isascii() and given.isdigit() and len(given) < 9 else 0
    summary = Summary(tally for tally in compressor.store.tallies(owner) if not name or tally.conversation == name)
    for conversation, names in summary.names.items():
        names.project = names.project or labels.unstored(owner, conversation).project
    holder = shadow_of(owner) if summary.total.is_shadow else owner
    cuts = compressor.cuts_of(name, owner=holder) if name else []
    tools, files = summary.tools_of_cuts, labels.unstored(owner, name or "").files
    shown = [
        (
            cut,
            " ".join(filter(None, (tools.get(cut.id), files.get(cut.id)))),
            _pieces(cut, Numbering.split_from(compressor.archive.original(holder, cut.id))[1]),
        )
        for cut in sorted(cuts, key=lambda cut: cut.slot)[start : start + PAGE_ROWS]
    ]
    html = render(
        "attncompress.proxy",
        "page.html",
        conversation=name,
        summary=summary,
        columns=COLUMNS,
        days=list(islice(summary.days.items(), MOST_DAYS)),
        sessions=list(islice(summary.conversations.items(), start, start + PAGE_ROWS)),
        cuts=shown,
        rows={"start": start, "size": PAGE_ROWS, "all": len(cuts if name else summary.conversations)},
        words={"basis": BASIS, "ageing": AGEING, "days": DETAIL_DAYS},
    )
    status = 404 if name and not (cuts or summary.days) else 200
    return Response(html.encode(errors="replace"), status, _HEADERS, "text/html")


def _pieces(cut: Cut, original: str) -> list[_Piece]:
    """The original, split into what the agent saw and what it did not."""
    bounds = [0, *(offset for span in cut.spans for offset in span), len(original)]
    pieces, line = [], 1
    for index, (start, end) in enumerate(pairwise(bounds)):
        if text := original[start:end]:
            pieces.append(_Piece(readable(text), index % 2 == 1, line))
            line += text.count("\n")
    return pieces
