"""Secrets as `env` and settings files show them, through every way that an agent's tools present a file."""

import base64
import json

import pytest

from attncompress.history.secrets import find_secrets, named, redacted

WORD, RANDOM = "correct" + "horsebattery", "f81d4fae7dec11d0" + "a76500a0c91e6bf6"
LETTERS, SYMBOLS = "qXvTbRwLmZkP" + "dHsNgYcJ", "$7r!p3d" + "#Z3bra"
LOGIN = base64.b64encode(b"ann:" + b"swordfish").decode()
PEM = base64.b64encode(b"-----BEGIN EC " + b"PRIVATE KEY-----\n" + bytes(range(200))).decode()

# The section sign stands for the secret.
OURS = [
    "ANTHROPIC_BASE_URL=http://127.0.0.1:8787/t/§", "POST /t/§/v1/messages", "Open http://localhost:8787/t/§/ to see",
    "ATTNCOMPRESS_URL=https://proxy.corp.test/t/§", "ATTNCOMPRESS_TOKENS=§", "ATTNCOMPRESS_TOKENS=§,§",
    "ATTNCOMPRESS_TOKENS=§ §", "export ATTNCOMPRESS_VIEW_TOKEN='§'", "ATTNCOMPRESS_TOKEN=§", 'tokens = ["§", "§"]',
    "ANTHROPIC_CUSTOM_HEADERS=x-attncompress-token: §", '{"x-attncompress-token": "§"}', "OPENAI_PROJECT=§ proj_1",
    "attncompress serve --token § --port 1",
]  # fmt: skip
PASSWORDS = [
    "env:\n  - name: DB_PASSWORD\n    value: §\n  - name: PORT", '- name: "API_TOKEN"\n  value: "§"',
    "- value: §\n  name: DB_PASSWORD", '[{"name": "DB_PASSWORD", "value": "§"}]', '{"value":"§","name":"DB_PASS"}',
    '{\n  "name": "DB_PASSWORD",\n  "value": "§"\n}', "env: [{name: DB_PASSWORD, value: § }]",
    '{\n "Name": "/prod/db/password",\n "Type": "SecureString",\n "Value": "§"\n}',
    'variable "db_password" {\n  type = string\n  default = "§"\n}',
    "apiVersion: v1\ndata:\n  first: §\n  db.url: §\nkind: Secret\nmetadata:\n  name: shop",
    "apiVersion: v1\nkind: Secret\nmetadata:\n  name: shop\nstringData:\n  first: §\ntype: Opaque",
    '{"apiVersion": "v1", "data": {\n "first": "§",\n "b": "§"}, "kind": "Secret"}',
    "<server>\n  <password>§</password>\n</server>", "<db:Password encrypted='no'>§</db:Password>",
    "<password>\n  §\n</password>", "<apiKey><![CDATA[§]]></apiKey>", '<add key="ClearTextPassword" value="§" />',
    '<property name="connection.password">§</property>', '<user name="ann" password="§"/>',
    "<name>fs.s3a.secret.key</name>\n<value>§</value>", "<key>Password</key>\n<string>§</string>",
    "define( 'DB_PASSWORD', '§' );", 'define("AUTH_SALT", "§");', "$config['db_pass'] = '§';", "'password' => '§',",
    'os.environ.setdefault("SECRET_KEY", "§")', "ENV DB_PASSWORD §", "requirepass §", "SetEnv DB_PASS §",
    "Server=db;User Id=sa;Password=§;Encrypt=true", "Driver={ODBC};UID=sa;PWD=§;", "host=db user=ann password=§ port=1",
    "jdbc:postgresql://db/shop?user=ann&password=§&ssl=true", "cache.test:6380,password=§,ssl=True",
    "DSN=ann:§@tcp(db:3306)/shop", "jdbc:oracle:thin:ann/§@db:1521:shop", "redis://:§@cache:6379",
    "db.internal:5432:shop:ann:§", "*:*:*:postgres:§", "CREATE USER ann IDENTIFIED BY '§';",
    "ALTER ROLE ann WITH PASSWORD '§';", "[pypi]\npassword = §", "spring.datasource.password=§", "  adminPassword: §",
    "password: |\n  §\nport: 1", "GITHUB_PAT=§", "DB_PASSWORD_PROD=§", "ADMIN_PW=§", "REGISTRY_CREDENTIALS=§",
    'declare -x SMTP_PASS="§"', "    DB_PASSWORD:   §", "GPG_PASSPHRASE=one § three", '"Env": ["DB_PASSWORD=§"]',
    '<property name="password"><value>§</value></property>', '<password value="§"/>', '#define WIFI_PASSWORD "§"',
    "ParameterKey=DbPassword,ParameterValue=§", "- name: DB_PASSWORD  # prod\n  value: >-\n    §", 'storePassword "§"',
    "Password=§;Server=db", "sqlplus ann/§@db",
]  # fmt: skip
KEYS = [
    "    client-key-data: §", "azure_devops_pat: §", "API_KEY_OPENAI=§", "api_keys:\n  - §\n  - §", "PresharedKey = §",
    "Ocp-Apim-Subscription-Key: §", "SENTRY_DSN=https://§@o1.ingest.sentry.io/2", "https://§:x-oauth-basic@git.test/a",
    "https://a.blob.core.windows.net/c?sv=2024-11-04&sp=r&sig=§", "SAS=sv=2024&amp;sig=%2B§%3D&amp;sp=r",
    "https://b.s3.amazonaws.com/k?X-Amz-Expires=60&X-Amz-Signature=§", "https://cdn.test/a?Expires=1&Signature=§",
    "https://f.azurewebsites.net/api/run?code=§", "https://hooks.slack.com/services/T01/B02/§",
    "https://discord.com/api/webhooks/123456789012345678/§", "https://api.telegram.org/bot12345:§/getMe",
    "https://corp.webhook.office.com/webhookb2/a@b/IncomingWebhook/§/c", "ALERT_WEBHOOK_URL=https://chat.test/in/§",
    "Endpoint=sb://a.test/;SharedAccessKeyName=root;SharedAccessKey=§", "InstrumentationKey=§;Endpoint=a",
    "got sntrys_§ back", "ann:$apr1$salt$§", '["--api-key", "§"]', "githubPat: §", "SessionToken    §",
]  # fmt: skip
FORMS = [
    *((form, secret) for form in OURS + PASSWORDS for secret in (WORD, RANDOM)),
    *((form, SYMBOLS) for form in PASSWORDS),
    *((form, secret) for form in KEYS for secret in (RANDOM, LETTERS)),
    ('{"auths": {"ghcr.io": {"auth": "§"}}}', LOGIN),
    ("  bundle: §", PEM),
    ("BW_SESSION=§", LETTERS),
]


