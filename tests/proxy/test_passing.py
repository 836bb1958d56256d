"""All but the history in a request passes through as it is."""

import gzip
import json
import socket
import threading
from decimal import Decimal

import anyio
import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from attncompress import Compressor
from attncompress.cuts.render import GAP
from attncompress.proxy import ProxyConfig, server
from attncompress.proxy.apis import Refusal
from attncompress.proxy.upstream import Upstream
from tests.histories import FORMATS, run, small_steps
from tests.proxy.harness import LOG, PATHS, body, wait_until

ANTHROPIC = {"anthropic-version": "2023-06-01"}


def test_a_body_with_nothing_to_cut_and_its_headers_go_as_they_came(proxy, mock):
    request = body(small_steps(3), "anthropic", cache_control=None)
    data = b"\xef\xbb\xbf" + json.dumps(request, indent=3).replace("\n", "\r\n").encode()
    headers = {"anthropic-beta": "a, b", "x-api-key": "dummy", "connection": "x-hop", "x-hop": "1"}
    assert proxy.post("/v1/messages?beta=true", content=data, headers=headers).status_code == 200
    [seen] = mock.requests
    assert (seen.raw, seen.query, seen.headers["anthropic-beta"]) == (data, "beta=true", "a, b")
    assert seen.headers["host"] == mock.url.removeprefix("http://") and "x-hop" not in seen.headers


def test_a_rewritten_body_keeps_half_surrogates_and_exact_numbers(proxy, mock):
    numbers = ["1e999", "-1e-999", "0.1000000000000000000001", "123456789012345678901234567890", "9" * 700, "0.5"]
    text = json.dumps(body([run("make", LOG + "cut \ud83d")], user="\udc00 設定", seeds="NUMBERS"))
    proxy.post(PATHS["chat"], content=text.replace('"NUMBERS"', f"[{', '.join(numbers)}]"))
    [seen] = mock.requests
    assert GAP.search(seen.results[0]) and seen.body["user"] == "\udc00 設定"
    assert json.loads(seen.raw.decode(), parse_float=Decimal)["seeds"] == list(map(Decimal, numbers))


def test_an_error_and_its_retry_headers_arrive_unchanged(proxy, mock):
    headers = {"retry-after": "7", "retry-after-ms": "7000", "x-should-retry": "true", "request-id": "req_1"}
    mock.script = lambda seen: Response(b'{"error": "slow  down"}', 429, headers)
    reply = proxy.ask()
    assert (reply.status_code, reply.content) == (429, b'{"error": "slow  down"}')
    assert headers.items() <= reply.headers.items() and len(reply.headers.get_list("date")) == 1
    assert len(mock.requests) == 1


def test_a_gzip_reply_stays_gzip_and_its_usage_is_read(proxy, mock):
    packed = gzip.compress(b'{"usage": {"prompt_tokens": 70, "prompt_cache_hit_tokens": 64}}')
    mock.script = lambda seen: Response(packed, headers={"content-encoding": "gzip"}, media_type="application/json")
    with proxy.stream("POST", PATHS["chat"], json=body(), headers={"accept-encoding": "br, gzip, zstd"}) as reply:
        assert b"".join(reply.iter_raw()) == packed
    assert mock.requests[0].headers["accept-encoding"] == "gzip"
    assert (proxy.totals(1)["input_tokens"], proxy.totals(1)["cache_read_tokens"]) == (70, 64)


def test_each_piece_of_a_stream_arrives_before_the_next_is_written(proxy, mock):
    pieces, received = [b": ping\n\n", b'data: {"half', b'": 1}\n\n'], threading.Semaphore(0)

    def written():
        for piece in pieces:
            yield piece
            assert received.acquire(timeout=20)

    mock.script = lambda seen: StreamingResponse(written(), media_type="text/event-stream")
    with proxy.stream("POST", PATHS["chat"], json=body(stream=True)) as reply:
        for expected, piece in zip(pieces, reply.iter_raw(), strict=True):
            assert piece == expected
            received.release()


class Endless(Response):
    """A reply that never ends, and may never begin."""

    def __init__(self, begins):
        super().__init__()
        self.begins, self.cancelled = begins, threading.Event()

    async def __call__(self, scope, receive, send):
        if self.begins:
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": b": ping\n\n", "more_body": True})
        assert (await receive())["type"] == "http.disconnect"
        self.cancelled.set()


@pytest.mark.parametrize("begins", [False, True])
@pytest.mark.parametrize("path", [PATHS["chat"], "/v1/embeddings"])
def test_hanging_up_cancels_the_upstream_call(proxy, mock, path, begins):
    reply = Endless(begins)
    mock.script = mock.other = lambda seen: reply
    data = json.dumps(body()).encode()
    with socket.create_connection(("127.0.0.1", proxy.base_url.port)) as client:
        client.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data
        )
        wait_until(lambda: mock.requests and (not begins or client.recv(1)))
    assert reply.cancelled.wait(20)


