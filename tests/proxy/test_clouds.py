"""Google's, Anthropic's and AWS's own SDKs, through the proxy, against mocks that check signatures."""

import json
from functools import partial

import anthropic
import httpx
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from botocore.session import Session
from google import genai
from google.oauth2.credentials import Credentials

from attncompress.cuts.render import NOTICE
from attncompress.errors import SettingsError
from attncompress.formats import APIS
from attncompress.proxy import ProxyConfig
from attncompress.proxy.replies import ReplyReader
from attncompress.recall import tool
from tests.histories import TASK, build
from tests.mock_provider import Reply, ToolCall, aws_wire, gemini_wire
from tests.proxy.harness import EXPAND, LOG, ONE_LOG, body, sources

TOKEN = "ann-0123456789abcdef"
LONG_TASK = "Long enough to cache. " * 200
DECLARED = {"name": EXPAND, "description": tool.DESCRIPTION}
CLAUDE = "eu.anthropic.claude-sonnet-4-5-20250929-v1:0"
POINT = {"cachePoint": {"type": "default"}}


@pytest.fixture(autouse=True)
def own_credentials(monkeypatch, tmp_path):
    """The proxy's. Clients sign with others, so the mock accepts only what was signed again."""
    for name in ("AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", aws_wire.KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", aws_wire.SECRET)


@pytest.fixture
def signing(start):
    return start(sign_aws=True, view_token=TOKEN)


def gemini_body():
    contents = build(ONE_LOG, "gemini", LONG_TASK)
    contents[1]["parts"][0]["thoughtSignature"] = gemini_wire.signature("bash", {"command": "make check"})
    return {"contents": contents, "tools": [{"functionDeclarations": [DECLARED]}]}


def converse_body():
    messages = build(ONE_LOG, "converse", LONG_TASK)
    messages[-1]["content"].append(POINT)
    return {"messages": messages, "toolConfig": {"tools": [{"toolSpec": DECLARED | {"inputSchema": {"json": {}}}}]}}


def call_gemini(url, stream, **login):
    request = gemini_body()
    with genai.Client(http_options={"base_url": url}, **login) as client:
        given = {
            "model": "gemini-3-pro-preview",
            "contents": request["contents"],
            "config": {"tools": request["tools"]},
        }
        replies = (
            client.models.generate_content_stream(**given) if stream else [client.models.generate_content(**given)]
        )
        return list(replies)[-1].text


def call_claude(client, model, url, stream, **login):
    messages = client(base_url=url, max_retries=0, **login).messages
    request = body(format="anthropic", task=LONG_TASK, model=model)
    if not stream:
        return messages.create(**request).content[0].text
    with messages.stream(**request) as events:
        return events.get_final_message().content[0].text


def bedrock(url):
    config = Config(retries={"total_max_attempts": 1})
    keys = {"aws_access_key_id": "AKIDCLIENT", "aws_secret_access_key": "other", "aws_session_token": "stale"}
    return Session().create_client("bedrock-runtime", "eu-west-1", endpoint_url=url, config=config, **keys)


def call_converse(url, stream):
    if not stream:
        return bedrock(url).converse(modelId=CLAUDE, **converse_body())["output"]["message"]["content"][0]["text"]
    events = bedrock(url).converse_stream(modelId=CLAUDE, **converse_body())["stream"]
    return "".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event)


on_bedrock = partial(call_claude, anthropic.AnthropicBedrock, CLAUDE, aws_region="eu-west-1")
on_vertex = partial(call_claude, anthropic.AnthropicVertex, "claude-sonnet-4-5@20250929", region="us-east5")
CALLS = {
    "gemini": partial(call_gemini, api_key="dummy"),
    "gemini-vertex": partial(call_gemini, vertexai=True, project="p", location="us", credentials=Credentials("dummy")),
    "vertex": partial(on_vertex, project_id="p", access_token="dummy"),
    "bedrock-bearer": partial(on_bedrock, api_key=aws_wire.BEARER),
    "bedrock-signed": partial(on_bedrock, aws_access_key="AKIDCLIENT", aws_secret_key="other"),
    "converse": call_converse,
}


@pytest.mark.parametrize("name", CALLS)
def test_a_log_is_cut_and_the_reply_and_its_usage_arrive(signing, mock, name):
    for stream in (False, True):
        assert CALLS[name](f"{signing.url}/t/{TOKEN}", stream) == "ok"
    first, second = mock.requests
    [shown] = first.results
    assert second.results == [shown] and len(shown) < len(LOG) / 2 and EXPAND in shown
    assert signing.compressor.expand(NOTICE.match(shown)["id"]) == LOG
    assert "x-amz-security-token" not in first.headers
    totals = signing.totals(2)
    assert totals["input_tokens"] == first.usage.total + second.usage.total
    assert totals["cache_read_tokens"] == second.usage.read > 0
    assert totals["sent_usd"] and not totals["unpriced"]


