"""The whole command, with small programs in the place of a client."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys

import httpx
import pytest

from attncompress.clients.servers import Servers
from attncompress.stats.names import session_in
from tests.mock_provider import MockProvider

WRAP = [sys.executable, "-m", "attncompress", "wrap", "--scoring-model=none"]
AGENT = """
import json, os, subprocess, sys, urllib.request
call = {"id": "a", "type": "function", "function": {"name": "bash", "arguments": '{"command": "make"}'}}
log = "".join(f"Building step {n} as it should go\\n" for n in range(1, 900))
messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a", "content": log}]
body = json.dumps({"model": "gpt-5", "messages": messages, "tools": [{"function": {"name": "bash"}}]}).encode()
reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
os.chdir(sys.argv[1])
subprocess.run(reply["choices"][0]["message"]["content"], shell=True)
print(sys.argv[2:])
sys.exit(7)
"""
COUNTING = """
import os, select, signal, sys, time
signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted\\n"))
print("ready", flush=True)
# Python would not run its handler during a blocking read that starts just after the signal.
while not select.select([0], [], [], 0.05)[0]:
    pass
time.sleep(0.3)
"""


@pytest.fixture(scope="module")
def mock():
    with MockProvider() as mock:
        yield mock


def test_a_client_gets_cuts_recall_its_arguments_and_its_exit_code(mock, tmp_path):
    mock.script = lambda seen: seen.results[0].partition("run: ")[2].partition("A-B")[0] + "450"
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/click.py").write_text("raise SystemExit('the project shadows a library')")
    with MockProvider() as office:
        env = {**os.environ, "PATH": os.defpath, "OPENAI_BASE_URL": f"{mock.url}/own"}
        # Only the mock is exempt from the office's network proxy, until `wrap` adds itself.
        env |= {"http_proxy": office.url, "no_proxy": mock.url.removeprefix("http://")}
        ours = ["--recall=command", "--store", "own.db"]
        theirs = [sys.executable, "-c", AGENT, "elsewhere", "--store", "--help", "--", "-x"]
        done = subprocess.run([*WRAP, *ours, *theirs], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "Building step 450 as it should go\n['--store', '--help', '--', '-x']\n"
    assert done.returncode == 7
    assert done.stderr.startswith("attncompress: requests: 1; history tokens: ")
    assert (mock.requests[-1].path, office.requests) == ("/own/chat/completions", [])


def test_in_shadow_the_output_goes_whole_and_the_last_line_says_what_would_have_been_saved(mock, tmp_path):
    mock.script = lambda seen: "true"
    command = [*WRAP, "--shadow", "--upstream", mock.url, sys.executable, "-c", AGENT, "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert mock.requests[-1].results[0].count("\n") == 899
    assert "would have saved about $0.01 (9" in done.stderr


def test_in_shadow_claude_code_gets_no_tool_and_no_hook(mock, tmp_path):
    (claude := tmp_path / "claude").write_text('#!/bin/sh\necho "$1 $#"; cat "$2"')
    claude.chmod(0o700)
    env = {"PATH": os.defpath, "HOME": str(tmp_path)}
    command = [*WRAP, "--shadow", "--upstream", mock.url, claude]
    flags, settings = subprocess.check_output(command, cwd=tmp_path, env=env, text=True).splitlines()
    assert (flags, list(json.loads(settings))) == ("--settings 2", ["env"])


def test_what_the_client_loses_is_told_before_it_starts_and_after_it_ends(tmp_path):
    (claude := tmp_path / "claude").write_text("#!/bin/sh\necho running >&2")
    claude.chmod(0o700)
    env = {"PATH": os.defpath, "HOME": str(tmp_path)}
    done = subprocess.run([*WRAP, "--shadow", claude], cwd=tmp_path, env=env, capture_output=True, text=True)
    before, after = done.stderr.split("running\n")
    assert "Remote Control is off" in before
    assert "Remote Control is off" in after


def test_a_signal_reaches_the_client_and_its_silence_is_reported(mock):
    command = [*WRAP, "--upstream", mock.url, "sh", "-c", "echo ready; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as wrap:
        assert wrap.stdout.readline() == "ready\n"
        wrap.terminate()
        assert wrap.wait(30) == 128 + signal.SIGTERM
        assert "no request came through" in wrap.stderr.read()


def test_ctrl_c_reaches_the_client_once_and_does_not_end_wrap(mock):
    ours, theirs = pty.openpty()
    take_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", take_terminal, *WRAP, "--upstream", mock.url, sys.executable, "-c", COUNTING]
    with subprocess.Popen(command, stdin=theirs) as wrap, os.fdopen(ours, "r+b", buffering=0) as terminal:
        os.close(theirs)
        assert terminal.readline() == b"ready\r\n"
        terminal.write(b"\x03")
        assert terminal.readline().endswith(b"interrupted\r\n")
        terminal.write(b"\n")
        assert wrap.wait(30) == 0
        assert b"interrupted" not in terminal.read(4096)


def test_a_program_whose_server_is_unknown_runs_untouched():
    env = {name: value for name, value in os.environ.items() if not name.startswith(("OPENAI", "ANTHROPIC"))}
    done = subprocess.run([*WRAP, "sh", "-c", "echo $OPENAI_BASE_URL; exit 3"], env=env, capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("\n", 3)
    assert "without compression: it is not a known client; pass --upstream" in done.stderr


@pytest.mark.parametrize(
    ("upstream", "configured", "path"),
    [
        (None, "{}/own/v2", "/own/v2/chat/completions"),
        ("{}", "https://replaced.example/v1", "/v1/chat/completions"),
        ("{}/api/v1", "https://replaced.example/v1", "/api/v1/chat/completions"),
        ("{}/api/v1", "https://replaced.example/beta", "/api/v1/chat/completions"),
    ],
)
def test_a_relay_leads_to_the_configured_server_or_to_the_given_one(mock, upstream, configured, path):
    mock.script = lambda seen: "ok"
    with Servers({"scoring_model": "none"}, upstream and upstream.format(mock.url)) as servers:
        url = servers.relay(configured.format(mock.url), "none")
        body = {"model": "m", "messages": [{"role": "user", "content": "Hi."}]}
        assert httpx.post(f"{url}/chat/completions", json=body).is_success
    assert mock.requests[-1].path == path


def test_only_the_client_may_use_its_proxy(mock):
    mock.reset()
    with Servers({"scoring_model": "none"}, f"{mock.url}/v1?key=secret") as servers:
        url = httpx.URL(servers.relay("https://replaced.example/v1", "none"))
        assert httpx.get(url.copy_with(path="/v1/models")).status_code == 401
        assert not mock.requests


CLAUDE = """#!{python} -S
import json, sys, urllib.request
if "--settings" not in sys.argv:
    sys.exit(print(sys.argv[1:]))
