"""The servers that run beside a client: a proxy for each upstream, and the write guard."""

import json
import secrets
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

from attncompress.compressor import Compressor
from attncompress.errors import SettingsError
from attncompress.proxy import ProxyConfig, RunningProxy, running
from attncompress.proxy.counts import Counts
from attncompress.settings import RecallKind
from attncompress.wrap.launch import CannotWrap
from attncompress.wrap.write_guard import WriteGuard


class Servers(ExitStack):
    """Each is started when a client first asks for it. See `launch.Services`."""

    def __init__(self, settings: dict[str, Any], upstream: str | None = None) -> None:
        super().__init__()
        self.upstream = ProxyConfig(upstream).upstream
        self._settings = settings
        self._compressor: Compressor | None = None
        self._proxies: dict[str, RunningProxy] = {}
        self._guard = WriteGuard()

    def relay(self, url: str, recall: RecallKind) -> str:
        # The client keeps its own path and query, because some choose features by them.
        try:
            given = urlsplit(url)
            login, at, host = given.netloc.rpartition("@")
            config = ProxyConfig(self.upstream or f"{given.scheme}://{host}")
        except (ValueError, SettingsError):
            raise CannotWrap("its base URL is not an http:// or https:// URL") from None
        proxy = self._proxy(config, recall)
        if not self.upstream:
            return given._replace(scheme="http", netloc=login + at + urlsplit(proxy.url).netloc).geturl()
        if urlsplit(self.upstream).path.strip("/"):
            return f"{proxy.url}/v1" if given.path.rstrip("/").endswith("/v1") else proxy.url
        return proxy.url + given.path

    def write_guard(self) -> str:
        server = self.enter_context(_HookServer(self._guard))
        Thread(target=server.serve_forever, args=(0.1,), name="write guard", daemon=True).start()
        self.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}{server.secret_path}"

    def totals(self) -> Counts:
        totals = Counts()
        for proxy in self._proxies.values():
            totals.add(proxy.ledger.totals())
        return totals

    def _proxy(self, config: ProxyConfig, recall: RecallKind) -> RunningProxy:
        if self._compressor is None:
            settings: dict[str, Any] = {**self._settings, "recall": recall}
            self._compressor = self.enter_context(Compressor(**settings))
        if (key := str(config.upstream)) not in self._proxies:
            self._proxies[key] = self.enter_context(running(self._compressor, config, observe=self._guard.observe))
        return self._proxies[key]


class _HookServer(ThreadingHTTPServer):
    def __init__(self, guard: WriteGuard) -> None:
        super().__init__(("127.0.0.1", 0), _HookHandler)
        self.guard = guard
        # Any local user can reach loopback, and a refusal tells something about the user's files.
        self.secret_path = f"/{secrets.token_urlsafe()}"


class _HookHandler(BaseHTTPRequestHandler):
    server: _HookServer

    def do_POST(self) -> None:
        if not secrets.compare_digest(self.path.encode(), self.server.secret_path.encode()):
            self.send_error(404)
            return
        event = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = json.dumps(self.server.guard.answer(event)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """The terminal is the client's."""
