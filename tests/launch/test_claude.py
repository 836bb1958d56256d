import json
import os
import subprocess
from pathlib import Path

import pytest

from attncompress.clients.launch import CannotWrap
from tests.launch.conftest import PROXY

FILES = [
    ".claude.json",
    ".claude/settings.json",
    "project/.claude/settings.json",
    "project/.claude/settings.local.json",
]


def naming(url):
    return json.dumps({"env": {"ANTHROPIC_BASE_URL": url}})


def settings_of(launch):
    return json.loads(Path(launch.value("--settings")).read_text())


@pytest.mark.parametrize("count", range(len(FILES) + 1))
def test_each_settings_file_outranks_the_last(user, count):
    for name in FILES[:count]:
        user.write(name, f"\ufeff{naming(name)}\r\n")
    user.prepare("claude", "-p", ANTHROPIC_BASE_URL="variable")
    assert user.services.urls == [["variable", *FILES][count]]


def test_local_settings_are_those_of_the_repository(user, monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    user.write(FILES[3], naming("local"))
    monkeypatch.chdir(user.write("project/src/a.py", "").parent)
    user.prepare("claude", "-p")
    user.prepare("claude", "-p", "--setting-sources=user,project")
    assert user.services.urls == ["local", "https://api.anthropic.com"]


def test_a_project_chooses_the_server_only_once_it_is_trusted(user):
    user.write(FILES[2], naming("the project's"))
    with pytest.raises(CannotWrap, match="not trusted"):
        user.prepare("claude")
    user.write(".claude.json", json.dumps({"projects": {str(Path.cwd()): {"hasTrustDialogAccepted": True}}}))
    user.prepare("claude")
    assert user.services.urls == ["the project's"]


def test_the_users_own_settings_are_kept_and_stay_off_the_command_line(user):
    env = {"ANTHROPIC_BASE_URL": "own", "ANTHROPIC_API_KEY": "secret", "HTTPS_PROXY": "http://office", "NO_PROXY": "a"}
    own = {"env": env, "permissions": {"allow": ["Read"], "deny": ["Bash"]}, "hooks": {"PreToolUse": [{}], "Stop": []}}
    launch = user.prepare("claude", "Fix it", "--settings", json.dumps(own), "--", "--settings")
    settings = settings_of(launch)
    assert user.services.urls == ["own"]
    assert settings["env"].items() >= {**env, "ANTHROPIC_BASE_URL": PROXY, "NO_PROXY": "a,127.0.0.1"}.items()
    assert settings["permissions"] == {"allow": ["Read", "mcp__attncompress__expand"], "deny": ["Bash"]}
    assert [len(hooks) for hooks in settings["hooks"].values()] == [2, 0]
    assert {"Bash", "PowerShell"} < set(settings["hooks"]["PreToolUse"][-1]["matcher"].split("|"))
    assert launch.args[4:] == ["Fix it", "--", "--settings"]
    assert "secret" not in str(launch.args)
    assert os.environ["HTTPS_PROXY"] == "http://office"


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        (FILES[1], '{"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}', "set AWS_REGION"),
        (FILES[1], '{"env": {"CLAUDE_CODE_USE_VERTEX": 1, "CLOUD_ML_REGION": "b.test/"}}', "set CLOUD_ML_REGION"),
        (FILES[1], '{"env": {"CLAUDE_CODE_USE_VERTEX": 1, "VERTEX_REGION_CLAUDE_4": "eu"}}', "several regions"),
        (FILES[1], '{"env": {"CLAUDE_CODE_USE_BEDROCK": 1, "AWS_ENDPOINT_URL": "a"}}', "choose an endpoint"),
        ("project/.claude/settings.json", '{"env": {"AWS_CONFIG_FILE": "runs-a-program"}}', "not trusted"),
        (".claude/.credentials.json", '{"enterpriseGateway": {"url": "https://own"}}', "organisation's gateway"),
        (FILES[1], '{"env": {"ANTHROPIC_BASE_URL": "a",}}', "cannot read .*settings.json"),
        (FILES[1], "[]", "table of settings"),
        (".config/anthropic/configs/default.json", '{"base_url": "https://own"}', "names its own server"),
    ],
)
def test_no_server_is_guessed(user, name, text, reason):
    user.write(name, text)
    with pytest.raises(CannotWrap, match=reason):
        user.prepare("claude")
    assert not user.services.urls


def test_a_cloud_mode_gets_its_own_variable_and_server(user):
    for cloud, env, url in [
        ("BEDROCK", {"AWS_REGION": "eu-west-1"}, "https://bedrock-runtime.eu-west-1.amazonaws.com"),
        ("VERTEX", {"CLOUD_ML_REGION": "global"}, "https://aiplatform.googleapis.com/v1"),
    ]:
        variables = settings_of(user.prepare("claude", **env, **{f"CLAUDE_CODE_USE_{cloud}": "1"}))["env"]
        assert [name for name in variables if name.endswith("_URL")] == [f"ANTHROPIC_{cloud}_BASE_URL"]
        assert user.services.urls[-1] == url


def test_an_aws_profile_with_its_own_endpoint_is_not_bypassed(user):
    user.write(".aws/config", "[default]\nregion = eu-west-1\n[profile work]\nendpoint_url = https://own.test\n")
    env = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"}
    user.prepare("claude", **env)
    with pytest.raises(CannotWrap, match="choose an endpoint"):
        user.prepare("claude", **env, AWS_PROFILE="work")


@pytest.mark.parametrize("route", ["FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY", "NEWER"])
def test_a_route_that_is_not_supported_or_not_known_runs_alone(user, route):
    name = f"CLAUDE_CODE_USE_{route}"
    with pytest.raises(CannotWrap, match=name):
        user.prepare("claude", **{name: "1"})
    user.prepare("claude", **{name: "0"}, CLAUDE_CODE_USE_POWERSHELL_TOOL="1")
    assert user.services.urls == ["https://api.anthropic.com"]


def test_remote_control_runs_alone(user):
    with pytest.raises(CannotWrap, match="Remote Control"):
        user.prepare("claude", "--remote-control")
