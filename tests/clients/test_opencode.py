import pytest

from tests.clients.stage import KEY, SERVE_OPTIONS, recalling
from tests.mock_provider import Reply, ToolCall

PROGRAM = "node_modules/.bin/opencode"


def shell(command):
    return ToolCall("bash", {"command": command, "description": "Run it"})


def model():
    def expand(id, lines):
        return ToolCall("attncompress_expand", {"id": id, "lines": lines})

    yield from recalling(shell, expand, "attncompress_expand")
    yield "Done."


@pytest.fixture(autouse=True)
def offline(stage):
    stage.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}


def test_recall_on_anthropic_where_every_other_tool_asks_first(stage):
    stage.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": f"{stage.mock.url}/gateway/v1"}
    stage.env["OPENCODE_CONFIG_CONTENT"] = '{"permission": {"*": "ask", "bash": "allow"}, /* mine */ }'
    stage.play(model(), "run", "-m", "anthropic/claude-sonnet-4-5", "Fix the build.")
    stage.assert_all_went_to("/gateway/v1/messages")
    stage.resume(lambda words: [*words, "run", "Go on."])


def test_a_held_out_session_keeps_its_subagent_and_its_resume(stage):
    def delegating():
        yield Reply(calls=[ToolCall("task", {"subagent_type": "general", "description": "Look", "prompt": "Go."})])
        yield Reply(calls=[shell("cat build.log")])
        yield "It is long."
        yield "Done."

    stage.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": f"{stage.mock.url}/v1"}
    task = ["run", "-m", "anthropic/claude-sonnet-4-5", "Fix the build."]
    stage.assert_stays_held_out(delegating(), task, lambda words: [*words, "run", "And the docs."])


@pytest.mark.parametrize("options", SERVE_OPTIONS)
def test_the_recipe_that_serve_prints(stage, options):
    stage.env["ANTHROPIC_API_KEY"] = KEY
    stage.follow_recipe(model(), "OpenCode", options, "run", "-m", "anthropic/claude-sonnet-4-5", "Fix the build.")


def test_recall_with_a_projects_own_provider(stage):
    options = {"baseURL": "{env:MY_URL}/mine", "apiKey": KEY}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
    stage.write("project/opencode.json", {"provider": {"mine": provider}, "model": "mine/m", "small_model": "mine/m"})
    stage.env["MY_URL"] = stage.mock.url
    stage.play(model(), "run", "Fix the build.")
    stage.assert_all_went_to("/mine/chat/completions")


def test_recall_with_a_gateway_that_has_an_address_for_each_model(stage):
    models = {
        "one": {"provider": {"npm": "@ai-sdk/anthropic", "api": f"{stage.mock.url}/one/v1"}},
        "two": {"provider": {"npm": "@ai-sdk/openai", "api": f"{stage.mock.url}/two/v1"}},
    }
    provider = {"options": {"apiKey": KEY}, "models": models}
    stage.write(".config/opencode/opencode.json", {"provider": {"both": provider}, "small_model": "both/two"})
    stage.play(model(), "run", "-m", "both/two", "Fix the build.")
    stage.assert_all_went_to("/two/v1/responses")


def test_enabled_its_plain_name_recalls_and_outlasts_the_package(stage, tmp_path):
    stage.enable(tmp_path)
    stage.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": f"{stage.mock.url}/later/v1"}
    task = ["run", "-m", "anthropic/claude-sonnet-4-5", "Fix the build."]
    stage.run(model(), stage.plainly(*task))
    stage.assert_runs_uninstalled(*task)
    stage.assert_all_went_to("/later/v1/messages")
