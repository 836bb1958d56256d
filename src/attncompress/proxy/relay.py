"""Send a request upstream and its reply back, byte for byte, for as long as the client stays."""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

import anyio
import httpx
from anyio.to_thread import run_sync
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from attncompress.proxy import bodies
from attncompress.proxy.apis import Endpoint, Refusal, endpoint_of
from attncompress.proxy.ledger import Ledger
from attncompress.proxy.replies import ReplyReader
from attncompress.proxy.rewrite import Job, Rewriter
from attncompress.proxy.upstream import Upstream, end_to_end
from attncompress.result import Result

Observer = Callable[[Mapping[str, str], dict[str, Any], Result], None]
"""Given a request's headers, its body as it came and what was sent, just before the client gets the reply."""

BINDING_BETA = "thinking-binding-controls-2026-08-01"
_BINDING_ERROR = b"bound to a different conversation"

log = logging.getLogger(__name__)


class Relay:
    """The ASGI app for every route that is not the proxy's own."""

    def __init__(self, rewriter: Rewriter, upstream: Upstream, ledger: Ledger, observe: Observer | None) -> None:
        self._rewriter, self._upstream, self._ledger = rewriter, upstream, ledger
        self._observe = observe

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, body_read = Request(scope, receive), anyio.Event()
        endpoint = endpoint_of(request) if request.method == "POST" else None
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

        has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
        if not has_body:
            body_read.set()
        headers = httpx.Headers(end_to_end(request.headers.raw))
        await _send_back(await self._upstream.send(request, headers, stream() if has_body else b""), send)

    async def _rewrite(self, request: Request, endpoint: Endpoint, body_read: anyio.Event, send: Send) -> None:
        data = await bodies.read(request)
        body_read.set()
        started = time.perf_counter()
        job = await run_sync(_open, request, endpoint, data)
        await self._rewriter.decide(job)
        content = await run_sync(self._rewriter.encode, job)
        self._ledger.delay.observe(time.perf_counter() - started)
        reader = None
        try:
            reply = await self._upstream.send(request, _headers(request, job.drops_blocks), content)
            if reply.status_code == 400 and job.result and job.result.cuts:
                reply = await self._resend_if_bound(request, job, reply)
            if self._observe and job.result and endpoint.purpose == "reply":
                await run_sync(self._observe, request.headers, job.body, job.result)
            reader = ReplyReader(reply.headers) if reply.is_success else None
            await _send_back(reply, send, reader and self._watcher(job, reader))
        finally:
            if endpoint.purpose != "count":
                self._ledger.record(job, reader)

    async def _resend_if_bound(self, request: Request, job: Job, refused: httpx.Response) -> httpx.Response:
        """Cuts that were recomputed for a conversation new to us are a guess: its outputs may have gone whole.

        The guess is given up only if the whole request is accepted, because the client may have caused the mismatch.
        """
        async with aclosing(refused):
            stream = httpx.ByteStream(b"".join([chunk async for chunk in refused.aiter_raw()]))
        first = httpx.Response(refused.status_code, headers=refused.headers, stream=stream)
        if _BINDING_ERROR not in _text_of(httpx.Response(400, headers=refused.headers, stream=stream)):
            return first
        second = await self._upstream.send(request, _headers(request), job.data)
        if second.status_code == 400:
            await second.aclose()
            return first
        if second.is_success:
            log.warning("the provider knows this conversation without its cuts, so it was sent again whole")
            job.events["resent"] += 1
            with anyio.CancelScope(shield=True):
                await run_sync(self._rewriter.keep_uncut, job)
        return second

    def _watcher(self, job: Job, reader: ReplyReader) -> Callable[[bytes], Awaitable[None]]:
        async def watch(chunk: bytes) -> None:
            before = reader.lost_reasoning
            reader.feed(chunk)
            if reader.lost_reasoning and not before:
                await run_sync(self._rewriter.note_lost_reasoning, job)

        return watch


def _open(request: Request, endpoint: Endpoint, data: bytes) -> Job:
    data = bodies.decode(data, request.headers.get("content-encoding", ""))
    job = Job(endpoint, data, {"owner": request.state.owner, "format": endpoint.format})
    job.options["dry_run"] = endpoint.purpose != "reply"
    body = bodies.load(data)
    return replace(job, body=body if isinstance(body, dict) else None)


def _headers(request: Request, drops_blocks: bool = False) -> httpx.Headers:
    stale = (b"content-length", b"content-encoding")
    headers = httpx.Headers([pair for pair in end_to_end(request.headers.raw) if pair[0] not in stale])
    # We read the usage in the reply, so it must come in a coding that both we and the client know.
    headers["accept-encoding"] = "gzip" if "gzip" in headers.get_list("accept-encoding", True) else "identity"
    betas = headers.get_list("anthropic-beta", split_commas=True)
    if drops_blocks and BINDING_BETA not in betas:
        headers["anthropic-beta"] = ",".join([*betas, BINDING_BETA])
    return headers


def _text_of(reply: httpx.Response) -> bytes:
    try:
        return reply.read()
    except httpx.DecodingError:
        return b""


async def _send_back(
    reply: httpx.Response, send: Send, watch: Callable[[bytes], Awaitable[None]] | None = None
) -> None:
    try:
        headers = end_to_end(reply.headers.raw)
        await send({"type": "http.response.start", "status": reply.status_code, "headers": headers})
        async for chunk in reply.aiter_raw():
            # First, so that the client's next request cannot overtake what this reply teaches us.
            if watch:
                await watch(chunk)
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})
    finally:
        with anyio.CancelScope(shield=True):
            await reply.aclose()


async def _cancel_on_hang_up(receive: Receive, body_read: anyio.Event, work: anyio.CancelScope) -> None:
    await body_read.wait()
    while (await receive())["type"] != "http.disconnect":
        pass
    work.cancel()
