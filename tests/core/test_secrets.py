import pytest

from attncompress.history.secrets import find_secrets, redacted

WORD, RANDOM = "correct" + "horse", "f81d4fae" + "7dec11d0"
BEGIN, END = (f"-----{edge} RSA " + "PRIVATE KEY-----" for edge in ("BEGIN", "END"))
BODY = ["MIIE" + "ab+/" * 15, "cd12" * 16, "Zz=="]
PLACES = [
    "mysql -u root -P3306 -p@ shop", "psql --password @ -h db", "tool --password=@", "curl -s -u me:@ localhost",
    "é😀 DB_PASSWORD=@\nPORT=1", "db:\n  password: @\n", '{"password": "@"}', '{\\"password\\": \\"@\\"}',
    "machine host login me password @", "machine host\n  login me\n  password @\n", "sshpass -p '@' ssh host",
    "Authorization: Bearer @", "export API_KEY='@'",
]  # fmt: skip
RANDOM_PLACES = ["//host/:_authToken=@", "X-Api-Key: @", 'token = "@"', "/v1?api_key=@&page=2", "STRIPE_KEY=@"]
TOKENS = ["ghp_" + "a1B2" * 12, "sk-" + "ant-a1B2" * 9, "AKIA" + "ABCD1234" * 2, ".".join(["eyJ" + "a1B2" * 5] * 3)]


@pytest.mark.parametrize(
    ("place", "secret"),
    [*((p, WORD) for p in PLACES), *((p, RANDOM) for p in RANDOM_PLACES), *(("got (@) back", t) for t in TOKENS)],
)
def test_only_the_value_is_found(place, secret):
    text, start = place.replace("@", secret), place.index("@")
    assert find_secrets(text) == [(start, start + len(secret))]
    assert find_secrets(redacted(text)) == []


def test_a_password_in_a_url():
    assert redacted(f"postgres://app:a@{WORD}@db/app") == "postgres://app:[secret]@db/app"


@pytest.mark.parametrize("gutter", ["", "{:6}\t", "{:6}→", "keys/id.pem:{}:", "+", "    "])
@pytest.mark.parametrize("lines", [[BEGIN, *BODY, END], [BEGIN, *BODY[:2]], [*BODY, END]])
def test_the_whole_body_of_a_key(gutter, lines):
    text = "".join(f"{gutter.format(n)}{line}\n" for n, line in enumerate(["the key is:", *lines, "all done"]))
    shown = redacted(text)
    assert not any(line[-4:] in shown for line in BODY)
    assert shown.count("[secret]") == 1
    assert "the key is" in shown
    assert "all done" in shown


def test_a_key_in_a_json_string():
    assert redacted("\\n".join([BEGIN, *BODY, END])) == f"{BEGIN}\\n[secret]\\n{END}"


@pytest.mark.parametrize(
    "text",
    [
        f"CACHE_KEY={RANDOM}", "SORT_KEY=created_at", "token = next_token", f"commit {RANDOM * 3}", "max_tokens=409600",
        "API_KEY=your-key-here", "TOKEN=${TOKEN}", "password: str", "password = read(path1, 22)", "mysql -u me -p shop",
        "PWD=/home/me", f'if text.startswith("{BEGIN}"):', "the password must be long", "http://localhost:8080/a@b",
    ],
)  # fmt: skip
def test_no_secret(text):
    assert find_secrets(text) == []
