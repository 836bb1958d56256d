"""The real LiteLLM proxy, started with the example configuration."""

# ruff: noqa: E402 - the imports wait for the skip
import asyncio
import os
import socket
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from tests.integrations.isolation import needs, provider_variables

needs("litellm_proxy_extras")

from litellm.integrations.custom_guardrail import CustomGuardrail

from attncompress import Compressor, formats
from attncompress.cuts.render import NOTICE
from attncompress.history.text import digest
from attncompress.integrations import hidden_turns
from attncompress.integrations.litellm import MOST_HIDDEN_TURNS, CompressionCallback
from attncompress.stats.summary import Summary
from attncompress.store.codec import decode_record
from attncompress.store.keys import ConversationKeys
from tests.histories import FORMATS, Step, Use, build, log, run, small_steps
from tests.integrations.model import expand, loop_stays_free
from tests.mock_provider import MockProvider, Reply, ToolCall
from tests.proxy.harness import wait_until

EXAMPLE = Path(__file__).parents[2] / "examples" / "litellm_proxy.yaml"
MASTER_KEY = "sk-dummy-master-key-for-this-test"
ROUTES = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
LOG = log()
STEPS = [run("make", LOG), *small_steps(3)]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("litellm")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ours = {"SCORING_MODEL": "none", "EDITS": "always", "STORE": str(folder / "store.db")}
    headers = {"authorization": f"Bearer {MASTER_KEY}"}
    with (
        MockProvider() as mock,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60) as client,
    ):
        env = {**os.environ, **provider_variables(mock), **{f"ATTNCOMPRESS_{name}": ours[name] for name in ours}}
        command = ["litellm", "--host", "127.0.0.1", "--port", str(port), "--config", EXAMPLE]
        with subprocess.Popen(command, env={**env, "LITELLM_MASTER_KEY": MASTER_KEY}, cwd=folder) as process:
            try:
                wait_until_ready(client, process)
                yield SimpleNamespace(mock=mock, client=client, store=ours["STORE"])
            finally:
                process.kill()


@pytest.fixture
def upstream(gateway):
    gateway.mock.reset()
    yield gateway.mock
    assert not gateway.mock.rejected


def wait_until_ready(client, process):
    deadline = time.monotonic() + 180
    while process.poll() is None and time.monotonic() < deadline:
        try:
            return client.get("/health/liveliness").raise_for_status()
        except httpx.ConnectError:
            time.sleep(0.2)
    pytest.fail("LiteLLM did not start")


def request(format, model, steps=STEPS, tools=("bash",), **rest):
    def declared(name):
        ours = hidden_turns.DECLARATIONS[format]
        return {**ours, "function": {**ours["function"], "name": name}} if format == "chat" else {**ours, "name": name}

    history = {"input" if format == "responses" else "messages": build(steps, format)}
    limit = {"max_tokens": 100} if format == "anthropic" else {}
    return {"model": model, **history, "tools": [declared(name) for name in tools], **limit, **rest}


def send(gateway, format, *arguments, **rest):
    reply = gateway.client.post(ROUTES[format], json=request(format, *arguments, **rest))
    assert reply.is_success, reply.text
    return reply.text


def cut_id(seen):
    return NOTICE.search(seen.results[0])["id"]


@pytest.mark.parametrize("model", ["gpt", "sonnet"])
@pytest.mark.parametrize("format", FORMATS)
def test_the_gateway_cuts_and_answers_recall_unseen_by_the_client(gateway, upstream, format, model):
    def script(seen):
        if seen.results[-1] == LOG:
            return Reply("Got it.", [ToolCall("bash", {"command": "ls second"})])
        return Reply("Let me look.", [expand(cut_id(seen)), ToolCall("bash", {"command": "ls first"})])

    upstream.script = script
    reply = send(gateway, format, model)
    first, second = upstream.requests
    assert first.tools == second.tools == ["bash", "expand"]
    assert "call expand with id" in first.results[0]
    assert second.results == [*first.results, LOG]
    assert "ls second" in reply
    assert cut_id(first) not in reply


@pytest.mark.parametrize(("format", "model"), [("chat", "gpt"), ("responses", "gpt"), ("anthropic", "sonnet")])
def test_a_model_that_keeps_recalling_loses_the_tool(gateway, upstream, format, model):
    upstream.script = lambda seen: Reply("", [expand(cut_id(seen), lines="1")]) if "expand" in seen.tools else "Done."
    assert "Done." in send(gateway, format, model)
    assert len(upstream.requests) == MOST_HIDDEN_TURNS + 1


@pytest.mark.parametrize(
    ("format", "model", "rest"),
    [
        ("chat", "gpt", {"stream": True}),
        ("anthropic", "sonnet", {"stream": True}),
        ("anthropic", "opus", {}),
        ("chat", "gpt", {"tool_choice": "required"}),
    ],
)
def test_where_a_hidden_turn_is_unsafe_no_recall_is_offered(gateway, upstream, format, model, rest):
    upstream.script = lambda seen: "Done."
    send(gateway, format, model, **rest)
    (seen,) = upstream.requests
    assert seen.tools == ["bash"]
    assert seen.results[0].startswith("[Partial output. The cut lines are not available.")


