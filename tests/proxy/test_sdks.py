"""The official SDKs, through the proxy, against the strict mock."""

import anthropic
import openai
import pytest

from attncompress.cuts.render import NOTICE
from tests.histories import FORMATS
from tests.mock_provider import Reply, ToolCall
from tests.proxy.harness import EXPAND, LOG, body


def call_chat(url, request, stream):
    completions = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0).chat.completions
    if not stream:
        return completions.create(**request).choices[0].message.content
    chunks = completions.create(**request, stream=True, stream_options={"include_usage": True})
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def call_responses(url, request, stream):
    responses = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0).responses
    if not stream:
        return responses.create(**request).output_text
    return list(responses.create(**request, stream=True))[-1].response.output_text


def call_messages(url, request, stream):
    messages = anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0).messages
    if not stream:
        return messages.create(**request).content[0].text
    with messages.stream(**request) as events:
        return events.get_final_message().content[0].text


CALLS = {"chat": call_chat, "responses": call_responses, "anthropic": call_messages}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_a_log_is_cut_and_the_reply_and_its_usage_arrive(proxy, mock, format, stream):
    mock.script = lambda seen: Reply("Looking.", [ToolCall("bash", {"command": "ls"})])
    for _ in range(2):
        assert CALLS[format](proxy.url, body(format=format, task="Long enough to cache. " * 200), stream) == "Looking."
    first, second = mock.requests
    [shown] = first.results
    assert first.raw == second.raw and len(shown) < len(LOG) / 2 and EXPAND in shown
    assert proxy.compressor.expand(NOTICE.match(shown)["id"]) == LOG
    assert "dummy" in first.headers.get("authorization", first.headers.get("x-api-key"))
    totals = proxy.totals(2)
    assert totals["input_tokens"] == first.usage.total + second.usage.total
    assert totals["cache_read_tokens"] == second.usage.read > 0
    assert totals["cache_write_tokens"] == first.usage.written


def test_token_counts_match_the_real_request_and_change_no_state(proxy, mock):
    claude = anthropic.Anthropic(base_url=proxy.url, api_key="dummy").messages
    gpt = openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="dummy").responses
    request = body(format="anthropic")
    counted = [
        claude.count_tokens(**{key: request[key] for key in request.keys() - {"max_tokens"}}).input_tokens,
        gpt.input_tokens.count(**body(format="responses")).input_tokens,
    ]
    assert proxy.compressor.store.tallies(None) == [] and proxy.compressor.store.purge() == 0
    claude.create(**request)
    gpt.create(**body(format="responses"))
    assert counted == [seen.usage.total for seen in mock.requests[2:]]
    assert max(counted) < len(LOG) / 8


def test_sdks_raise_their_own_errors_for_our_refusals(start):
    url = start(tokens=["a" * 16]).url
    with pytest.raises(openai.AuthenticationError, match="access token"):
        call_chat(url, body(), stream=False)
    with pytest.raises(anthropic.AuthenticationError) as refusal:
        call_messages(url, body(format="anthropic"), stream=True)
    assert refusal.value.body["error"]["type"] == "authentication_error"
