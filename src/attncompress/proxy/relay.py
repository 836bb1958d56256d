"""Send a request upstream and its reply back, byte for byte, for as long as the client stays."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio
import httpx
from anyio.to_thread import run_sync
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from attncompress.compressor import Options
from attncompress.proxy import bodies
from attncompress.proxy.apis import Endpoint, Refusal, endpoint_of
from attncompress.proxy.hints import request_kind
from attncompress.proxy.ledger import Ledger
from attncompress.proxy.rejections import Rejection, examine
from attncompress.proxy.remedies import remedies
from attncompress.proxy.replies import ReplyReader
from attncompress.proxy.rewrite import Job, Rewriter
from attncompress.proxy.signing import is_signed
from attncompress.proxy.upstream import Upstream, end_to_end
from attncompress.result import Result

Observer = Callable[[Mapping[str, str], dict[str, Any], Result], None]
"""Given a request's headers, its body as it came and what was sent, just before the client gets the reply."""

log = logging.getLogger(__name__)


class Relay:
    """The ASGI app for every route that is not the proxy's own."""

    def __init__(self, rewriter: Rewriter, upstream: Upstream, ledger: Ledger, observe: Observer | None) -> None:
        self._rewriter, self._upstream, self._ledger = rewriter, upstream, ledger
        self._observe = observe

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, body_read = Request(scope, receive), anyio.Event()
        endpoint = endpoint_of(request) if request.method == "POST" else None
        if is_signed(request) and not self._upstream.signing_scope(request):
            endpoint = None
            self._ledger.uncut.note_signed()
        elif not endpoint:
            self._ledger.uncut.note_path(scope["path"])
        async with anyio.create_task_group() as group:
            group.start_soon(_cancel_on_hang_up, receive, body_read, group.cancel_scope)
            try:
                if endpoint:
                    await self._rewrite(request, endpoint, body_read, send)
                else:
                    await self._pass(request, body_read, send)
            except Refusal as refusal:
                log.warning("answered %d: %s", refusal.status, refusal)
                await refusal.response(request)(scope, receive, send)
            except httpx.TransportError as error:
                # Leaving the reply unfinished makes the server drop the connection, as the upstream did.
                log.warning("the upstream broke off its reply: %s", error)
            except ClientDisconnect:
                log.info("the client hung up while sending")
            group.cancel_scope.cancel()

    async def _pass(self, request: Request, body_read: anyio.Event, send: Send) -> None:
        async def stream() -> AsyncIterator[bytes]:
            async for chunk in request.stream():
                yield chunk
            body_read.set()

        content: bytes | AsyncIterator[bytes] = b""
        if self._upstream.signing_scope(request):
            content = await bodies.read(request)
        elif "content-length" in request.headers or "transfer-encoding" in request.headers:
            content = stream()
        if isinstance(content, bytes):
            body_read.set()
        headers = httpx.Headers(end_to_end(request.headers.raw))
        async with self._upstream.call(request, headers, content) as reply:
            await _send_back(reply, reply.aiter_raw(), send)

    async def _rewrite(self, request: Request, endpoint: Endpoint, body_read: anyio.Event, send: Send) -> None:
        data = await bodies.read(request)
        body_read.set()
        with self._ledger.delay.time():
            job = await run_sync(_open, request, endpoint, data)
            content = data if self._ledger.shadow else await self._rewriter.rewrite(job)
        try:
            async with self._call(request, job, content) as (reply, rejection):
                if rejection and job.result:
                    await self._recover(request, job, content, reply, rejection, send)
                else:
                    await self._answer(request, job, reply, send)
        finally:
            if endpoint.kind != "count":
                self._ledger.record(job)

    @asynccontextmanager
    async def _call(
        self, request: Request, job: Job, content: bytes
    ) -> AsyncIterator[tuple[httpx.Response, Rejection | None]]:
        """The provider's reply, with its body unread, and the rejection if it is one."""
        headers = _headers(request, job, self._ledger.shadow)
        in_stream = _may_overflow_in_stream(job)
        if in_stream:
            headers["accept-encoding"] = "identity"
        async with self._upstream.call(request, headers, content) as reply:
            yield await examine(reply, in_stream=in_stream)

    async def _recover(
        self, request: Request, job: Job, sent: bytes, refused: httpx.Response, rejection: Rejection, send: Send
    ) -> None:
        """Try a remedy for each rejection in turn. If none is accepted, the client gets the first rejection."""
        first = job.result
        assert first is not None
        tried: set[str] = set()
        while untried := [one for one in remedies(self._rewriter, job, first, sent, rejection) if one.how not in tried]:
            remedy = untried[0]
            tried.add(remedy.how)
            content = await self._rewriter.attempt(job, remedy.propose)
            if rejection.is_too_long and len(content) >= len(sent):
                continue
            async with self._call(request, job, content) as (reply, again):
                if again:
                    rejection = again
                    continue
                if reply.is_success:
                    log.warning("the provider refused a request, and accepted it %s", remedy.how)
                    job.events["resent"] += 1
                    await self._rewriter.briefly(remedy.settle)
                return await self._answer(request, job, reply, send)
        await self._rewriter.briefly(partial(self._rewriter.restore, job, first))
        return await self._answer(request, job, refused, send)

    async def _answer(self, request: Request, job: Job, reply: httpx.Response, send: Send) -> None:
        if self._observe and job.result and job.endpoint.kind == "reply":
            await run_sync(self._observe, request.headers, job.body, job.result)
        job.reply = ReplyReader(job.endpoint.api, reply.headers) if reply.is_success else None
        await _send_back(reply, self._read_along(job, job.reply, reply) if job.reply else reply.aiter_raw(), send)

    async def _read_along(self, job: Job, reader: ReplyReader, reply: httpx.Response) -> AsyncIterator[bytes]:
        async for chunk in reply.aiter_raw():
            known = reader.lost_reasoning
            reader.feed(chunk)
            # Before the chunk goes on, so that the client's next request cannot overtake the note.
            if reader.lost_reasoning and not known and self._rewriter.may_stop_editing:
                await self._rewriter.briefly(partial(self._rewriter.note_lost_reasoning, job))
            if job.result:
                job.result.plan.usage = reader.usage
            yield chunk


