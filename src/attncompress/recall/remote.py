"""Recall from a running `attncompress serve`, whose store this machine cannot open."""

from urllib.parse import quote

import httpx

from attncompress.cuts.excerpt import Place, spelled
from attncompress.errors import RecallError, StoreError
from attncompress.history.text import from_bytes

TIMEOUT_SECONDS = 30


def expand_from(
    url: str, id: str, start: Place | None, end: Place | None, /, *, pattern: str | None, paged: bool
) -> str:
    """Ask a server for part of an original. `url` includes the token: http://host:8484/t/TOKEN."""
    id = id.strip()
    if not id.replace(".", "", 1).isalnum():
        raise RecallError(f"{id!r} is not an id; take it from the first line of the partial output")
    lines = "" if start is None and end is None else f"{spelled(start)}-{spelled(end)}"
    query = {"lines": lines, "pattern": pattern or "", "paged": str(paged).lower()}
    try:
        reply = httpx.get(f"{url.rstrip('/')}/v1/expand/{quote(id)}", params=query, timeout=TIMEOUT_SECONDS)
        if reply.is_success:
            return from_bytes(reply.content)
        message = str(reply.json()["error"]["message"]).removeprefix("attncompress: ")
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError) as error:
        # The error's own text may quote the URL, and so the token.
        raise StoreError(f"no answer from the attncompress server ({type(error).__name__})") from None
    if reply.status_code in (400, 404):
        raise RecallError(message)
    raise StoreError(message)
