"""The server: check a request, bill it, ask the script, and answer in the API's own format."""

import inspect
import json
import socket
import threading
import time
from dataclasses import asdict

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from tests.mock_provider import anthropic_wire, chat_wire, clouds, prompt, responses_wire, rules
from tests.mock_provider.cache import PromptCache, breakpoints
from tests.mock_provider.script import Rejected, Reply, Seen, TooLong, Usage

ROUTES = {
    "/chat/completions": ("chat", False),
    "/responses": ("responses", False),
    "/responses/compact": ("responses", False),
    "/responses/input_tokens": ("responses", True),
    "/messages": ("anthropic", False),
    "/messages/count_tokens": ("anthropic", True),
}
WIRES = {"chat": chat_wire, "responses": responses_wire, "anthropic": anthropic_wire}
OUTPUT_PRICE = 5
METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


class MockProvider:
    """Use it as a context manager, which serves from a thread. Any path prefix is accepted.

    `script(seen)` may be async. It returns a Reply, a string, or a Starlette response to send as it is.
    `other(seen)` does the same for unknown routes, with a Starlette response. Prices are multiples of the
    input price; `miss` is what OpenAI charges for input that it had not cached. `tls` is a PEM file with a key and
    its certificate.
    """

    def __init__(
        self,
        script=None,
        *,
        other=None,
        bound=True,
        context=None,
        read=0.1,
        write=1.25,
        miss=1.0,
        record=True,
        port=0,
        tls=None,
    ):
        self.script = script or (lambda seen: "ok")
        self.other = other or (lambda seen: JSONResponse(chat_wire.error("Not found", "not_found_error"), 404))
        self.bound, self.context, self.record = bound, context, record
        self.read, self.write, self.miss = read, write, miss
        self.reset()
        self._socket = socket.socket(proto=socket.IPPROTO_TCP)  # asyncio sets TCP_NODELAY only if this is explicit
        self._socket.bind(("127.0.0.1", port))
        self._socket.listen(2048)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._socket.getsockname()[1]}"
        routes = [
            Route("/mock/{action}", self._control, methods=["GET", "POST"]),
            Route("/{path:path}", self._serve, methods=METHODS),
        ]
        config = uvicorn.Config(
            Starlette(routes=routes),
            log_config=None,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=1,
            ssl_certfile=tls,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self.run, daemon=True)

    def reset(self):
        """Forget the requests, the bill and the cache."""
        self.requests, self.bill, self._skipped = [], 0.0, 0.0
        self._after_reasoning = {}
        self._cache = PromptCache(lambda: time.monotonic() + self._skipped)

    def advance(self, seconds):
        self._skipped += seconds

    @property
    def whole_bill(self):
        """`bill` is that of the input."""
        return self.bill + OUTPUT_PRICE * sum(seen.output_tokens for seen in self.requests)

    @property
    def rejected(self):
        """The message of every 400 that a broken rule caused."""
        return [seen.error for seen in self.requests if seen.error]

    def run(self):
        self._server.run([self._socket])

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()
        self._socket.close()

    async def _control(self, request):
        """For a mock in another process: /mock/state, /mock/reset and /mock/advance?seconds=N."""
        if request.path_params["action"] == "reset":
            self.reset()
        self.advance(float(request.query_params.get("seconds", 0)))
        requests = [{**asdict(seen), "raw": None, "streamed": None} for seen in self.requests]
        return _json({"bill": self.bill, "rejected": self.rejected, "requests": requests})

    async def _serve(self, request):
        path = request.scope["raw_path"].decode()
        seen = Seen(request.method, path, request.url.query, dict(request.headers), await request.body())
        if self.record:
            self.requests.append(seen)
        if request.method == "POST":
            seen.api, seen.counting = next((ROUTES[end] for end in ROUTES if path.endswith(end)), (None, False))
            if cloud := clouds.route(path):
                seen.cloud, seen.api = cloud, "gemini" if cloud == "gemini" else "anthropic"
        try:
            response = await (self._answer(seen) if seen.api else _called(self.other, seen))
        except Rejected as error:
            seen.error = str(error)
            response = _json(WIRES.get(seen.api, chat_wire).error(seen.error), 400)
            if isinstance(error, TooLong) and seen.api == "responses" and seen.body.get("stream"):
                response = StreamingResponse(_server_sent(responses_wire.overflow()), media_type="text/event-stream")
        seen.status = response.status_code
        return response

    async def _answer(self, seen):
        try:
            seen.body = json.loads(seen.raw)
        except ValueError as error:
            raise Rejected(f"The request body is not valid JSON: {error}") from None
        if seen.cloud:
            seen.body = clouds.as_messages(seen, seen.body)
        if seen.api != "gemini":
            rules.check(seen)
        if seen.api == "responses":
            rules.check_stored_items(seen, self._after_reasoning)
        blocks = self._read_messages(seen) if seen.api == "anthropic" else self._read_openai(seen)
        if seen.counting:
            return _json({"object": "response.input_tokens", "input_tokens": seen.usage.total})
        usage, fresh_price = seen.usage, 1.0 if seen.api == "anthropic" else self.miss
        seen.cost = (
            usage.fresh * fresh_price + usage.read * self.read + usage.written * self.write + usage.written_1h * 2
        )
        self.bill += seen.cost
        reply = await _called(self.script, seen)
        if isinstance(reply, Response):
            return reply
        reply = Reply(reply) if isinstance(reply, str) else reply
        if seen.api == "gemini":
            return clouds.from_gemini(seen, reply)
        wire = WIRES[seen.api]
        signed_text = (reply.thinking or "") if seen.api == "anthropic" else ""
        whole = wire.whole(seen, reply, _sign(blocks, signed_text) if blocks else "opaque")
        first, *rest = whole.get("output") or [{}]
        if first.get("type") == "reasoning":
            self._after_reasoning |= {item["id"]: first["id"] for item in rest}
        seen.output_tokens = whole["usage"].get("output_tokens") or whole["usage"].get("completion_tokens", 0)
        if seen.cloud in ("bedrock", "converse"):
            return clouds.from_aws(seen, whole)
        if seen.body.get("stream"):
            return StreamingResponse(_server_sent(wire.events(seen, whole)), media_type="text/event-stream")
        return _json(whole)

    def _read_messages(self, seen):
        blocks = _valid_blocks(seen, self.bound)
        marks = breakpoints(seen.body, blocks)
        self._check_size(blocks[-1].tokens)
        seen.usage = Usage(blocks[-1].tokens) if seen.counting else self._cache.at_breakpoints(blocks, marks)
        return blocks

    def _read_openai(self, seen):
        if seen.api == "responses" and (version := prompt.gpt_version(seen.body["model"])) >= (5, 6):
            blocks = _valid_blocks(seen, self.bound and version >= (6, 2))
            self._check_size(blocks[-1].tokens)
            seen.usage = Usage(blocks[-1].tokens) if seen.counting else self._cache.at_message_ends(blocks)
            return blocks
        parts = [seen.body.get("tools"), seen.body.get("instructions"), seen.messages]
        self._check_size(tokens := prompt.count_tokens(parts))
        seen.usage = Usage(tokens) if seen.counting else self._cache.by_prefix(seen.body["model"], parts)
        return None

    def _check_size(self, tokens):
        if self.context and tokens > self.context:
            raise TooLong(f"prompt is too long: {tokens} tokens > {self.context} maximum")


def _valid_blocks(seen, bound):
    blocks = prompt.blocks(seen.body)
    seen.dropped = rules.voided_thinking(seen, blocks) if bound else []
    return prompt.blocks(seen.body, without=seen.dropped) if seen.dropped else blocks


def _sign(blocks, thinking):
    earlier = (block.signature for block in reversed(blocks) if block.signature is not None)
    return rules.signature(blocks[-1].bound_to, thinking, next(earlier, ""))


async def _called(function, seen):
    answer = function(seen)
    return await answer if inspect.isawaitable(answer) else answer


def _json(value, status=200):
    return Response(json.dumps(value), status, media_type="application/json")


async def _server_sent(events):
    for event in events:
        if isinstance(event, str):
            yield f"data: {event}\n\n"
        else:
            yield (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