def _open(request: Request, endpoint: Endpoint, data: bytes) -> Job:
    data = bodies.decode(data, request.headers.get("content-encoding", ""))
    options = Options(owner=request.state.owner, format=endpoint.api.name, dry_run=endpoint.kind != "reply")
    if endpoint.model:
        options["model"] = endpoint.model
    body = bodies.load(data)
    job = Job(endpoint, data, options, body if isinstance(body, dict) else None, httpx.Headers(request.headers.raw))
    _, asking = endpoint.api.dropping_voided_thinking(job.body or {}, job.headers)
    options["drops_voided"] = bool(asking)
    options["kind"] = request_kind(job.headers, job.body)
    return job


def _headers(request: Request, job: Job, as_it_came: bool = False) -> httpx.Headers:
    stale = () if as_it_came else (b"content-length", b"content-encoding")
    headers = httpx.Headers([pair for pair in end_to_end(request.headers.raw) if pair[0] not in stale])
    # We read the usage in the reply, so it must come in a coding that both we and the client know.
    if "accept-encoding" in headers or not as_it_came:
        headers["accept-encoding"] = "gzip" if "gzip" in headers.get_list("accept-encoding", True) else "identity"
    headers.update(job.added_headers)
    return headers


def _may_overflow_in_stream(job: Job) -> bool:
    """Whether a stream may open and then fail as too long, because of cuts that we have lost.

    Other replies are not held back: a client that has just been told its size compacts in time, as it does direct.
    """
    result = job.result
    if not (result and job.endpoint.api.refuses_in_stream and job.body.get("stream") and result.request.history.turns):
        return False
    previous = result.previous
    return previous is None or previous.usage is None or previous.turns < len(result.request.history.turns) - 1


async def _send_back(reply: httpx.Response, chunks: AsyncIterator[bytes], send: Send) -> None:
    await send({"type": "http.response.start", "status": reply.status_code, "headers": end_to_end(reply.headers.raw)})
    async for chunk in chunks:
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body"})


async def _cancel_on_hang_up(receive: Receive, body_read: anyio.Event, work: anyio.CancelScope) -> None:
    await body_read.wait()
    while (await receive())["type"] != "http.disconnect":
        pass
    work.cancel()
