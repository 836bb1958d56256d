"""A small server that answers a client's questions, such as a hook's, from this run's memory."""

import json
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Answer = Callable[[Any], Any]
"""Takes the JSON that the client has posted, and returns the JSON to send back."""


class HookServer(ThreadingHTTPServer):
    def __init__(self, answer: Answer) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        # Any local user can reach loopback, and an answer tells something about the user's work.
        self.secret_path = f"/{secrets.token_urlsafe()}"
        self._stopped = False

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}{self.secret_path}"

    def serve(self) -> None:
        """Answer until `stop`. `serve_forever` would notice a stop only at its next poll."""
        with suppress(ValueError, OSError):  # The socket has been closed.
            while not self._stopped:
                self.handle_request()

    def stop(self) -> None:
        self._stopped = True
        socket.create_connection(("127.0.0.1", self.server_port)).close()


class _Handler(BaseHTTPRequestHandler):
    server: HookServer

    def do_POST(self) -> None:
        if not secrets.compare_digest(self.path.encode(), self.server.secret_path.encode()):
            self.send_error(404)
            return
        event = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = json.dumps(self.server.answer(event)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """The terminal is the client's."""
