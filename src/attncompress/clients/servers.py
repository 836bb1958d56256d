"""The servers that run beside a client: a proxy for each upstream, the write guard and the status line."""

import secrets
import socket
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from attncompress.clients.address import direct
from attncompress.clients.hook_server import Answer, HookServer
from attncompress.clients.launch import CannotWrap
from attncompress.clients.network import has_network_settings
from attncompress.clients.saving_lines import status_line
from attncompress.clients.write_guard import WriteGuard
from attncompress.errors import SettingsError
from attncompress.proxy.config import ProxyConfig, holds_key
from attncompress.proxy.listening import listen, origin_of
from attncompress.settings import RecallKind, ignored_settings, load_settings
from attncompress.stats.names import session_in
from attncompress.stats.outlook import Run

if TYPE_CHECKING:
    from attncompress.compressor import Compressor
    from attncompress.proxy import RunningProxy
    from attncompress.result import Result

HEAD_START_SECONDS = 0.01
"""Importing holds the interpreter's lock, which the thread that starts the client needs first."""


class Servers(ExitStack):
    """Each is started when a client first asks for it. See `launch.Services`."""

    def __init__(self, settings: dict[str, Any], upstream: str | None = None) -> None:
        super().__init__()
        # Not an access token, which would own its text: the next run, with another token, must find these cuts.
        self._token = secrets.token_hex(16)
        self.upstream = ProxyConfig(upstream, view_token=self._token).upstream
        self._settings = settings
        self._shadow = load_settings(**settings).shadow
        self._compressor: Compressor | None = None
        self._origins: dict[str, str] = {}
        self._proxies: list[Future[RunningProxy]] = []
        self._running = self.enter_context(ExitStack())
        # Entered later, so that it has finished before anything is stopped.
        self._starter = self.enter_context(ThreadPoolExecutor(1, "start"))
        self._guard = WriteGuard()
        self.session: str | None = None
        """The client's name for its latest conversation."""

    def relay(self, url: str, recall: RecallKind) -> str:
        return self._relay(direct(url), recall, apart=False)

    def relay_apart(self, url: str, recall: RecallKind) -> tuple[str, str]:
        return self._relay(direct(url), recall, apart=True), self._token

    def _relay(self, url: str, recall: RecallKind, *, apart: bool) -> str:
        try:
            given = urlsplit(url)
            login, at, host = given.netloc.rpartition("@")
            # The client keeps its own path and query, because some choose features by them.
            hidden = apart and holds_key(url)
            upstream = self.upstream or (url if hidden else f"{given.scheme}://{host}")
            config = ProxyConfig(
                upstream,
                view_token=self._token,
                private=True,
                sign_aws=True,
                shadow=self._shadow,
                project=Path.cwd().name,
                folder=str(Path.cwd()),
            )
        except (ValueError, SettingsError):
            raise CannotWrap("its base URL is not an http:// or https:// URL") from None
        ours = urlsplit(self._origin(config, recall)).netloc + ("" if apart else f"/t/{self._token}")
        if not (self.upstream or hidden):
            return given._replace(scheme="http", netloc=login + at + ours).geturl()
        if urlsplit(upstream).path.strip("/"):
            return f"http://{ours}/v1" if given.path.rstrip("/").endswith("/v1") else f"http://{ours}"
        return f"http://{ours}{given.path}"

    def write_guard(self) -> str:
        return self._answering(self._guard.answer)

    def status_line(self) -> str:
        return self._answering(self._status_line)

    def wait_until_ready(self) -> None:
        """Return once every proxy serves, or raise what kept one from starting."""
        for proxy in self._proxies:
            # The server loads more in its own thread, so only an answer shows that it works.
            with closing(HTTPConnection(urlsplit(proxy.result().url).netloc)) as connection:
                connection.request("GET", "/health")
                connection.getresponse().read()

    def runs(self) -> list[Run]:
        """What each proxy has counted."""
        return [run for proxy in self._proxies for run in proxy.result().ledger.runs()]

    def has_outgrown_window(self) -> bool:
        """Whether the session's history now fits the model's context window only with our cuts."""
        return any(proxy.result().ledger.has_outgrown_window() for proxy in self._proxies)

    def _answering(self, answer: Answer) -> str:
        """Start a server that answers with this function, and return its address."""
        server = self.enter_context(HookServer(answer))
        Thread(target=server.serve, name="hook", daemon=True).start()
        self.callback(server.stop)
        return server.url

    def _status_line(self, session: Mapping[str, Any]) -> str:
        # The line is drawn right after a reply, whose counts may not be saved yet.
        for proxy in self._proxies:
            proxy.result().ledger.flush()
        assert self._compressor
        return status_line(session, self.runs(), self._compressor.store, shadow=self._shadow)

    def _origin(self, config: ProxyConfig, recall: RecallKind) -> str:
        """The socket listens at once, and the proxy behind it loads while the client starts."""
        if (key := str(config.upstream)) not in self._origins:
            listener = listen(config.host, 0)
            self._origins[key] = origin_of(listener)
            # What the user may have set wrongly is reported before the client takes the terminal.
            chosen = load_settings(**self._settings)
            is_plain = chosen.method == "auto" and not (chosen.uses_model or ignored_settings(chosen))
            must_wait = not is_plain or has_network_settings()
            if not must_wait:
                self._starter.submit(time.sleep, HEAD_START_SECONDS)
            self._proxies.append(proxy := self._starter.submit(self._start, config, recall, listener))
            if must_wait:
                proxy.result()
        return self._origins[key]

    def _start(self, config: ProxyConfig, recall: RecallKind, listener: socket.socket) -> "RunningProxy":
        with ExitStack() as on_failure:
            on_failure.enter_context(listener)  # Left open, it would keep the client waiting.
            from attncompress.compressor import Compressor
            from attncompress.proxy.server import running

            if self._compressor is None:
                settings: dict[str, Any] = self._settings if self._shadow else {**self._settings, "recall": recall}
                self._compressor = self._running.enter_context(Compressor(**settings))
            proxy = self._running.enter_context(running(self._compressor, config, listener, observe=self._observe))
            on_failure.pop_all()
        return proxy

    def _observe(self, headers: Mapping[str, str], body: Mapping[str, Any], result: "Result | None") -> None:
        if result:
            self._guard.observe(headers, body, result)
        self.session = session_in(headers) or self.session
