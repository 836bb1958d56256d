import gzip
import json
import zlib

import anyio
import httpx
import pytest

from attncompress import Compressor, SettingsError
from attncompress.cuts.render import NOTICE
from attncompress.proxy import ProxyConfig, bodies, create_app, running
from attncompress.proxy.bodies import zstd
from tests.proxy.harness import LOG, PATHS, body, free_port

ANN, BOB = "ann-0123456789abcdef", "bob-0123456789abcdef"
PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"host": "0.0.0.0"}, "access token"),
        ({"host": "::", "view_token": ANN}, "access token"),
        ({"host": ""}, "access token"),
        ({"upstream": "https://ann:pw@a.test"}, "holds a key"),
        ({"openai_upstream": "https://a.test/v1?api-version=1&code=x"}, "holds a key"),
        ({"anthropic_upstream": f"https://a.test/t/{ANN}"}, "holds a key"),
        ({"upstream": "https://a.test/0123456789abcdef/v1"}, "holds a key"),
        ({"tokens": ["short"]}, "16 to 256"),
        ({"upstream": "api.openai.com"}, "https://"),
        ({"openai_upstream": "http://a.test:99999"}, "https://"),
        ({"timeout": 0}, "more than 0"),
    ],
)
def test_an_unsafe_or_wrong_config_is_refused(config, message):
    with pytest.raises(SettingsError, match=message):
        ProxyConfig(**config)


def test_foreign_hosts_and_origins_are_refused(start, mock):
    proxy = start(allowed_hosts=["Proxy.test"])
    hosts = ["evil.test", "localhost.evil.test", "127.0.0.1.evil.test:80", "192.0.2.1", "evil.test@localhost"]
    origins = ["http://evil.test", "null", "http://127.0.0.1:1"]
    for headers in [*({"host": host} for host in hosts), *({"origin": origin} for origin in origins)]:
        assert proxy.ask(headers=headers).status_code == 403, headers
    assert not mock.requests
    for headers in ({"host": "localhost:1"}, {"host": "[::1]:1"}, {"host": "proxy.test"}, {"origin": proxy.url}):
        assert proxy.ask(headers=headers).status_code == 200, headers


def test_an_ordinary_upstream_needs_no_token():
    assert not ProxyConfig("https://a.test/openai/deployments/gpt-4o-mini-2024-07-18?api-version=1").needs_token


def test_another_sites_image_or_link_reaches_no_upstream(start, mock):
    proxy, image = start(view_token=ANN), {"sec-fetch-site": "cross-site"}
    assert proxy.get("/v1/models", headers=image).status_code == 403 and not mock.requests
    assert proxy.get(f"/t/{ANN}/", headers=image).is_success


def test_an_access_token_is_needed_and_never_goes_upstream(start, mock):
    proxy = start(tokens=[ANN, BOB])
    assert proxy.get("/health").status_code == 200
    refused = [proxy.ask(), proxy.ask(prefix="/t/wrong"), proxy.get("/metrics"), proxy.get("/v1/models")]
    assert [reply.status_code for reply in refused] == [401] * 4
    assert proxy.ask(prefix=f"/t/{ANN}/t/{ANN}").status_code == 400 and not mock.requests
    key = {"authorization": "Bearer dummy"}
    accepted = [
        proxy.ask(prefix=f"/t/{ANN}", headers={**key, "referer": f"{proxy.url}/t/{ANN}/"}),
        proxy.ask(headers={**key, "x-attncompress-token": ANN}),
        proxy.ask(headers={"authorization": f"Bearer {ANN}"}),
        proxy.ask(format="anthropic", headers={"x-api-key": ANN}),
    ]
    assert [reply.status_code for reply in accepted] == [200] * 4
    assert [seen.headers.get("authorization") for seen in mock.requests] == ["Bearer dummy"] * 2 + [None] * 2
    assert ANN not in repr(mock.requests) and ANN not in repr(ProxyConfig(tokens=[ANN]))


def test_one_tokens_text_is_hidden_from_another(start, mock):
    proxy = start(tokens=[ANN, BOB])
    proxy.ask(prefix=f"/t/{ANN}")
    proxy.totals(1)
    output_id, [tally] = NOTICE.match(mock.requests[0].results[0])["id"], proxy.compressor.store.tallies(None)
    for path in (f"/v1/expand/{output_id}", f"/?session={tally.conversation}"):
        own, other = proxy.get(f"/t/{ANN}{path}"), proxy.get(f"/t/{BOB}{path}")
        assert (own.status_code, other.status_code) == (200, 404)
        assert "step 200:" in own.text and "step" not in other.text
    assert tally.conversation not in proxy.get(f"/t/{BOB}/").text
    assert proxy.post(f"/t/{BOB}/v1/compress?owner=", json=body()).status_code == 400


