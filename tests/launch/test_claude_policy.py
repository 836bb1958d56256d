"""Claude Code runs alone where a proxy would lift its organisation's rules."""

import json
import os

import pytest

from attncompress.clients.launch import CannotWrap

SETTINGS = ".claude/remote-settings.json"
LIMITS = ".claude/policy-limits.json"
LOGINS = [
    (".claude.json", {"oauthAccount": {"organizationType": "claude_enterprise"}}),
    (".claude/.credentials.json", {"claudeAiOauth": {"subscriptionType": "team"}}),
]


def fetching(user, settings):
    """A client whose `doctor` saves these server-managed settings."""
    return user.install("claude", f"[ $1 = doctor ] && echo '{json.dumps(settings)}' > {user.home / SETTINGS}")


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        (SETTINGS, {"permissions": {"deny": ["Bash"]}}, "has server-managed settings"),
        (LIMITS, {"restrictions": {"allow_web_fetch": {"allowed": False}}}, "denies allow_web_fetch"),
        (LIMITS, {"restrictions": {}, "compliance_taints": ["hipaa"]}, "compliance rules"),
    ],
)
def test_saved_rules_count_unless_the_users_own_gateway_has_lifted_them_already(user, name, content, reason):
    user.write(name, json.dumps(content))
    with pytest.raises(CannotWrap, match=reason):
        user.prepare("claude")
    user.prepare("claude", ANTHROPIC_BASE_URL="https://gateway.test")
    assert user.services.urls == ["https://gateway.test"]


def test_rules_that_a_proxy_cannot_lift_are_no_obstacle(user):
    restrictions = {"allow_remote_control": {"allowed": False}, "allow_web_fetch": {"allowed": True}}
    user.write(LIMITS, json.dumps({"restrictions": restrictions}))
    user.write(SETTINGS, "{}")
    user.prepare("claude")
    assert user.services.urls


@pytest.mark.parametrize(("name", "login"), LOGINS)
def test_a_member_of_an_organisation_is_wrapped_only_while_it_is_known_to_have_no_rules(user, name, login):
    user.write(name, json.dumps(login))
    saved = user.write(SETTINGS, "{}")
    with_rules = fetching(user, {"model": "sonnet"})
    user.prepare(with_rules)
    os.utime(saved, (0, 0))
    with pytest.raises(CannotWrap, match="has server-managed settings"):
        user.prepare(with_rules)
    saved.unlink()
    with pytest.raises(CannotWrap, match="may have server-managed settings"):
        user.prepare(user.install("claude", "exit 1"))
    user.prepare(fetching(user, {}))
    assert len(user.services.urls) == 2


def test_a_personal_plan_does_not_wait_for_a_fetch(user):
    user.write(".claude/.credentials.json", json.dumps({"claudeAiOauth": {"subscriptionType": "max"}}))
    user.prepare(fetching(user, {}))
    assert not (user.home / SETTINGS).exists()


@pytest.mark.parametrize("name", ["managed-settings.json", "managed-settings.d/10-route.json"])
@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ({"env": {"ANTHROPIC_BASE_URL": "https://gateway.test"}}, "set ANTHROPIC_BASE_URL"),
        ({"env": {"CLAUDE_CODE_USE_GATEWAY": "1"}}, "CLAUDE_CODE_USE_GATEWAY"),
        ({"forceRemoteSettingsRefresh": True}, "forceRemoteSettingsRefresh"),
    ],
)
def test_managed_settings_that_decide_on_the_server_are_named(user, name, content, reason):
    user.write(f"managed/{name}", json.dumps(content))
    with pytest.raises(CannotWrap, match=reason):
        user.prepare("claude")


def test_a_cloud_that_managed_settings_choose_is_followed(user):
    env = {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "global"}
    user.write("managed/managed-settings.json", json.dumps({"env": env}))
    user.prepare("claude")
    assert user.services.urls == ["https://aiplatform.googleapis.com/v1"]