def test_stopping_cancels_an_open_reply_quietly_and_counts_it(mock, monkeypatch, caplog):
    monkeypatch.setattr(server, "SHUTDOWN_SECONDS", 0.1)
    endless = Endless(begins=True)
    mock.script = lambda seen: endless
    with httpx.Client(trust_env=False) as client:
        with server.running(Compressor(scoring_model="none"), ProxyConfig(mock.url)) as proxy:
            reply = client.send(client.build_request("POST", proxy.url + PATHS["chat"], json=body()), stream=True)
        assert reply.is_success and endless.cancelled.wait(20)
    assert "Traceback" not in caplog.text and proxy.ledger.totals()["requests"] == 1


def test_a_stream_that_breaks_off_does_not_look_finished(proxy, mock):
    async def broken():
        yield b"data: {}\n\n"
        await anyio.sleep(0.05)
        raise ConnectionResetError

    mock.script = lambda seen: StreamingResponse(broken())
    with pytest.raises(httpx.RemoteProtocolError):
        proxy.ask()


def test_unknown_routes_pass_both_ways_and_share_no_cookie(proxy, mock):
    mock.other = lambda seen: Response(seen.raw[::-1], 307, {"location": "/elsewhere", "set-cookie": "a=b"})
    reply = proxy.put("/v1/files/a%2Fb?x=%20&x=2", content=iter([b"abc", b"def"]))
    assert (reply.status_code, reply.content, reply.headers["location"]) == (307, b"fedcba", "/elsewhere")
    proxy.cookies.clear()
    assert proxy.head("/api/hello").status_code == proxy.get("/v1/responses").status_code == 307
    proxy.cookies.clear()
    proxy.post("/v1/threads/t/messages", json=body())
    first, hello, _, thread = mock.requests
    assert (first.method, first.path, first.query) == ("PUT", "/v1/files/a%2Fb", "x=%20&x=2")
    assert not {"cookie", "transfer-encoding"} & hello.headers.keys()
    assert thread.results == [LOG]


@pytest.mark.parametrize(
    "held",
    [
        {"previous_response_id": "resp_1"},
        {"conversation": {"id": "conv_1"}},
        {"input": [{"type": "item_reference", "id": "msg_1"}, *body(format="responses")["input"]]},
    ],
)
def test_a_history_held_by_the_server_passes_and_is_counted(proxy, mock, held):
    proxy.ask(format="responses", **held)
    assert mock.requests[0].results == [LOG] and proxy.totals(1)["server_held"] == 1


def test_compaction_keeps_the_earlier_cuts_and_makes_none(proxy, mock):
    proxy.ask(format="responses")
    proxy.post("/v1/responses/compact", json=body([run("make check", LOG), run("make", LOG + "!")], "responses"))
    first, compacting = mock.requests
    assert compacting.results == [first.results[0], LOG + "!"] and first.results != [LOG]


def test_what_is_no_history_is_left_for_the_provider_to_judge(proxy, mock):
    sent = [b"{", b"[]", b"\xff\xfe\xff", b'{"model": "m", "messages": [7]}', b'{"model": "m"}']
    for data in sent:
        assert "attncompress" not in proxy.post(PATHS["chat"], content=data).json()["error"]["message"]
    assert [seen.raw for seen in mock.requests] == sent and proxy.totals(5)["unreadable"] == 5


