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

from attncompress.options import Options
from attncompress.proxy import bodies
from attncompress.proxy.apis import Endpoint, Refusal, endpoint_of
from attncompress.proxy.recorder import Recorder
from attncompress.proxy.rejections import Rejection, examine
from attncompress.proxy.replies import ReplyReader
from attncompress.proxy.retries import Retries
from attncompress.proxy.rewrite import Job, Rewriter
from attncompress.proxy.signing import is_signed
from attncompress.proxy.upstream import Upstream, end_to_end
from attncompress.result import Result

Observer = Callable[[Mapping[str, str], dict[str, Any], Result | None], None]
"""Is given a request's headers, its body as it came and what was sent, just before the client gets the reply.

There is no result if the request went as it came.
"""

log = logging.getLogger(__name__)


class Relay:
    """The ASGI app for every route that is not the proxy's own."""

    def __init__(self, rewriter: Rewriter, upstream: Upstream, recorder: Recorder, observe: Observer | None) -> None:
        self._rewriter = rewriter
        self._upstream = upstream
        self._recorder = recorder
        self._observe = observe

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        body_read = anyio.Event()
        endpoint = endpoint_of(request) if request.method == "POST" else None
        if is_signed(request) and not self._upstream.signing_scope(request):
            endpoint = None
            self._recorder.uncut.note_signed()
        elif not endpoint:
            self._recorder.uncut.note_path(scope["path"])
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
        """Relay a request that we do not read."""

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
        """Relay a request whose body holds a history."""
        data = await bodies.read(request)
        body_read.set()
        with self._recorder.delay.time():
            job = await run_sync(_open, request, endpoint, data)
            await self._rewriter.assign(job)
            if not job.in_shadow:
                data = await self._compressed(job)
        try:
            await self._exchange(request, job, data, send)
        finally:
            if endpoint.kind != "count":
                self._recorder.record(job)

    async def _compressed(self, job: Job) -> bytes:
        await self._rewriter.decide(job)
        return await self._rewriter.encode(job)

    async def _exchange(self, request: Request, job: Job, data: bytes, send: Send) -> None:
        """Send a body, or another if that is rejected and we know a cure, and give the client the reply."""
        async with self._call(request, job, data) as (reply, rejection):
            if rejection and job.result:
                retries = Retries(self._rewriter, job, first=job.result, first_body=data)
                if await self._retry(request, job, retries, rejection, send):
                    return
            # A held-out session is cut if it is resumed without the setting, and its thinking then rests on that.
            may_have_been_cut = rejection and rejection.is_about_binding and job.place.is_held_out
            if may_have_been_cut and await self._rewriter.take_out_if_cut(job):
                await self._exchange(request, job, await self._compressed(job), send)
                return
            await self._answer(request, job, reply, send)

    @asynccontextmanager
    async def _call(
        self, request: Request, job: Job, content: bytes
    ) -> AsyncIterator[tuple[httpx.Response, Rejection | None]]:
        """The provider's reply, with its body unread, and the rejection if it is one."""
        headers = _headers(request, job, as_it_came=job.in_shadow)
        in_stream = _may_overflow_in_stream(job)
        if in_stream:
            headers["accept-encoding"] = "identity"
        async with self._upstream.call(request, headers, content) as reply:
            yield await examine(reply, in_stream=in_stream)

    async def _retry(self, request: Request, job: Job, retries: Retries, rejection: Rejection, send: Send) -> bool:
        """Send a rejected request in other ways. False if all are rejected too, and the client is yet to be told."""
        while (content := await retries.next_body(rejection)) is not None:
            async with self._call(request, job, content) as (reply, next_rejection):
                if next_rejection:
                    rejection = next_rejection
                    continue
                if reply.is_success:
                    log.warning("the provider refused a request, and accepted it %s", await retries.accept())
                    job.events["resent"] += 1
                await self._answer(request, job, reply, send)
                return True
        await retries.give_up()
        return False

    async def _answer(self, request: Request, job: Job, reply: httpx.Response, send: Send) -> None:
        if self._observe and job.endpoint.kind == "reply":
            await run_sync(self._observe, request.headers, job.body, job.result)
        if not reply.is_success:
            await _send_back(reply, reply.aiter_raw(), send)
            return
        job.reply = ReplyReader(job.endpoint.api, reply.headers)
        await _send_back(reply, self._read_along(job, job.reply, reply), send)

    async def _read_along(self, job: Job, reader: ReplyReader, reply: httpx.Response) -> AsyncIterator[bytes]:
        """The reply's chunks. What each tells us is noted before it goes on, so the next request cannot overtake it."""
        usage = None
        async for chunk in reply.aiter_raw():
            had_lost_reasoning = reader.lost_reasoning
            reader.feed(chunk)
            has_just_lost = reader.lost_reasoning and not had_lost_reasoning
            if has_just_lost and self._rewriter.may_stop_editing and not job.in_shadow:
                await self._rewriter.briefly(partial(self._rewriter.note_lost_reasoning, job))
            if job.result and (latest := reader.usage) and latest != usage:
                usage = latest
                self._rewriter.compressor.record_reply(job.result, usage, in_store=False)
            yield chunk


def _open(request: Request, endpoint: Endpoint, data: bytes) -> Job:
    data = bodies.decode(data, request.headers.get("content-encoding", ""))
    parsed = bodies.load(data)
    body = parsed if isinstance(parsed, dict) else None
    headers = httpx.Headers(request.headers.raw)
    _, headers_that_ask = endpoint.api.dropping_voided_thinking(body or {}, headers)
    chosen = Options(_provider_can_drop_thinking=bool(headers_that_ask))
    return Job(endpoint=endpoint, owner=request.state.owner, data=data, body=body, headers=headers, chosen=chosen)


def _headers(request: Request, job: Job, *, as_it_came: bool) -> httpx.Headers:
    """The headers to send upstream. `as_it_came` is for a body that goes as the client's own bytes."""
    stale = () if as_it_came else (b"content-length", b"content-encoding")
    headers = httpx.Headers([pair for pair in end_to_end(request.headers.raw) if pair[0] not in stale])
    # We read the usage in the reply, so it must come in a coding that both we and the client know.
    if "accept-encoding" in headers or not as_it_came:
        takes_gzip = "gzip" in headers.get_list("accept-encoding", split_commas=True)
        headers["accept-encoding"] = "gzip" if takes_gzip else "identity"
    headers.update(job.added_headers)
    return headers


def _may_overflow_in_stream(job: Job) -> bool:
    """Whether a stream may open and then fail as too long, because of cuts that we have lost.

    Other replies are not held back: a client that has just been told its size compacts in time, as it does direct.
    """
    result = job.result
    if not (result and job.endpoint.api.refuses_in_stream and job.body.get("stream") and result.request.history.turns):
        return False
    previous = result.context.previous
    return previous is None or previous.usage is None or result.context.missed_requests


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
