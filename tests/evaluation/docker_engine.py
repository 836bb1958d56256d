"""Stands in for the Docker Engine API, so that the real graders run: nothing is executed, and tests print `output`."""

import json
import struct
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace
from urllib.parse import urlsplit


@contextmanager
def docker_engine():
    """`on_exec(command)` gives a command's exit status."""
    engine = SimpleNamespace(output="", on_exec=lambda command: 0, created=[], commands=[], uploads=[], removed=0)
    statuses = {}

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            path, body = urlsplit(self.path).path, self.rfile.read(int(self.headers.get("content-length", 0)))
            if path.endswith("/containers/create"):
                engine.created.append(json.loads(body))
            elif path.endswith("/exec"):
                engine.commands.append(" ".join(json.loads(body)["Cmd"]))
                return self.send({"Id": str(len(engine.commands) - 1)})
            elif "/exec/" in path:
                number = int(path.split("/")[-2])
                if path.endswith("/json"):
                    return self.send({"ExitCode": statuses[number], "Pid": 0})
                statuses[number] = engine.on_exec(engine.commands[number])
                return self.stream(engine.output if "eval.sh" in engine.commands[number] else "", pause=0.2)
            elif path.endswith("/logs"):
                return self.stream(engine.output)
            elif path.endswith(("/images/json", "/containers/json")):
                return self.send([])
            elif self.command == "PUT":
                engine.uploads.append(body)
            engine.removed += self.command == "DELETE"
            return self.send({"ApiVersion": "1.45", "Id": "abc", "Name": "/abc", "Config": {"Tty": False}})

        do_GET = do_POST = do_PUT = do_DELETE = answer

        def send(self, value):
            self.send_response_only(200)
            self.send_header("content-length", str(len(data := json.dumps(value).encode())))
            self.end_headers()
            self.wfile.write(data)

        def stream(self, text, pause=0):
            self.send_response_only(200)
            self.end_headers()
            if text:
                time.sleep(pause)  # The client reads this from the bare socket, so it must not come with the headers.
                self.wfile.write(struct.pack(">BxxxL", 1, len(text.encode())) + text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        engine.url = f"tcp://127.0.0.1:{server.server_port}"
        yield engine
        server.shutdown()