def test_a_streaming_client_with_our_mcp_tool_gets_its_recalls_answered(gateway, upstream):
    name = "mcp__attncompress__expand"
    upstream.script = lambda seen: Reply("", [ToolCall(name, {"id": cut_id(seen)})])
    assert name in send(gateway, "anthropic", "opus", tools=("bash", name), stream=True)
    failed = Step([Use("Cannot expand: no stored output has that id.", {"id": cut_id(upstream.requests[0])}, name)])
    send(gateway, "anthropic", "opus", [*STEPS, failed], tools=("bash", name), stream=True)
    assert upstream.requests[1].results[-1] == LOG


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("format", "model"), [("chat", "gpt"), ("responses", "gpt"), ("anthropic", "sonnet")])
def test_each_replys_usage_reaches_the_store(gateway, upstream, format, model, stream):
    def usages():
        with Compressor(store=gateway.store, scoring_model="none") as compressor:
            keys = ConversationKeys(history=history, owner=owner, settings_hash="")
            records = compressor.store.records(owner, keys.action_hashes[-1:])
            return [usage[0] for record in records if (usage := decode_record(record).body["usage"])]

    upstream.script, steps = (lambda seen: "Done."), [*STEPS, run(f"echo {format} {stream}", "ok")]
    owner = digest("litellm", "litellm_proxy_master_key")
    history = formats.parse(request(format, model, steps), format).history
    send(gateway, format, model, steps, stream=stream)
    wait_until(usages, 10)
    assert usages() == [upstream.requests[0].usage.total]


@pytest.mark.parametrize(("format", "model"), [("chat", "gpt"), ("responses", "gpt"), ("anthropic", "sonnet")])
def test_requests_and_hidden_recalls_count_under_the_clients_session(gateway, upstream, format, model):
    def counts():
        with Compressor(store=gateway.store, scoring_model="none") as compressor:
            return Summary(compressor.store.tallies(None)).of_session(f"session-{format}")

    headers = {"X-Session-Id": f"session-{format}"}
    for script in (
        lambda seen: "Done.",
        lambda seen: "Done." if seen.results[-1] == LOG else Reply("", [expand(cut_id(seen))]),
    ):
        upstream.script = script
        assert gateway.client.post(ROUTES[format], json=request(format, model), headers=headers).is_success
    wait_until(lambda: counts()["requests"] == 2, 10)
    assert (counts()["recalls"], counts()["hidden_turns"], counts()["no_usage"]) == (1, 1, 1)


def test_in_shadow_the_request_goes_as_it_came():
    hook = CompressionCallback(scoring_model="none", shadow=True).async_pre_call_hook
    sent = asyncio.run(hook(SimpleNamespace(api_key=None), None, request("chat", "gpt-4.1"), "acompletion"))
    assert sent == request("chat", "gpt-4.1")


@pytest.mark.parametrize("share", [1, 0.001])
def test_a_session_with_an_id_is_in_the_holdout(share):
    hook = CompressionCallback(scoring_model="none", holdout=share, edits="always").async_pre_call_hook
    session = {"proxy_server_request": {"headers": {"X-Session-Id": "session-1"}}}
    whole = request("chat", "gpt-4.1")
    for messages in (whole["messages"][:2], whole["messages"]):
        data = whole | session | {"messages": messages}
        sent = asyncio.run(hook(SimpleNamespace(api_key=None), None, data, "acompletion"))
    assert (sent["messages"] == whole["messages"]) == (share == 1)


def test_no_breakpoint_is_added_to_responses():
    hook, body = CompressionCallback(scoring_model="none").async_pre_call_hook, request("responses", "gpt-5.6")
    assert "prompt_cache_breakpoint" in str(Compressor(scoring_model="none").compress(body).body)
    assert "prompt_cache_breakpoint" not in str(
        asyncio.run(hook(SimpleNamespace(api_key=None), None, body, "aresponses"))
    )


def test_keys_are_kept_apart_and_the_event_loop_stays_free(monkeypatch):
    callback = CompressionCallback(scoring_model="none", edits="always")
    tools, sent = ("bash", "attncompress_expand"), []

    async def hook(key, steps):
        body = request("chat", "gpt-4.1", steps, tools)
        sent.append(await callback.async_pre_call_hook(SimpleNamespace(api_key=key), None, body, "acompletion"))
        assert body == request("chat", "gpt-4.1", steps, tools)

    async def work():
        await hook("first", STEPS)
        recall = Step([Use("unknown", {"id": NOTICE.search(sent[0]["messages"][3]["content"])["id"]}, tools[1])])
        await hook("first", [recall])
        await hook("second", [recall])

    assert loop_stays_free(callback.adapter.compressor, monkeypatch, work)
    assert [body["messages"][-1]["content"] for body in sent[1:]] == [LOG, "unknown"]


@pytest.mark.parametrize(("guardrails", "tools"), [([], 2), ([CustomGuardrail()], 1)])
def test_no_hidden_turn_goes_round_a_guardrail(monkeypatch, guardrails, tools):
    monkeypatch.setattr("litellm.callbacks", guardrails)
    hook = CompressionCallback(scoring_model="none").async_pre_call_hook
    sent = asyncio.run(hook(SimpleNamespace(api_key=None), None, request("chat", "gpt-4.1"), "acompletion"))
    assert len(sent["tools"]) == tools
