"""Find out whether the provider has rejected a request, before any of its reply goes to the client."""

import json
import re
from collections.abc import AsyncIterator
from typing import NamedTuple

import httpx

from attncompress.formats.events import dig

TOO_LARGE = 413
STATUSES = (400, TOO_LARGE, 422)

_TOO_LONG = re.compile(
    rb"(?:prompt|input)(?: is |_)too[ _]long|context_length_exceeded|ContextWindowExceeded|string_above_max_length"
    rb"|maximum (?:context|prompt) length|range of input length"
    rb"|exceed(?:s|ed)? [\w' ]{0,30}(?:context (?:window|limit|size|length)|token limit|number of tokens)",
    re.IGNORECASE,
)
_BINDING_ERROR = b"bound to a different conversation"
_OPENING_EVENTS = ("response.created", "response.queued", "response.in_progress")
_FAILURE_EVENTS = ("error", "response.failed")


class Rejection(NamedTuple):
    status: int
    message: bytes

    @property
    def is_too_long(self) -> bool:
        return self.status == TOO_LARGE or bool(_TOO_LONG.search(self.message))

    @property
    def is_about_binding(self) -> bool:
        """Whether the request holds thinking that was bound to another history."""
        return _BINDING_ERROR in self.message


async def examine(reply: httpx.Response, *, in_stream: bool) -> tuple[httpx.Response, Rejection | None]:
    """A reply to use in this one's place, with all of its body still to read, and the rejection if it is one.

    With `in_stream`, a successful reply is held back until its first event that says more than "received".
    """
    if reply.status_code in STATUSES:
        body = b"".join([chunk async for chunk in reply.aiter_raw()])
        return _with_body(reply, httpx.ByteStream(body)), Rejection(reply.status_code, _decoded(reply.headers, body))
    if not (in_stream and reply.is_success) or "content-encoding" in reply.headers:
        return reply, None
    chunks = reply.aiter_raw()
    opening, failure = await _read_opening(chunks)
    rejection = Rejection(reply.status_code, failure)
    if not rejection.is_too_long:
        return _with_body(reply, _Resumed(opening, chunks)), None
    rest = b"".join([chunk async for chunk in chunks])
    return _with_body(reply, httpx.ByteStream(opening + rest)), rejection


async def _read_opening(chunks: AsyncIterator[bytes]) -> tuple[bytes, bytes]:
    """A Responses stream as far as its first telling event, and that event's error if it is a failure."""
    opening = bytearray()
    line_start = 0
    async for chunk in chunks:
        opening += chunk
        while (line_end := opening.find(b"\n", line_start)) >= 0:
            line = opening[line_start:line_end]
            line_start = line_end + 1
            if not line.startswith(b"data:"):
                continue
            try:
                event = json.loads(line.removeprefix(b"data:"))
            except (ValueError, RecursionError):
                event = None
            if dig(event, "type") in _FAILURE_EVENTS:
                # A failed response also repeats the request's instructions, which may mention anything.
                return bytes(opening), json.dumps(dig(event, "response", "error") or event).encode()
            if dig(event, "type") not in _OPENING_EVENTS:
                return bytes(opening), b""
    return bytes(opening), b""


class _Resumed(httpx.AsyncByteStream):
    """A body whose opening has been read already."""

    def __init__(self, opening: bytes, rest: AsyncIterator[bytes]) -> None:
        self._opening = opening
        self._rest = rest

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._opening
        async for chunk in self._rest:
            yield chunk


def _with_body(reply: httpx.Response, body: httpx.AsyncByteStream) -> httpx.Response:
    return httpx.Response(reply.status_code, headers=reply.headers, stream=body)


def _decoded(headers: httpx.Headers, body: bytes) -> bytes:
    try:
        return httpx.Response(400, headers=headers, content=body).content
    except httpx.DecodingError:
        return b""
