"""What the drill looks at besides the conversations: what Ray does to a reply, and to the machine."""

import asyncio
import logging
import re
from pathlib import Path

import httpx
import psutil
from starlette.responses import StreamingResponse

from tests.fleet.harness import TOKEN
from tests.store.redis_server import PASSWORD

KV_COUNTERS = ("readings", "hits", "model_tokens", "reused_tokens")
API_KEY = "sk-dummy-key-0123456789"
_BODY = {"model": "mock-model", "messages": [{"role": "user", "content": "Hello."}]}


def lay_trap(folder):
    """A file in the current folder, named like a library that replicas import."""
    (folder / "cachetools.py").write_text("raise SystemExit('a replica imported from the current folder')\n")


def while_running(fleet, mock):
    upgrade = {"connection": "upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    upgrade["sec-websocket-key"] = "dGhlIHNhbXBsZSBub25jZQ=="
    listening = [each for process in fleet.processes() for each in process.net_connections() if each.status == "LISTEN"]
    return {
        "streams": {ending: _stream(fleet, mock, ending) for ending in ("whole", "broken")},
        "date_headers": len(fleet.client.get("/v1/models").headers.get_list("date")),
        "websocket": fleet.client.get("/v1/responses", headers=upgrade).status_code,
        "without_token": httpx.get(f"http://127.0.0.1:{fleet.port}/metrics").status_code,
        "listening_on": sorted({each.laddr.ip.removeprefix("::ffff:") for each in listening}),
        "dashboard": any("dashboard.py" in " ".join(process.cmdline()) for process in fleet.processes()),
        "ray_folder": str(folder := _ray_folder(fleet)),
        "logs_with_secrets": [
            path.name
            for path in folder.rglob("*")
            if path.is_file() and re.search(f"{TOKEN}|{PASSWORD}|{API_KEY}".encode(), path.read_bytes())
        ],
    }


def afterwards(fleet, started):
    _, alive = psutil.wait_procs(started, timeout=20)
    return {
        "exit_code": fleet.process.returncode,
        "left_running": [process.name() for process in alive if process.status() != psutil.STATUS_ZOMBIE],
        "output": fleet.output.read_text(),
    }


def _stream(fleet, mock, ending):
    """The provider goes on only once the client has its first event, so a reply that is buffered never ends."""
    received = []

    async def events():
        yield b"data: 1\n\n"
        while not received:
            await asyncio.sleep(0.05)
        if ending == "broken":
            raise ConnectionAbortedError("the provider breaks off on purpose")
        yield b"data: 2\n\n"

    mock.script = lambda seen: StreamingResponse(events(), media_type="text/event-stream")
    logging.getLogger("uvicorn.error").disabled = True  # The mock would print that traceback.
    headers = {"authorization": f"Bearer {API_KEY}"}
    try:
        with fleet.client.stream("POST", "/v1/chat/completions", json=_BODY, headers=headers, timeout=30) as reply:
            for chunk in reply.iter_text():
                received.append(chunk)
    except httpx.TransportError as error:
        received.append(type(error).__name__)
    return "".join(received)


def _ray_folder(fleet):
    arguments = [argument for process in fleet.process.children() for argument in process.cmdline()]
    return Path(next(each for each in arguments if each.startswith("--temp_dir=")).partition("=")[2])