STREAMS = {
    "/v1beta/models/gemini-3-pro:streamGenerateContent": gemini_body(),
    "/v1internal:streamGenerateContent?alt=sse": {"model": "gemini-3-pro", "project": "p", "request": gemini_body()},
    f"/model/{CLAUDE}/converse-stream": converse_body(),
    "/model/arn%3Aaws%3Abedrock%3Aeu-west-1%3A1%3Aapplication-inference-profile%2Fa/invoke-with-response-stream": {
        "anthropic_version": "bedrock-2023-05-31",
        **{key: value for key, value in body(format="anthropic").items() if key != "model"},
    },
}


@pytest.mark.parametrize("path", STREAMS, ids=["array", "login", "converse", "invoke"])
def test_a_stream_arrives_unchanged_and_is_read_however_it_is_split(proxy, mock, path):
    reply = proxy.post(path, json=STREAMS[path], headers={"authorization": f"Bearer {aws_wire.BEARER}"})
    [seen] = mock.requests
    assert reply.content == seen.streamed and NOTICE.match(seen.results[0])
    assert json.loads(seen.raw).keys() == STREAMS[path].keys()
    reader = ReplyReader(APIS[seen.cloud], reply.headers)
    for byte in reply.content:
        reader.feed(bytes([byte]))
    assert (reader.usage.input, reader.usage.output) == (seen.usage.total, seen.output_tokens)


@pytest.mark.parametrize("junk", [bytes(40), aws_wire.frame("chunk", {"bytes": 7}), aws_wire.frame("chunk", ["bytes"])])
def test_a_broken_event_stream_is_left_unread(junk):
    reader = ReplyReader(APIS["bedrock"], httpx.Headers({"content-type": aws_wire.STREAM}))
    reader.feed(junk)
    assert reader.usage is None


def test_a_signed_request_that_we_do_not_sign_again_goes_as_it_came(proxy, mock):
    with pytest.raises(ClientError):
        call_converse(proxy.url, stream=False)
    [seen] = mock.requests
    assert json.loads(seen.raw) == converse_body() and "AKIDCLIENT" in seen.headers["authorization"]


def test_only_the_holder_of_a_token_spends_our_credentials(signing, mock):
    with pytest.raises(SettingsError, match="needs a token"):
        ProxyConfig(sign_aws=True)
    with pytest.raises(ClientError, match="access token"):
        call_converse(signing.url, stream=False)
    assert not mock.requests
    signing.post(f"/t/{TOKEN}/model/{CLAUDE}/converse", json=converse_body())
    assert "authorization" not in mock.requests[0].headers


def test_other_bedrock_routes_are_signed_again_too(signing, mock):
    with pytest.raises(ClientError):
        bedrock(f"{signing.url}/t/{TOKEN}").count_tokens(modelId=CLAUDE, input={"invokeModel": {"body": b"{}"}})
    assert aws_wire.is_authentic(mock.requests[0])


def test_without_credentials_nothing_is_sent_until_there_are_some(signing, mock, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(ClientError, match="no AWS credentials"):
        call_converse(f"{signing.url}/t/{TOKEN}", stream=False)
    assert not mock.requests
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", aws_wire.KEY_ID)
    assert call_converse(f"{signing.url}/t/{TOKEN}", stream=False) == "ok"


def test_converse_keeps_bound_thinking_valid_across_an_edit(start, mock):
    proxy, bearer = start(cache_read_price=0.5), {"authorization": f"Bearer {aws_wire.BEARER}"}
    messages = [{"role": "user", "content": [{"text": TASK}]}]

    def ask(reply):
        mock.script = lambda seen: reply
        request = converse_body() | {
            "messages": [*messages[:-1], {**messages[-1], "content": [*messages[-1]["content"], POINT]}]
        }
        answer = proxy.post("/model/anthropic.claude-opus-5-5/converse", json=request, headers=bearer)
        messages.append(answer.json()["output"]["message"])

    for task in range(2):
        for output in [*sources(3, f"task{task}", 80), *["ok"] * 7]:
            ask(Reply(calls=[call := ToolCall("bash", {"command": f"make {len(messages)}"})], thinking="Hm."))
            result = {"toolResult": {"toolUseId": call.id, "content": [{"text": output}]}}
            messages.append({"role": "user", "content": [result]})
        ask(Reply("Done.", thinking="Hm."))
        messages.append({"role": "user", "content": [{"text": "Now the next thing."}]})
    last = mock.requests[-1]
    assert not mock.rejected and NOTICE.match(last.results[0])
    assert last.raw.count(b"reasoningText") == 10 and last.raw.count(b"cachePoint") > 1
