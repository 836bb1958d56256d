"""LLMSummary and AgentDiet, against a mock of the paid API."""

import os
from pathlib import Path

import pytest
from starlette.responses import JSONResponse, PlainTextResponse

from attncompress import Compressor, ModelError, SettingsError, formats
from attncompress.methods.baselines import llm
from attncompress.methods.baselines.llm_summary import HEADING
from tests.histories import FORMATS, build, log, requests, run, small_steps
from tests.mock_provider import MockProvider

KEY = "dummy-key-for-the-mock"
DIET = [run("echo before", "b"), run("make", log(100)), run("make small", log(20, "small")), *small_steps(3)]


@pytest.fixture(scope="module")
def server():
    with MockProvider() as provider:
        yield provider


@pytest.fixture
def provider(server, monkeypatch):
    monkeypatch.setenv(llm.KEY_VARIABLE, f"{KEY}\n")
    monkeypatch.setattr(llm, "RETRY_PAUSES", (0, 0))
    server.reset()
    server.script = lambda seen: f"answer {len(server.requests)}"
    return server


def compressor(method, provider, **settings):
    return Compressor(method=method, llm_url=f"{provider.url}/v1/", **{"llm_model": "gpt-5-mini", **settings})


def questions(provider):
    return [seen.body["messages"][-1]["content"] for seen in provider.requests]


def test_agentdiet_rewrites_each_large_output_once_two_turns_later(provider):
    results = list(map(compressor("agentdiet", provider).compress, requests(DIET)))
    assert [[cut.text for cut in result.cuts] for result in results] == [[]] * 3 + [["answer 1"]] * 3
    [question] = questions(provider)
    assert question.index("echo before") < question.index(f"<target>\n{log(100)}") < question.index("echo s0")
    assert results[3].stats.llm_input_tokens == provider.requests[0].usage.total
    assert [result.stats.llm_output_tokens > 0 for result in results] == [False] * 3 + [True, False, False]


@pytest.mark.parametrize(("content", "reason"), [("", "stop"), (log(200), "stop"), ("Half an ans", "length")], ids=len)
def test_an_empty_longer_or_unfinished_answer_is_paid_for_and_not_used(provider, content, reason):
    provider.script = lambda seen: JSONResponse(
        {"choices": [{"message": {"content": content}, "finish_reason": reason}]}
    )
    result = compressor("agentdiet", provider).compress(build(DIET))
    assert result.messages == build(DIET)
    assert result.stats.llm_input_tokens > 1000


@pytest.mark.parametrize("format", FORMATS)
def test_llmsummary_folds_every_21_turns_into_one_summary(provider, format):
    steps = small_steps(45)
    results = list(map(compressor("llmsummary", provider).compress, requests(steps, format)))
    turns = [len(formats.parse(result.messages, format).history.turns) for result in results]
    assert turns == [*range(1, 23), *range(2, 23), 2, 3]
    assert formats.parse(results[-1].messages, format).history.task.endswith(f"{HEADING}answer 2")
    first, second = questions(provider)
    assert "echo s20" in first and "echo s21" not in first
    assert "answer 1" in second and "echo s21" in second and "echo s20" not in second


def test_secrets_reach_neither_the_llm_nor_the_store_and_the_key_is_only_sent(provider):
    secret = "ghp_" + "a1" * 18
    with compressor("llmsummary", provider, llm_model=None) as summarising:
        summarising.compress(build([run("env", f"TOKEN={secret}"), *small_steps(23)]), model="gpt-5")
        assert KEY not in repr(summarising.settings)
    [seen] = provider.requests
    assert (seen.headers["authorization"], seen.body["model"]) == (f"Bearer {KEY}", "gpt-5")
    assert secret.encode() not in seen.raw
    assert KEY.encode() not in Path(os.environ["ATTNCOMPRESS_STORE"]).read_bytes()


def test_a_busy_endpoint_is_tried_again(provider):
    provider.script = lambda seen: PlainTextResponse("busy", 429) if len(provider.requests) < 3 else "Short."
    assert compressor("agentdiet", provider).compress(build(DIET)).cuts[0].text == "Short."


@pytest.mark.parametrize(
    ("status", "message"),
    [(401, llm.KEY_VARIABLE), (400, "400: wrong"), (500, "500"), (200, "Chat Completions format")],
)
def test_a_refusal_is_one_error_that_does_not_repeat_the_key(provider, status, message):
    provider.script = lambda seen: PlainTextResponse(f"wrong {KEY}", status)
    with pytest.raises(ModelError, match=message) as refusal:
        compressor("agentdiet", provider).compress(build(DIET))
    assert KEY not in str(refusal.value)


def test_the_endpoint_and_a_model_must_be_named(provider):
    with pytest.raises(SettingsError, match="needs llm_url"):
        Compressor(method="agentdiet")
    with pytest.raises(SettingsError, match="set llm_model"):
        compressor("agentdiet", provider, llm_model=None).compress(build(DIET))
