"""The command, and the library over HTTP."""

import signal
import subprocess
import sys

import pytest

from attncompress.cuts.render import NOTICE
from attncompress.history.text import split_lines
from attncompress.proxy import proxy_settings
from tests.histories import FORMATS, build
from tests.proxy.harness import BOUND_MODEL, EXPAND, LOG, ONE_LOG, PATHS, Agent, body, serve, tools

VIEW = "view-0123456789abcdef"


def test_serve_notices_our_tool_prints_its_page_and_stops_cleanly(mock):
    with serve("--upstream", f"{mock.url}/api/v1") as (process, client):
        page = [process.stdout.readline() for _ in range(3)][-1].split()[-1]
        assert client.ask().is_success and client.get(page).is_success
        process.send_signal(signal.SIGTERM)
        assert (process.wait(30), process.stderr.read()) == (0, "")
    assert mock.requests[0].path == "/api/v1/chat/completions" and EXPAND in mock.requests[0].results[0]


def test_a_port_in_use_is_one_clear_line(mock):
    port = mock.url.rpartition(":")[2]
    done = subprocess.run(
        [sys.executable, "-m", "attncompress", "serve", "--port", port], capture_output=True, text=True
    )
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and line.startswith(f"attncompress: cannot listen on 127.0.0.1 port {port}")


def test_the_proxys_defaults_yield_to_the_users(monkeypatch):
    assert proxy_settings() == {"recall": "tool"}
    monkeypatch.setenv("ATTNCOMPRESS_RECALL", "none")
    assert proxy_settings(deadline=3) == {"deadline": 3}


@pytest.mark.parametrize("format", FORMATS)
def test_compress_and_expand_over_http(start, mock, format):
    proxy = start(view_token=VIEW)
    answer = proxy.post("/v1/compress?recall=tool&recall_name=more", json=build(ONE_LOG, format)).json()
    [cut] = answer["cuts"]
    assert answer["format"] == format and f"call more with id {cut['id']}" in str(answer["messages"])
    assert answer["stats"]["sent_tokens"] < answer["stats"]["raw_tokens"] and not mock.requests
    recall = f"/t/{VIEW}/v1/expand/{cut['id']}"
    assert proxy.get(recall, params={"pattern": "step 77:"}).text == "77:" + split_lines(LOG)[76]
    assert proxy.get(recall, params={"lines": "900-910"}).status_code == 400


def test_compress_finds_the_tool_in_a_whole_body_and_a_dry_run_stores_nothing(proxy):
    shown = proxy.post("/v1/compress?dry_run=true", json=body()).json()["messages"][-1]["content"]
    assert EXPAND in NOTICE.match(shown)[0] and proxy.compressor.store.purge() == 0


@pytest.mark.parametrize(
    ("query", "content", "message"),
    [("", b"{", "not JSON"), ("", b'{"prompt": 1}', "unknown format"), ("?edits=often", b"[]", "'edits'")],
)
def test_compress_names_what_is_wrong(proxy, query, content, message):
    reply = proxy.post(f"/v1/compress{query}", content=content)
    assert reply.status_code == 400 and message in reply.json()["error"]["message"]


def test_a_key_in_the_upstream_url_is_spent_only_with_the_printed_token(mock):
    with serve("--upstream", f"{mock.url}/v1?key=hunter2") as (process, client):
        base = process.stdout.readline().split()[0].partition("=")[2]
        assert (client.ask().status_code, client.get("/v1/models").status_code, mock.requests) == (401, 401, [])
        assert client.ask(prefix=base).is_success
        process.terminate()
        assert "hunter2" not in process.stdout.read()


@pytest.mark.parametrize(
    ("settings", "names", "model", "cause"),
    [
        ({}, ["bash"], BOUND_MODEL, "until a person's next message, and new ones are cut only with recall"),
        ({"arrival": "none"}, ["bash", EXPAND], BOUND_MODEL, "arrival is none"),
        ({"edits": "never", "recall": "none"}, ["bash"], "claude-sonnet-4-5", "edits is never"),
        ({}, ["bash", EXPAND], BOUND_MODEL, None),
        ({}, ["bash"], "claude-sonnet-4-5", None),
    ],
)
def test_many_requests_with_nothing_to_cut_get_one_warning(start, mock, caplog, settings, names, model, cause):
    proxy, agent = start(**settings), Agent(mock, model)
    request = agent.request
    agent.request = lambda: request() | {"tools": tools("anthropic", names)}
    agent.work(proxy, ["ok"])
    for _ in range(41):
        assert proxy.post(PATHS["anthropic"], json=agent.request()).is_success
    proxy.totals(42)
    assert [cause in line for line in caplog.messages if "nothing that could be cut" in line] == [True] * bool(cause)


def test_requests_to_an_unsupported_api_get_the_warning_too(proxy, caplog):
    for _ in range(20):
        proxy.post("/model/amazon.nova-pro-v1:0/invoke", json={})
    assert "in its maker's own format" in caplog.text