def places(value):
    """Each container in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("recall", ["tool", "command"])
def test_a_wrong_value_anywhere_in_a_body_is_still_forwarded(start, mock, recall, monkeypatch):
    async def accept(seen):
        return Response("accepted")

    monkeypatch.setattr(mock, "_answer", accept)
    proxy = start(recall=recall, edits="always")

    @settings(max_examples=60)
    @given(
        st.sampled_from(FORMATS), st.sampled_from([None, 7, "", "\ud83d", [], [None], {}, {"type": []}]), st.randoms()
    )
    def check(format, wrong, random):
        request = body([run("make", LOG, thinking=True)], format, thinking={"type": "adaptive"})
        container, key = random.choice(list(places(request)))
        container[key] = wrong
        assert proxy.post(PATHS[format], content=json.dumps(request)).text == "accepted"

    check()
    assert not proxy.totals(len(mock.requests))["failures"]


def test_a_websocket_upgrade_gets_426(proxy, mock):
    assert proxy.get("/v1/responses", headers={"connection": "Upgrade", "upgrade": "websocket"}).status_code == 426
    assert not mock.requests


def test_an_upstream_that_is_down_is_a_502_in_the_callers_format(start):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        url, token = f"http://127.0.0.1:{unserved.getsockname()[1]}/?key=hush", "0123456789abcdef"
        reply = start(upstream=url, view_token=token).ask(format="anthropic", prefix=f"/t/{token}")
    assert (reply.status_code, reply.json()["error"]["type"]) == (502, "api_error") and "hush" not in reply.text


def destination(target, headers=(), **config):
    """Works out the URL, and sends nothing."""
    path, _, query = target.partition("?")
    scope = {"type": "http", "path": path, "raw_path": path.encode(), "query_string": query.encode()}
    scope["headers"] = [(name.encode(), value.encode()) for name, value in dict(headers).items()]
    return str(Upstream(ProxyConfig(**config)).url_for(Request(scope)))


@pytest.mark.parametrize(
    ("upstream", "target", "expected"),
    [
        (None, "/v1/messages?beta=true", "https://api.anthropic.com/v1/messages?beta=true"),
        (None, "/v1/responses", "https://api.openai.com/v1/responses"),
        (None, "/chat/completions", "https://api.openai.com/v1/chat/completions"),
        ("http://a.test/", "/api/v1/chat/completions", "http://a.test/api/v1/chat/completions"),
        ("http://a.test/api/v1/", "/v1/chat/completions", "http://a.test/api/v1/chat/completions"),
        ("http://a.test/v1beta/openai", "/v1/chat/completions", "http://a.test/v1beta/openai/chat/completions"),
        ("http://a.test/openai?version=2", "/v1/responses?x=1", "http://a.test/openai/responses?version=2&x=1"),
        ("http://a.test/anthropic", "/v1/messages", "http://a.test/anthropic/v1/messages"),
        ("http://a.test/v1", "/v1/messages", "http://a.test/v1/messages"),
        ("http://a.test", "//b.test/v1/models", "http://a.test//b.test/v1/models"),
    ],
)
def test_the_upstream_is_an_origin_or_a_base_url(upstream, target, expected):
    assert destination(target, upstream=upstream) == expected


def test_an_unknown_route_never_hands_a_key_to_the_other_maker():
    for headers in (ANTHROPIC, {"x-api-key": "k"}, {"authorization": "Bearer sk-ant-oat"}):
        assert destination("/v1/models", headers) == "https://api.anthropic.com/v1/models"
    assert destination("/v1/models", {"user-agent": "OpenAI/Python"}) == "https://api.openai.com/v1/models"
    assert destination("/api/hello", anthropic_upstream="http://a.test") == "http://a.test/api/hello"
    with pytest.raises(Refusal, match="--upstream"):
        destination("/v1/models", {"api-key": "k"})


def signed_for(region):
    return {"authorization": f"AWS4-HMAC-SHA256 Credential=A/20260101/{region}/bedrock/aws4_request, Signature=0"}


def test_a_clouds_request_goes_to_that_cloud_whoever_made_the_client():
    claude = "/publishers/anthropic/models/claude:rawPredict"
    for path, headers, host in [
        ("/v1beta/models", {"x-goog-api-key": "k"}, "generativelanguage.googleapis.com"),
        ("/v1internal:loadCodeAssist", {}, "cloudcode-pa.googleapis.com"),
        ("/v1beta1/publishers/google/models/g:generateContent", {}, "aiplatform.googleapis.com"),
        (f"/v1/projects/p/locations/us-east5{claude}", ANTHROPIC, "us-east5-aiplatform.googleapis.com"),
        (f"/v1/projects/p/locations/eu{claude}", ANTHROPIC, "aiplatform.eu.rep.googleapis.com"),
        ("/model/m/count-tokens", ANTHROPIC | signed_for("eu-west-1"), "bedrock-runtime.eu-west-1.amazonaws.com"),
        ("/inference-profiles", signed_for("eu-west-1"), "bedrock.eu-west-1.amazonaws.com"),
    ]:
        assert destination(path, headers, anthropic_upstream="http://a.test") == f"https://{host}{path}"
    for path, headers in [
        ("/model/m/count-tokens", ANTHROPIC),
        ("/model/m/converse", signed_for("s3")),
        (f"/v1/projects/p/locations/b.test{claude}", {}),
    ]:
        with pytest.raises(Refusal, match="which region"):
            destination(path, headers)


@pytest.mark.parametrize("target", ["/v1/../admin", "http://b.test/v1/models", "@b.test/"])
def test_a_path_cannot_leave_the_upstream(target):
    with pytest.raises(Refusal, match="the path must"):
        destination(target, upstream="http://a.test/v1")
