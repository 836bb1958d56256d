"""Let a client believe that it talks to its vendor, so that a direct run can be compared with one through `wrap`."""

import select
import socket
import subprocess
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread
from urllib.parse import urlsplit

from tests.mock_provider import MockProvider


@contextmanager
def as_vendor(stage, *hosts):
    """Give the stage a mock with a certificate for these hosts, and a network proxy that leads every host to it."""
    pem = str(stage.home / "vendor.pem")
    names = ",".join(f"DNS:{host}" for host in hosts)
    subject = ["-subj", "/CN=vendor", "-addext", f"subjectAltName={names}"]
    subprocess.run(["openssl", "req", "-x509", "-nodes", *subject, "-keyout", pem, "-out", pem], check=True)
    with MockProvider(tls=pem) as stage.mock, ThreadingTCPServer(("127.0.0.1", 0), _Tunnel) as tunnel:
        tunnel.daemon_threads = True
        tunnel.mock_port = urlsplit(stage.mock.url).port
        stage.env["HTTPS_PROXY"] = f"http://127.0.0.1:{tunnel.server_address[1]}"
        stage.env |= {"SSL_CERT_FILE": pem, "NODE_EXTRA_CA_CERTS": pem}
        Thread(target=tunnel.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            tunnel.shutdown()


class _Tunnel(StreamRequestHandler):
    """Answers any CONNECT with a connection to the mock."""

    def handle(self):
        while self.rfile.readline().strip():
            pass
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.server.mock_port)) as mock:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other_end = {self.connection: mock, mock: self.connection}
            while True:
                for end in select.select(list(other_end), [], [])[0]:
                    if not (data := end.recv(65536)):
                        return
                    other_end[end].sendall(data)
