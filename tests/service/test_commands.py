import json
import os
import socket
import sys
from contextlib import suppress

import httpx
import pytest
from click.testing import CliRunner

from attncompress.cli import app
from attncompress.clients.servers import Servers
from attncompress.errors import AttnCompressError
from attncompress.service import keeper as keeping
from attncompress.service import worker as working
from attncompress.service.probe import answer
from attncompress.service.state import load, state_folder
from attncompress.service.status_line import status_line
from tests.histories import build, log, run
from tests.mock_provider import MockProvider
from tests.service.home import keeper, service_manager, stand_in, until, worker

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is for systemd")
EXPAND = {"name": "mcp__attncompress__expand", "input_schema": {"type": "object"}}


class User:
    def __init__(self, home, url):
        self.home, self.settings, self.codex = home, home / ".claude/settings.json", home / ".codex/config.toml"
        self.write(self.settings, json.dumps({"env": {"ANTHROPIC_BASE_URL": f"{url}/own", "ANTHROPIC_API_KEY": "k3y"}}))
        self.write(self.codex, f'openai_base_url = "{url}/v1" # mine\n')

    def write(self, path, text):
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)

    def files(self):
        paths = (path for path in self.home.rglob("*") if path.is_file() and "stand-in" not in str(path))
        return {path: path.read_bytes() for path in paths}

    @property
    def url(self):
        return json.loads(self.settings.read_text())["env"]["ANTHROPIC_BASE_URL"]


def ours(*args, code=0):
    done = CliRunner().invoke(app, args)
    assert done.exception is None or isinstance(done.exception, AttnCompressError | SystemExit), done.exc_info
    assert done.exit_code == code, (done.output, done.exception)
    return f"{done.output}{done.exception}"


@pytest.fixture
def mock():
    with MockProvider() as mock:
        yield mock


@pytest.fixture
def user(tmp_path, monkeypatch, mock):
    (home := tmp_path / "Ann's 100% $HOME").mkdir()
    env = {name: value for name, value in os.environ.items() if name.startswith("ATTNCOMPRESS_")}
    # No real client is on this PATH.
    env |= {"HOME": str(home), "PATH": str(home), "ATTNCOMPRESS_SCORING_MODEL": "none"}
    with service_manager(home, env):
        for name in list(os.environ):
            monkeypatch.delenv(name)
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        yield User(home, mock.url)


def post(url):
    body = {"messages": build([run("make", log(400))], "anthropic"), "model": "claude-sonnet-4-5", "max_tokens": 99}
    headers = {"x-api-key": "k3y", "anthropic-version": "2023-06-01", "x-claude-code-session-id": "session-1"}
    return httpx.post(f"{url}/v1/messages", json={**body, "tools": [EXPAND]}, headers=headers, timeout=60)


def test_nothing_changes_without_consent_or_a_service_manager(user):
    before = user.files()
    shown = ours("enable", code=1)
    assert "env.ANTHROPIC_BASE_URL = " in shown and "/t/TOKEN/" in shown and "--yes" in shown
    stand_in(user.home, "systemctl", '[ "$2" != restart ]')
    assert "restart attncompress.service` failed" in ours("enable", "--yes", code=1)
    stand_in(user.home, "systemctl", "echo Failed to connect to bus >&2; exit 1")
    assert "use `attncompress wrap CLIENT`" in ours("enable", "--yes", code=1)
    assert "Nothing was enabled" in ours("disable") and "off" in ours("status")
    assert user.files() == before


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"ANTHROPIC_BASE_URL": "http://127.0.0.1:5555/t/0123456789abcdef"}, "`attncompress wrap` or `serve`"),
        ({"ANTHROPIC_BASE_URL": "https://ann:secret@gateway.example"}, "holds a login"),
        ({"HTTP_PROXY": "http://company.example"}, "NO_PROXY"),
        ({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "a"}, "store the AWS keys"),
    ],
)
def test_it_refuses_to_chain_proxies_or_to_store_or_leak_a_key(user, env, reason):
    user.write(user.settings, json.dumps({"env": env}))
    assert reason in ours("enable", "claude", "--yes", code=1)
    assert not state_folder().exists()


