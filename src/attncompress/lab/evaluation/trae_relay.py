"""Stands between one Trae-Agent attempt and its provider: compresses, answers recalls, meters, and holds the key."""

import hmac
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

import httpx

from attncompress.integrations.recalls import with_answers
from attncompress.lab.evaluation.errors import Stopped
from attncompress.lab.evaluation.meter import Meter
from attncompress.proxy.bodies import MOST_BYTES

REPLY_SECONDS = 1800


@dataclass(frozen=True)
class Provider:
    url: str
    """Of the one route that the agent may call."""
    format: str
    model: str
    key: str = field(repr=False)

    @property
    def headers(self) -> dict[str, str]:
        if self.format == "anthropic":
            return {"x-api-key": self.key, "anthropic-version": "2023-06-01"}
        return {"authorization": f"Bearer {self.key}"}


@contextmanager
def relay(provider: Provider, meter: Meter, host: str) -> Iterator[tuple[int, str]]:
    """Its port, and the token that the agent gets in place of the key. Trae-Agent never streams."""
    token = secrets.token_hex(16)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            given = self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")
            length = self.headers.get("content-length", "")
            if not hmac.compare_digest(given.encode(), token.encode()):
                reply = _error(401, "wrong token")
            elif not length.isdecimal() or int(length) > MOST_BYTES:
                reply = _error(413, "the request is too large")
            else:
                reply = _exchange(self.rfile.read(int(length)), provider, meter)
            self.send_response_only(reply.status_code)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

    with ThreadingHTTPServer((host, 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port, token
        finally:
            server.shutdown()


def _exchange(data: bytes, provider: Provider, meter: Meter) -> httpx.Response:
    try:
        content = json.dumps(_rewritten(json.loads(data), provider, meter))
        headers = {**provider.headers, "content-type": "application/json"}
        reply = httpx.post(provider.url, content=content, headers=headers, timeout=REPLY_SECONDS)
        meter.check_refusal(reply.status_code)
        if reply.is_success:
            answer = reply.json()
            if answer.get("error"):  # OpenRouter reports a late failure with the status 200.
                return _error(502, str(answer["error"]))
            meter.record(answer.get("usage"))
    except Stopped:
        return _error(400, "the experiment has stopped")
    except (ValueError, AttributeError) as error:
        return _error(400, f"the request or its reply cannot be read: {error}")
    except httpx.HTTPError as error:
        return _error(502, f"no answer from the provider: {type(error).__name__}")
    return reply


def _rewritten(body: dict[str, Any], provider: Provider, meter: Meter) -> Any:
    # Trae-Agent always sends temperature, top_p and top_k, which newer models refuse together. Ours are null.
    body = {name: value for name, value in body.items() if value is not None}
    recall = meter.recall != "none"
    if recall:
        body = with_answers(body, provider.format, meter.answer)
    result = meter.compress(body, model=provider.model, format=provider.format, recall="command" if recall else "none")
    return result.body if result else body


def _error(status: int, message: str) -> httpx.Response:
    return httpx.Response(status, json={"error": {"type": "api_error", "message": f"attncompress: {message}"}})
