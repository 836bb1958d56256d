import json

import pytest

from attncompress.clients import opencode
from attncompress.clients.launch import CannotWrap
from tests.launch.conftest import PROXY


def provider(id, *apis, **options):
    models = {f"m{n}": {"api": {"npm": f"@ai-sdk/{npm}", "url": url}} for n, (npm, url) in enumerate(apis)}
    return {"id": id, "options": options, "models": models}


def test_each_provider_keeps_its_own_server_and_the_users_content_stays(user, monkeypatch):
    providers = [
        provider("anthropic", ("anthropic", "")),
        provider("openai", ("openai", "")),
        provider("own", ("openai-compatible", "listed"), baseURL="own"),
        provider("zen", ("google", "zen/google"), ("anthropic", "zen/anthropic")),
        provider("bedrock", ("amazon-bedrock", "signed")),
        provider("templated", ("openai-compatible", "https://${ACCOUNT}.example")),
    ]
    monkeypatch.setattr(opencode, "connected_providers", lambda launch: providers)
    own = '{"permission": "ask", "provider": {"own": {"options": {"apiKey": "{env:K}"}}}, "mcp": {"a": {}}} // mine'
    launch = user.prepare("opencode", OPENCODE_CONFIG_CONTENT=own, OPENAI_BASE_URL="variable")
    content = json.loads(launch.env["OPENCODE_CONFIG_CONTENT"])
    assert user.services.urls == ["https://api.anthropic.com/v1", "variable", "own", "zen/anthropic"]
    assert content["provider"].keys() == {"anthropic", "openai", "own", "zen"}
    assert content["provider"]["own"]["options"] == {"apiKey": "{env:K}", "baseURL": PROXY}
    assert content["provider"]["zen"] == {"models": {"m1": {"provider": {"api": PROXY}}}}
    assert list(content["permission"].items()) == [("*", "ask"), ("attncompress_expand", "allow")]
    assert content["mcp"].keys() == {"a", "attncompress"}


@pytest.mark.parametrize(
    ("args", "folder"),
    [
        (["--agent", "build"], "project"),
        (["-c", "build"], "build"),
        (["run", "build"], "project"),
        (["run", "--dir=build"], "build"),
    ],
)
def test_it_is_asked_in_the_folder_that_it_will_work_in(user, args, folder):
    user.write("project/build/a", "")
    program = user.write("opencode", f"#!/bin/sh\nbasename $PWD > '{user.home}/asked'")
    program.chmod(0o700)
    with pytest.raises(CannotWrap, match="did not tell"):
        user.prepare(program, *args)
    assert (user.home / "asked").read_text() == f"{folder}\n"