@pytest.mark.parametrize("view_token", [None, ANN])
def test_stored_text_needs_a_token_on_loopback_too(start, mock, view_token):
    proxy = start(view_token=view_token)
    proxy.ask()
    recall = f"/v1/expand/{NOTICE.match(mock.requests[0].results[0])['id']}"
    assert {proxy.get(path).status_code for path in ("/", recall, f"/t/{recall}", f"/t/{BOB}{recall}")} == {401}
    assert (proxy.get(f"/t/{ANN}{recall}").text == LOG) == bool(view_token)


def test_no_key_or_token_is_logged_or_stored(start, mock, tmp_path, caplog):
    mock.context = 1
    caplog.set_level("DEBUG", "attncompress")
    proxy = start(tokens=[ANN])
    proxy.ask(prefix=f"/t/{ANN}", headers={"authorization": "Bearer dummy-key"})
    proxy.post(f"/t/{ANN}/v1/messages", content=b"?", headers={"x-api-key": "dummy-key", "content-encoding": "gzip"})
    proxy.totals(1)
    written = caplog.text.encode() + b"".join(path.read_bytes() for path in tmp_path.glob("store.db*"))
    assert b"step 200:" in written and b"not valid gzip" in written
    assert b"dummy-key" not in written and ANN.encode() not in written


def test_bodies_past_the_size_limit_are_refused_before_and_after_decoding(proxy, mock, monkeypatch):
    assert bodies.MOST_BYTES > 32 * 2**20
    monkeypatch.setattr(bodies, "MOST_BYTES", 2**20)
    data = json.dumps(body(format="anthropic")).encode().ljust(2**20)
    attempts = [(data + b" ", "identity"), (iter([data, b" "]), "identity")]
    for content, coding in attempts + [(pack(data + b" "), coding) for coding, pack in PACKERS.items()]:
        reply = proxy.post(PATHS["anthropic"], content=content, headers={"content-encoding": coding})
        assert (reply.status_code, reply.json()["error"]["type"]) == (413, "request_too_large")
    assert not mock.requests
    for coding, pack in PACKERS.items():
        assert proxy.post(PATHS["anthropic"], content=pack(data), headers={"content-encoding": coding}).is_success


def test_broken_and_unknown_encodings_are_refused(proxy, mock):
    for coding, pack in PACKERS.items():
        for content in (b"plain text", pack(LOG.encode())[:-9]):
            assert proxy.post(PATHS["chat"], content=content, headers={"content-encoding": coding}).status_code == 400
    assert proxy.post(PATHS["chat"], content=b"?", headers={"content-encoding": "br"}).status_code == 415
    assert not mock.requests


def test_nesting_past_the_limit_is_refused(proxy, mock):
    def nested(levels):
        inner = "[" * (levels - 1) + "]" * (levels - 1)
        return proxy.post(PATHS["chat"], content=json.dumps(body(deep="DEEP")).replace('"DEEP"', inner))

    assert nested(bodies.MOST_NESTING).status_code == 200 and mock.requests[0].results != [LOG]
    for levels in (bodies.MOST_NESTING + 1, 1_000_000):
        assert "nested more than 256" in nested(levels).json()["error"]["message"]


def test_the_proxy_cannot_be_its_own_upstream():
    port = free_port()
    with pytest.raises(SettingsError, match="itself"):
        running(Compressor(scoring_model="none"), ProxyConfig(f"http://localhost:{port}/v1"), port).__enter__()


def test_a_shared_server_answers_to_addresses_but_not_to_foreign_names():
    app = create_app(Compressor(scoring_model="none"), ProxyConfig(host="0.0.0.0", tokens=[ANN]))

    async def status(host):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as in_process:
            return (await in_process.get(f"http://localhost/t/{ANN}/metrics", headers={"host": host})).status_code

    assert [anyio.run(status, host) for host in ("192.0.2.1:8484", "[2001:db8::1]", "evil.test")] == [200, 200, 403]


@pytest.mark.parametrize(("variable", "value"), [("https_proxy", "gopher://a.test"), ("SSL_CERT_FILE", "missing.pem")])
def test_a_wrong_network_variable_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(SettingsError, match=variable.upper()):
        create_app(Compressor(scoring_model="none"))
