"""What the tests of `spend`'s advice share: an MCP server that nobody uses, and a way to ask for the advice."""

import json
import subprocess
import sys

SERVER = """
import json, sys
results = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "idle", "version": "1"},
        **({"instructions": sys.argv[1]} if sys.argv[1:] else {}),
    },
    "tools/list": {"tools": [{"name": "idle_tool", "description": "Idle.", "inputSchema": {"type": "object"}}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results.get(message["method"], {})}))
        sys.stdout.flush()
"""


def idle_server(stage, *instructions):
    """The command of an MCP server with the one tool `idle_tool`."""
    return [sys.executable, str(stage.write("idle_server.py", SERVER)), *instructions]


def answering():
    yield "Done."


def last_request(stage):
    return next(seen for seen in reversed(stage.mock.requests) if seen.tools).raw.decode()


def spend(stage):
    """What `spend` finds in the stage's home, and in the store that `wrap` uses there."""
    env = stage.env | {"ATTNCOMPRESS_STORE": str(stage.home / "own store.db")}
    command = [sys.executable, "-m", "attncompress", "spend", "--json", "--sample=0"]
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)


def on_unused(found):
    return [tip for tip in found["advice"] if "unused" in tip["action"]]
