"""Start-up time and memory, beside another installation's: python -m benchmarks.startup OTHER/bin/attncompress

`wrap` runs a stand-in for Claude Code, which does what that does and no more: it starts the MCP server, lists its
tools, sends one request to the mock provider and exits. Memory is read from /proc, so this needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from tests.mock_provider import MockProvider

CLIENT = r"""
import time
started = time.time()
import json, os, socket, subprocess, sys

def after(flag):
    return sys.argv[sys.argv.index(flag) + 1]

def megabytes(pid):
    return next(int(line.split()[1]) for line in open(f"/proc/{pid}/status") if line.startswith("VmRSS")) / 1024

def tell(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=mcp.stdin, flush=True)
    return "id" in message and json.loads(mcp.stdout.readline())["result"]

[server] = json.loads(after("--mcp-config"))["mcpServers"].values()
mcp = subprocess.Popen([server["command"], *server["args"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "stand-in", "version": "1"}}
tell(id=1, method="initialize", params=about)
tell(method="notifications/initialized")
assert tell(id=2, method="tools/list")["tools"]
url = json.load(open(after("--settings")))["env"]["ANTHROPIC_BASE_URL"] + "/v1/messages"
_, _, address, path = url.split("/", 3)
body = json.dumps({"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]})
head = f"POST /{path} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\ncontent-length: {len(body)}"
with socket.create_connection(tuple(address.split(":"))) as link:
    link.sendall(f"{head}\r\ncontent-type: application/json\r\n\r\n{body}".encode())
    assert link.makefile("rb").read().startswith(b"HTTP/1.1 200")
answered = time.time()
time.sleep(0.3)
memory = megabytes(os.getppid()) + megabytes(mcp.pid)
leaving = time.time()
mcp.stdin.close()
mcp.wait()
print(json.dumps([started, answered, leaving, memory]))
"""
STORING = """
from attncompress import Compressor
call = {"id": "a", "type": "function", "function": {"name": "bash", "arguments": '{"command": "make"}'}}
log = "".join(f"Building step {n} as it should go\\n" for n in range(3000))
messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a", "content": log}]
with Compressor(scoring_model="none", recall="tool") as compressor:
    print(compressor.compress(messages).cuts[0].id)
"""


def measure(program, home, upstream):
    # Bytecode is kept, as in an installed copy, and apart, so that neither installation is written to.
    env = {"PATH": f"{home.parent}:{os.defpath}", "HOME": str(home), "PYTHONPYCACHEPREFIX": str(home / "bytecode")}

    def run(*command):
        began = time.time()
        done = subprocess.run(command, env=env, cwd=home, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return began, done.stdout, time.time()

    if not (stored := home / "id").exists():
        stored.write_text(run(program.with_name("python"), "-c", STORING)[1].strip())
    for name, args in {"`--help`, ms": ["--help"], "`expand`, ms": ["expand", stored.read_text()]}.items():
        began, _, ended = run(program, *args)
        yield name, 1000 * (ended - began)
    began, output, ended = run(program, "wrap", "--upstream", upstream, "claude")
    started, answered, leaving, memory = json.loads(output)
    yield "`wrap`: until the client starts, ms", 1000 * (started - began)
    yield "`wrap`: until its first request is answered, ms", 1000 * (answered - began)
    yield "`wrap`: at exit, ms", 1000 * (ended - leaving)
    yield "`wrap` and its MCP server: resident MB", memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    programs = Path(sys.executable).with_name("attncompress"), options.other.absolute()
    figures = defaultdict(lambda: ([], []))
    with tempfile.TemporaryDirectory() as folder, MockProvider() as mock:
        mock.script = lambda seen: "ok"
        (client := Path(folder, "claude")).write_text(f"#!{sys.executable} -S{CLIENT}")
        client.chmod(0o700)
        for _ in range(options.rounds + 1):
            for side, program in enumerate(programs):
                (home := Path(folder, str(side))).mkdir(exist_ok=True)
                for name, value in measure(program, home, mock.url):
                    figures[name][side].append(value)
    print("| | This | Other | Ratio |\n|---|--:|--:|--:|")
    for name, sides in figures.items():
        this, other = (median(values[1:]) for values in sides)  # The first round compiles.
        print(f"| {name} | {this:,.0f} | {other:,.0f} | {this / other:.2f} |")


if __name__ == "__main__":
    main()
