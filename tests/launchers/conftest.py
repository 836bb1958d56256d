"""A user with a home of their own, real shells, and small programs in the place of the clients."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.mock_provider import MockProvider

# It says how it was started. CLIENT_DOES holds Python for it to run first.
CLIENT = """#!{python} -S
import json, os, subprocess, sys, time, urllib.request
args = sys.argv[1:]
if "/cost" in args:
    sys.exit()
settings = json.load(open(args[args.index("--settings") + 1])) if "--settings" in args else {{}}
os.environ.update(settings.get("env", {{}}))
start = {{"program": sys.argv[0], "args": args, "settings": settings, "env": dict(os.environ)}}
with open(os.environ["HOME"] + "/starts", "a") as starts:
    print(json.dumps(start), file=starts)

def ask():
    "Send a build log of 900 lines, which is long enough to be cut on arrival."
    log = "".join(f"Building step {{n}} as it should go\\n" for n in range(900))
    call = {{"type": "tool_use", "id": "a", "name": "Bash", "input": {{"command": "make"}}}}
    result = {{"type": "tool_result", "tool_use_id": "a", "content": log}}
    turns = [("user", "Build."), ("assistant", [call]), ("user", [result])]
    messages = [{{"role": role, "content": content}} for role, content in turns]
    recall = {{"name": "mcp__attncompress__expand", "input_schema": {{}}}}
    body = {{"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": messages, "tools": [recall]}}
    headers = {{"x-api-key": os.environ.get("ANTHROPIC_API_KEY", ""), "x-claude-code-session-id": "session-1"}}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()

exec(os.environ.pop("CLIENT_DOES", ""))
"""


class User:
    def __init__(self, home, mock):
        self.home = home
        self.mock = mock
        self.project = home / "project"
        self.project.mkdir(parents=True)
        self.launchers = home / ".local/share/attncompress/launchers"
        self.python = sys.executable
        self.env = {
            "HOME": str(home),
            "PATH": f"{home / 'bin'}:{os.defpath}",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "ANTHROPIC_BASE_URL": mock.url,
        }
        self.install("bin/claude")

    def write(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def install(self, name, script=None):
        path = self.write(name, script or CLIENT.format(python=sys.executable))
        path.chmod(0o755)
        return path

    def run(self, *command, input="", **env):
        return subprocess.run(
            command,
            cwd=self.project,
            env=self.env | env,
            input=input,
            capture_output=True,
            text=True,
            timeout=60,
            start_new_session=True,  # An interactive shell would take the developer's terminal.
        )

    def ours(self, *args, **env):
        return self.run(self.python, "-m", "attncompress", *args, **env)

    def enable(self, *args):
        """Run `enable`, and give later commands the PATH of a new shell."""
        done = self.ours("enable", "--yes", *args)
        assert done.returncode == 0, done.stderr
        self.env["PATH"] = f"{self.launchers}:{self.env['PATH']}"
        return done

    def in_new_shell(self, shell, flags, command):
        if not shutil.which(shell):
            pytest.skip(f"{shell} is not installed")
        return self.run(shutil.which(shell), flags, command)

    @property
    def starts(self):
        """Each start of a client so far."""
        path = self.home / "starts"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def files(self):
        return {path: path.read_bytes() for path in self.home.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def provider():
    with MockProvider(lambda seen: "Hello.") as mock:
        yield mock


@pytest.fixture
def user(tmp_path, provider):
    provider.requests.clear()
    return User(tmp_path / """Ann's "home" $(touch owned) \\é""", provider)
