import json
import sys
import tomllib

import httpx
import pytest

from attncompress.clients.launch import CannotWrap
from attncompress.clients.servers import Servers
from tests.launch.conftest import PROXY
from tests.mock_provider import MockProvider

CONFIG = """
openai_base_url = "built in"
[model_providers.mine]
base_url = "mine"
"""
APP_SERVER = """#!{python} -S
import json, sys
for line in sys.stdin:
    print('{{"method": "notice"}}')
    print(json.dumps({{"id": json.loads(line)["id"], "result": {login!r}}}), flush=True)
"""


def logged_in(user, login):
    program = user.write("codex", APP_SERVER.format(python=sys.executable, login=login))
    program.chmod(0o700)
    return program


@pytest.mark.parametrize(
    ("args", "url", "key"),
    [
        (["exec"], "built in", "openai_base_url"),
        (["-p", "work"], "mine", "model_providers.mine.base_url"),
        (["exec", "-cmodel_provider=mine"], "mine", "model_providers.mine.base_url"),
        (
            ["-c", 'model_provider="x"', "e", '--config=model_providers.x={base_url="x"}'],
            "x",
            "model_providers.x.base_url",
        ),
    ],
)
def test_the_users_provider_is_redirected_under_its_own_name(user, args, url, key):
    user.write(".codex/config.toml", "\ufeff" + CONFIG.replace("\n", "\r\n"))
    user.write(".codex/work.config.toml", 'model_provider = "mine"')
    overrides = user.prepare("codex", *args).values("-c")
    assert user.services.urls == [url]
    assert overrides[-1] == f"{key}={json.dumps(PROXY)}"
    assert tomllib.loads("\n".join(overrides[-8:]))["mcp_servers"]["attncompress"]["command"] == sys.executable


@pytest.mark.parametrize(
    ("login", "url"),
    [
        ({"account": {"type": "apiKey"}}, "https://api.openai.com/v1"),
        ({"account": {"type": "chatgpt"}}, "https://chatgpt.com/backend-api/codex"),
        ({"account": {"type": "chatgpt"}, "workspaceRouting": {"backendOrigin": "eu"}}, "eu/backend-api/codex"),
    ],
)
def test_the_login_decides_the_default(user, login, url):
    user.prepare(logged_in(user, login), OPENAI_BASE_URL="Codex ignores this")
    assert user.services.urls == [url]


@pytest.mark.parametrize(
    ("login", "args", "reason"),
    [
        ({"account": None}, [], "codex login"),
        ({"account": {"type": "chatgpt"}, "workspaceRouting": {"accountRoutingOverride": "us"}}, [], "residency"),
        ({}, ["-c", "model_provider=amazon-bedrock"], "cannot be redirected"),
        (..., [], "did not tell"),
    ],
)
def test_no_server_is_guessed(user, login, args, reason):
    with pytest.raises(CannotWrap, match=reason):
        user.prepare(logged_in(user, login), *args)
    assert not user.services.urls


def test_no_secret_reaches_the_command_line_and_the_users_project_goes_upstream(user):
    with MockProvider() as mock, Servers({"scoring_model": "none"}) as user.services:
        url = mock.url.replace("//", "//ann:hunter2@")
        user.write(".codex/config.toml", f'openai_base_url = "{url}/own/v1?key=hunter2"')
        launch = user.prepare("codex", OPENAI_PROJECT="proj_1")
        sent = launch.env["OPENAI_PROJECT"]
        assert "hunter2" not in str(launch.args) and sent.split()[0] not in str(launch.args)
        settings = tomllib.loads("\n".join(launch.values("-c")))
        assert settings["shell_environment_policy"]["set"] == {"OPENAI_PROJECT": "proj_1"}
        for project in ("proj_1", sent):
            httpx.get(f"{settings['openai_base_url']}/models", headers={"openai-project": project}, trust_env=False)
    [seen] = mock.requests
    assert (seen.path, seen.query, seen.headers["openai-project"]) == ("/own/v1/models", "key=hunter2", "proj_1")


def test_the_loss_of_the_current_model_list_is_told_only_to_those_who_had_it(user):
    assert "built-in models" in user.prepare("codex", "exec", CODEX_API_KEY="key").notes[0]
    for own in ("openai_base_url=https://gateway.test/v1", "model_catalog_json=models.json"):
        assert not user.prepare("codex", "exec", "-c", own, CODEX_API_KEY="key").notes