def test_from_enable_to_disable(user, mock, tmp_path, monkeypatch):
    before = user.files()
    ours("enable", "--yes", "--status-line")
    enabled, state, first = user.files(), load(state_folder()), worker(user.home)
    ours("enable", "claude", "--yes")
    assert user.files() == enabled and worker(user.home) == first
    assert {path.name for path, data in enabled.items() if b"k3y" in data} == {"settings.json"}
    with_token = {path.name for path, data in enabled.items() if state.token.encode() in data}
    assert with_token == {"settings.json", "config.toml", "service.json"}
    assert state_folder().stat().st_mode & 0o77 == 0

    assert post(user.url.replace(state.token, "0" * 32)).status_code == 401
    assert post(user.url.replace("/http/", "/https/")).status_code == 403
    assert not mock.requests
    first.kill()
    assert post(user.url).status_code == 200
    assert mock.requests[-1].path == "/own/v1/messages" and EXPAND["name"] in mock.requests[-1].results[0]
    window = {"context_window_size": 200_000, "current_usage": {"input_tokens": 9, "cache_read_input_tokens": 50_000}}
    given = json.dumps({"session_id": "session-1", "context_window": window}).encode()
    until(lambda: status_line(state, given).startswith("context 50k (25%) | attncompress saved about "))
    assert "no saving yet" in status_line(state, b'{"session_id": "other"}')
    with Servers({}) as servers:
        assert servers.relay(user.url, "tool").endswith(f"{servers._token}/own")

    assert f"on; goes to {mock.url}" in ours("status")
    user.write(user.codex, "")
    assert "no longer has our openai_base_url" in ours("status", code=1)
    user.codex.write_bytes(enabled[user.codex])
    ours("disable", "codex")
    assert user.codex.read_bytes() == before[user.codex] and answer(state)

    # It restarts when its settings change, as after an upgrade, and then tells the client what is wrong with them.
    (tmp_path / "config.toml").write_text("method = ")
    until(lambda: "cannot read the settings file" in str(attempt(user.url)))
    assert "proxy     FAILED: cannot read the settings file" in ours("doctor", code=1)
    (tmp_path / "store.db").write_text("damaged")
    ours("disable")
    assert user.files() == before and "does not answer" in status_line(state, b"{}")


def attempt(url):
    with suppress(httpx.TransportError):
        return post(url).text


def test_when_another_program_has_the_port_and_when_our_records_are_lost(user, mock, monkeypatch):
    before = user.settings.read_bytes()
    ours("enable", "claude", "--yes")
    state, stopped = load(state_folder()), [keeper(user.home), worker(user.home)]
    for process in [stopped[0].parent(), *stopped]:
        process.kill()
    until(lambda: "is closed" in ours("status", code=1))

    monkeypatch.setattr(keeping, "PORT_TRIES", 1)
    monkeypatch.setattr("attncompress.service.probe.ask", lambda *_: {"status": "ok", "proof": "made up"})
    with socket.create_server(("127.0.0.1", state.port)):
        assert "taken by another program" in ours("status", code=1)
        keeping.keep(state_folder())
    assert user.settings.read_bytes() == before and load(state_folder()).token != state.token

    monkeypatch.setattr("attncompress.service.switch.answer", lambda state: True)
    stand_in(user.home, "systemctl", "true")
    ours("enable", "claude", "--yes")
    assert load(state_folder()).port != state.port
    edited = user.settings.read_text()
    user.write(user.settings, edited + "{")
    assert "the proxy stays" in ours("disable", code=1)
    user.write(user.settings, edited)
    ours("enable", "claude", "--yes")
    for path in state_folder().iterdir():
        path.write_text("damaged")
    stand_in(user.home, "systemctl", "false")
    ours("disable")
    assert user.url == f"{mock.url}/own" and "/t/" not in user.settings.read_text()
    assert "attncompress" not in (user.home / ".claude.json").read_text()


def test_an_upgrade_is_noticed(tmp_path, monkeypatch):
    (package := tmp_path / "__init__.py").touch()
    monkeypatch.setattr("attncompress.__file__", str(package))
    before = working._stamp()
    assert working._stamp() == before
    (tmp_path / "new").touch()
    (tmp_path / "new").replace(package)
    assert working._stamp() != before
