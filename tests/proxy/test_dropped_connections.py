"""An upstream that drops a connection when it is used again."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.proxy.harness import body


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    requests_on_connection = 0

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.requests_on_connection += 1
        self.server.received += 1
        if self.requests_on_connection > self.server.answers_per_connection:
            self.close_connection = True
            return
        self.send_response(200)
        self.send_header("content-length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def gateway():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = 0
        server.answers_per_connection = 1
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def send(start, gateway):
    proxy = start(upstream=f"http://127.0.0.1:{gateway.server_port}")

    def send(method, path):
        content = body(format="anthropic") if method == "POST" else None
        return proxy.request(method, path, json=content).status_code

    return send


@pytest.mark.parametrize("route", [("GET", "/v1/models"), ("POST", "/v1/messages/count_tokens")])
def test_a_free_request_reuses_a_connection_and_is_repeated_on_a_new_one(send, gateway, route):
    assert [send(*route) for _ in range(4)] == [200] * 4
    assert gateway.received > 4


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/embeddings"])
def test_a_billed_request_is_answered_and_sent_once(send, gateway, path):
    assert send("GET", "/v1/models") == 200
    assert [send("POST", path) for _ in range(4)] == [200] * 4
    assert gateway.received == 5


@pytest.mark.parametrize(("route", "tries"), [(("POST", "/v1/messages"), 1), (("GET", "/v1/models"), 2)])
def test_an_upstream_that_drops_everything_gives_a_502(send, gateway, route, tries):
    gateway.answers_per_connection = 0
    assert send(*route) == 502
    assert gateway.received == tries