url = json.load(open(sys.argv[sys.argv.index("--settings") + 1]))["env"]["ANTHROPIC_BASE_URL"] + "/v1/messages"
body = {{"model": "m", "max_tokens": 9, "messages": [{{"role": "user", "content": "Hi."}}]}}
def send(body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {{"x-claude-code-session-id": "session-1"}})
    try:
        urllib.request.urlopen(request).read()
    except OSError:
        pass
send(body)
for n in range(20):
    send({{**body, "thread": {{"type": "continue"}}}})
print(sys.argv[5:])
"""


@pytest.fixture
def claude(tmp_path):
    (tmp_path / "claude").write_text(CLAUDE.format(python=sys.executable))
    (tmp_path / "claude").chmod(0o700)
    env = {"PATH": f"{tmp_path}:{os.defpath}", "HOME": str(tmp_path)}
    return lambda command, **more: subprocess.run(
        command, shell=True, env=env | more, cwd=tmp_path, capture_output=True, text=True
    )


def test_the_last_line_resumes_the_session_and_holds_no_secret(mock, claude, tmp_path):
    upstream = f"{mock.url}/v1?key=hunter2"
    ours = ["--store", "it's.db", "--upstream", upstream]
    first = claude(shlex.join([*WRAP, *ours, "claude", "--model", "opus", "Fix it"]))
    assert "nothing that could be cut: the provider holds their history" in first.stderr
    command = first.stderr.splitlines()[-1]
    assert "hunter2" not in first.stderr and str(tmp_path / "it's.db") in shlex.split(command)
    assert claude(command).returncode
    again = claude(command, UPSTREAM=upstream)
    assert again.stdout == "['--model', 'opus', '--resume', 'session-1']\n"
    assert again.stderr.splitlines()[-1] == command


@pytest.mark.parametrize(("window", "warns"), [(None, False), (3000, True)])
def test_it_says_when_a_session_fits_only_with_our_cuts(window, warns, tmp_path):
    agent = AGENT.replace('"make"', '"cat steps.txt"')
    with MockProvider(lambda seen: "true", context=window) as mock:
        env = {**os.environ, "OPENAI_BASE_URL": mock.url}
        done = subprocess.run([*WRAP, sys.executable, "-c", agent, tmp_path], env=env, capture_output=True, text=True)
    assert done.returncode == 7
    assert ("resumed only with wrap" in done.stderr) == warns


@pytest.mark.parametrize("args", [["--version"], ["-v"], ["mcp", "list"], ["agents", "--help"]])
def test_a_command_that_calls_no_model_gets_no_remark(claude, args):
    done = claude(shlex.join([*WRAP, "claude", *args]))
    assert (done.stdout, done.stderr) == (f"{args}\n", "")


@pytest.mark.parametrize(
    ("side", "session"),
    [
        ({"x-codex-turn-metadata": '{"thread_source":"user"}'}, "session-1"),
        ({"x-codex-turn-metadata": '{"thread_source":"thread_title"}'}, None),
        ({"x-parent-session-id": "session-0"}, None),
    ],
)
def test_a_title_or_a_subagent_is_not_the_session_to_resume(side, session):
    assert session_in({"session-id": "session-1", **side}) == session


def test_a_request_sent_while_the_proxy_loads_is_answered(mock):
    mock.script = lambda seen: "true"
    command = [*WRAP, "--upstream", mock.url, sys.executable, "-c", AGENT, "."]
    env = {name: value for name, value in os.environ.items() if name.startswith("ATTNCOMPRESS_")}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.split(";")[0]) == (7, "attncompress: requests: 1")


def test_a_bad_network_proxy_is_reported_before_the_client_starts(mock):
    command, env = [*WRAP, "--upstream", mock.url, "echo", "started"], {**os.environ, "https_proxy": "bad://x"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.stdout, "HTTPS_PROXY" in done.stderr) == ("", True)
