import json

import pytest
from starlette.responses import JSONResponse

from attncompress.logs import client_files, read_log
from tests.clients.stage import KEY, LOG, recalling
from tests.mock_provider import ToolCall

PROGRAM = "node_modules/.bin/gemini"
MODEL = "gemini-3-pro-preview"
SETTINGS = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}


def shell(command):
    return ToolCall("run_shell_command", {"command": command})


def expand(id, lines):
    return shell(f"attncompress expand {id} --lines {lines}")


def model():
    yield from recalling(shell, expand, "attncompress expand")
    yield "Done."


@pytest.fixture(autouse=True)
def settings(stage):
    """The user's own policy allows `cat`, and nothing allows our command."""
    stage.env |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_MODEL": MODEL}
    rule = 'toolName = "run_shell_command"\ncommandPrefix = ["cat", "echo"]\ndecision = "allow"\npriority = 100'
    stage.write(".gemini/policies/own.toml", f"[[rule]]\n{rule}\n")
    return stage.write(".gemini/settings.json", SETTINGS)


def test_recall_with_an_api_key_and_then_the_log(stage, settings):
    stage.env["GEMINI_API_KEY"] = KEY
    stage.play(model(), "-p", "Fix the build.", options=[f"--upstream={stage.mock.url}"])
    assert stage.mock.requests[-1].headers["x-goog-api-key"] == KEY
    assert json.loads(settings.read_text()) == SETTINGS
    [file] = client_files(stage.home, {})["Gemini CLI"]
    log = read_log(file)
    assert log.model.startswith("gemini-3") and LOG.strip() in str(
        next(m["content"] for m in log.payload if m["role"] == "tool")
    )
    assert [reply.context for reply in log.replies] == [seen.usage.total for seen in stage.mock.requests if seen.tools]
    stage.resume(lambda command: [*command, "-p", "Go on."])


def test_recall_on_vertex_behind_the_users_gateway(stage):
    stage.env |= {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": KEY}
    stage.write(".gemini/.env", f"GOOGLE_VERTEX_BASE_URL={stage.mock.url}/gateway")
    stage.play(model(), "-p", "Fix the build.")
    assert stage.mock.requests[-1].path.startswith("/gateway/v1beta1/publishers/google/models/")


def test_a_google_login_runs_unchanged(stage):
    def answering():
        yield "Done."

    account = {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "own"}
    stage.mock.other = lambda seen: JSONResponse(account if seen.path.endswith("loadCodeAssist") else {})
    stage.env |= {"GOOGLE_GENAI_USE_GCA": "true", "GOOGLE_CLOUD_ACCESS_TOKEN": KEY}
    stage.env["CODE_ASSIST_ENDPOINT"] = stage.mock.url
    stage.run(answering(), stage.command("-p", "Fix the build."))
    assert "without compression: Google's terms" in stage.done.stderr
    stage.assert_all_went_to("/v1internal:")


def test_enabled_its_plain_name_recalls_and_outlasts_the_package(stage, tmp_path):
    stage.enable(tmp_path)
    stage.write(".gemini/settings.json", SETTINGS | {"security": {"auth": {"selectedType": "gemini-api-key"}}})
    stage.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": f"{stage.mock.url}/later"}
    stage.run(model(), stage.plainly("-p", "Fix the build."))
    stage.assert_runs_uninstalled("-p", "Hi.")
    for seen in stage.mock.requests:
        assert seen.path.startswith("/later/v1beta/") and seen.headers["x-goog-api-key"] == KEY
