"""What Claude Code turns off behind a base URL is restored, or told."""

import json
import os
import subprocess

import pytest

from attncompress.clients.claude_release import Release
from attncompress.clients.recipes import recipes
from attncompress.proxy.config import ProxyConfig
from attncompress.settings import Settings
from tests.launch.test_claude import settings_of

HAIKU = "ANTHROPIC_DEFAULT_HAIKU_MODEL"
SEARCH = "ENABLE_TOOL_SEARCH"
STREAMED = "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING"
HINTS = "CLAUDE_CODE_GATEWAY_HINT_HEADERS"


def install(user, version, haiku="claude-haiku-9"):
    """A client that describes itself, and adds its variables to the file `asked` each time."""
    event = json.dumps({"claude_code_version": version, "model": haiku})
    return user.install("claude", f"env >> {user.home}/asked; echo Welcome; echo '{{}}'; echo '{event}'")


def times_asked(user):
    return (user.home / "asked").read_text().count("CLAUDE_CONFIG_DIR=")


def variables(user, program, **env):
    return settings_of(user.prepare(program, **env))["env"]


def test_a_current_client_gets_its_own_haiku_and_streamed_inputs(user):
    found = variables(user, install(user, "2.1.304"))
    assert found.items() >= {HAIKU: "claude-haiku-9", STREAMED: "1", HINTS: "1"}.items()
    assert SEARCH not in found


@pytest.mark.parametrize(("version", "is_told"), [("2.1.303", False), ("2.1.285", False), ("2.1.284", True)])
def test_an_old_client_gets_tool_search_and_a_word_on_its_window(user, version, is_told):
    launch = user.prepare(install(user, version))
    assert settings_of(launch)["env"][SEARCH] == "true"
    assert ("200k" in str(launch.notes)) == is_told


@pytest.mark.parametrize("script", ["exit 1", "echo '[1]'", """echo '{"claude_code_version": 1, "model": "haiku"}'"""])
def test_a_client_that_does_not_answer_gets_the_defaults(user, script):
    found = variables(user, user.install("claude", script))
    assert (found[HAIKU], found[SEARCH]) == (Release().haiku, "true")


@pytest.mark.parametrize("name", [HAIKU, SEARCH, STREAMED, HINTS])
def test_the_users_own_value_stays(user, name):
    program = install(user, "2.1.300")
    assert name not in variables(user, program, **{name: "0"})
    user.write(".claude/settings.json", json.dumps({"env": {name: "0"}}))
    assert name not in variables(user, program)


def test_the_users_override_of_haiku_stays(user):
    user.write(".claude/settings.json", json.dumps({"modelOverrides": {"claude-haiku-9": "own"}}))
    assert variables(user, install(user, "2.1.358"))[HAIKU] == "own"


@pytest.mark.parametrize(
    "env",
    [{"ANTHROPIC_BASE_URL": "https://gateway.test"}, {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "global"}],
)
def test_nothing_is_restored_that_the_user_never_had(user, env):
    launch = user.prepare(install(user, "2.1.200"), **env)
    assert settings_of(launch)["env"].keys() & {HAIKU, SEARCH, STREAMED, HINTS} == {HINTS}
    assert not launch.notes
    assert not (user.home / "asked").exists()


def test_the_client_is_asked_without_the_users_login_or_models(user):
    user.prepare(install(user, "2.1.358"), ANTHROPIC_API_KEY="secret", CLAUDE_CODE_OAUTH_TOKEN="secret")
    assert "secret" not in (user.home / "asked").read_text()


def test_the_client_is_asked_again_only_after_an_update_a_day_or_damage(user):
    program = install(user, "2.1.358")
    user.prepare(program)
    assert variables(user, program)[HAIKU] == "claude-haiku-9"
    assert times_asked(user) == 1
    install(user, "2.1.400", "claude-haiku-10")
    assert variables(user, program)[HAIKU] == "claude-haiku-10"
    cache = user.home / ".cache/attncompress/claude-release.json"
    os.utime(cache, (0, 0))
    user.prepare(program)
    assert times_asked(user) == 3
    cache.write_text("[")
    assert variables(user, program)[HAIKU] == "claude-haiku-10"


def variables_of_recipe(user, upstream, **env):
    [recipe, *_] = recipes("http://proxy", ProxyConfig(upstream), Settings()).values()
    path = os.pathsep.join([str(user.install("claude", "env").parent), os.defpath])
    lines = subprocess.check_output(recipe, shell=True, env={"PATH": path, **env}, text=True).splitlines()
    return dict(line.split("=", 1) for line in lines)


def test_the_recipe_restores_the_same_but_not_over_the_users_value_nor_behind_a_gateway(user):
    restored = {HAIKU: Release().haiku, SEARCH: "true", STREAMED: "1", HINTS: "1"}
    assert variables_of_recipe(user, None).items() >= restored.items()
    own = dict.fromkeys(restored, "my own")
    assert variables_of_recipe(user, None, **own).items() >= own.items()
    assert variables_of_recipe(user, "https://gateway.test").keys() & restored.keys() == {HINTS}
