"""The proxy's pages: what `stats` shows, and each session with its cuts."""

import re
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from attncompress.compressor import Compressor
from attncompress.display.render import POLICY
from attncompress.proxy.access import viewer
from attncompress.proxy.recorder import Recorder
from attncompress.proxy.service import PRIVATE
from attncompress.stats.comparison import Comparison
from attncompress.stats.pages import Frame, overview_page, session_page
from attncompress.stats.report import SessionReport
from attncompress.stats.summary import Summary, session_of, tallies_of
from attncompress.stats.trial import trial_of, trial_sessions

_HEADERS = {**PRIVATE, "content-security-policy": f"{POLICY}; frame-ancestors 'none'"}
_ROW_NUMBER = re.compile(r"[0-9]{1,8}")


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

    frame = Frame(summary=summary, other=other, link=link, start=start, proxy_is_in_shadow=recorder.shadow)
    if not session_id:
        comparison = Comparison(trial_sessions(compressor.store.tallies(trial_of(owner))))
        return _respond(overview_page(frame, comparison))
    session = summary.sessions.get(session_id)
    report = SessionReport(compressor.archive, session, owner=owner) if session else None
    sources = recorder.labels.of(owner=owner, session=session_id).sources
    return _respond(session_page(frame, report, sources), status=200 if report else 404)


def _respond(html: str, *, status: int = 200) -> Response:
    return Response(html.encode(errors="replace"), status_code=status, headers=_HEADERS, media_type="text/html")
