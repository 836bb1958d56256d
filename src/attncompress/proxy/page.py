"""The local page: what `stats` shows, and each conversation's cuts."""

from dataclasses import dataclass
from itertools import islice, pairwise

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import Response

from attncompress.compressor import Compressor
from attncompress.cuts.numbering import Numbering
from attncompress.cuts.render import Cut, readable
from attncompress.history.text import split_lines
from attncompress.proxy.access import viewer
from attncompress.proxy.service import PRIVATE
from attncompress.stats.counts import COLUMNS, Summary

MOST_ROWS = 200

_HEADERS = {
    **PRIVATE,
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
}
_TEMPLATES = Environment(loader=PackageLoader("attncompress.proxy"), autoescape=True, undefined=StrictUndefined)


@dataclass(frozen=True)
class _Piece:
    text: str
    kept: bool
    first_line: int

    @property
    def last_line(self) -> int:
        return self.first_line + len(split_lines(self.text)) - 1


def page(request: Request, compressor: Compressor) -> Response:
    owner, name = viewer(request), request.query_params.get("conversation")
    tallies = compressor.store.tallies(owner)
    summary = Summary(tally for tally in tallies if not name or tally.conversation == name)
    cuts = compressor.cuts_of(name, owner=owner) if name else []
    html = _TEMPLATES.get_template("page.html").render(
        conversation=name,
        total=summary.total,
        columns=COLUMNS,
        days=dict(islice(summary.days.items(), MOST_ROWS)),
        conversations=dict(islice(summary.conversations.items(), MOST_ROWS)),
        cuts=[(cut, _pieces(cut, Numbering.split_from(compressor.plans.original(owner, cut.id))[1])) for cut in cuts],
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