def with_gutter(gutter):
    return lambda text: "".join(f"{gutter.format(n)}{line}\n" for n, line in enumerate(text.splitlines(), 8))


def as_go_writes_json(text):
    return json.dumps(text).replace("&", "\\u0026").replace("<", "\\u003c").replace(">", "\\u003e")


VIEWS = {
    **{gutter: with_gutter(gutter) for gutter in ("", "{:6}\t", "{:6}→", "{}: ", "{:3} | ", "conf/app:{}:", "+")},
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "JSON": lambda text: json.dumps({"output": text}),
    "JSON of CRLF": lambda text: json.dumps(text.replace("\n", "\r\n")),
    "JSON of a gutter": lambda text: json.dumps(with_gutter("{:6}\t")(text)),
    "JSON of an arrow": lambda text: json.dumps(with_gutter("{:6}→")(text)),
    "JSON twice": lambda text: json.dumps(json.dumps(text)),
    "JSON from PHP": lambda text: json.dumps(text).replace("/", "\\/"),
    "JSON from Go": as_go_writes_json,
}


@pytest.mark.parametrize("view", VIEWS)
def test_every_form_is_found_and_the_lines_around_it_stay(view):
    wrong = []
    for form, secret in FORMS:
        shown = redacted(VIEWS[view](f"first line\n{form.replace('§', secret)}\nlast line\n"))
        has_leak = any(secret[start : start + 6] in shown for start in range(len(secret) - 5))
        if has_leak or "first line" not in shown or "last line" not in shown:
            wrong.append(shown)
    assert wrong == []


@pytest.mark.parametrize(
    "text",
    [
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef: {name: db, key: password}\n- name: A\n  value: shop-db",
        "- name: API_TOKEN\n- name: REGION\n  value: eu-central", "- name: A\n  value: eu-central\n- name: API_TOKEN",
        "apiVersion: v1\nkind: Secret\n---\napiVersion: v1\ndata:\n  mode: fast\nkind: ConfigMap",
        "<password>${env.DB_PASSWORD}</password>", "DB_PASSWORD_FILE=/run/secrets/db", "MAX_TOKENS=10000000",
        "SSH_AUTH_SOCK=/tmp/ssh-a1B2c3D4/agent.1", f"PATH=/opt/{RANDOM}/bin", f"KMS_KEY_ID={RANDOM}",
        f"public_key: {RANDOM}", f'{{"key": "{RANDOM}"}}', 'names = ["DB_PASSWORD", "DB_HOSTNAME"]',
        "https://discuss.test/t/why-is-the-build-so-slow/123", "https://docs.test/webhooks/getting-started-with-events",
        "ssh://git@github.com/a/b", "main.py:1234:else:print:done", "2001:4860:abcd:ef01:8888", "--- PASS: TestKeys",
        "self.password = password", "connect(host=host, user=user, password=password)", "password reset",
        f"GIT_COMMIT={RANDOM}", f"BUILD_ID={LETTERS}",
        "OLDPWD=/home/ann", "input_tokens: 1234567890", "secretName: shop-tls-2024a1", "auth: AuthenticationProvider",
    ],
)  # fmt: skip
def test_no_secret(text):
    assert find_secrets(text) == []


@pytest.mark.parametrize(
    "piece",
    ["api_key=", "token=[", "name:token,value:a(", "token=a.b(", "passwords:\n- ", 'tokens=["a",', "secret: |\n "],
)
def test_a_long_value_is_not_read_again_for_each_name_in_it(piece, monkeypatch):
    read, values = [], named._values

    def counting_values(data, name):
        for (start, end), is_secret in values(data, name):
            read.append(end - start)
            yield (start, end), is_secret

    monkeypatch.setattr(named, "_values", counting_values)
    find_secrets(piece * 2000)
    assert sum(read) <= 3 * len(piece) * 2000
