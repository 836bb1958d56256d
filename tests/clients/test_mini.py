import pytest

from attncompress.cuts.render import NOTICE
from tests.clients.stage import KEY, recalling, until_cut
from tests.mock_provider import Reply, ToolCall

PROGRAM = "mini/bin/mini"
TASK = ("--exit-immediately", "-t", "Fix the build.")


def shell(command):
    return ToolCall("bash", {"command": command})


def expand(id, lines):
    return shell(f"attncompress expand {id} --lines {lines}")


def finish():
    return Reply(calls=[shell("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")])


def model():
    yield from recalling(shell, expand, "attncompress expand")
    yield finish()


@pytest.fixture(autouse=True)
def offline(stage):
    stage.env |= {
        "MSWEA_CONFIGURED": "1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "MSWEA_COST_TRACKING": "ignore_errors",
    }


def test_recall_on_anthropic_with_the_users_env_file(stage):
    settings = f"ANTHROPIC_API_KEY={KEY}\r\nANTHROPIC_BASE_URL='{stage.mock.url}/gateway'\r\n"
    stage.write(".config/mini-swe-agent/.env", f"{settings}MSWEA_MODEL_NAME=claude-sonnet-4-5\r\n")
    stage.play(model(), "-y", *TASK)
    stage.assert_all_went_to("/gateway/v1/messages")


def test_recall_needs_no_confirmation_and_the_users_config_stays(stage):
    keywords = f"{{api_base: '{stage.mock.url}/own/v2', api_key: {KEY}, user: me}}"
    stage.write("project/own.yaml", f"model: {{model_kwargs: {keywords}}}\nagent: {{whitelist_actions: [cat, echo]}}")
    stage.play(model(), "-m", "openai/gpt-4.1", "-c", "mini.yaml", "-c", "own", *TASK)
    stage.assert_all_went_to("/own/v2/chat/completions")
    assert stage.mock.requests[-1].body["user"] == "me"


def test_markers_name_no_command_when_the_shell_is_elsewhere(stage):
    def model():
        shown = yield from until_cut(shell("cat build.log"), shell)
        assert "expand" not in NOTICE.search(shown)[0]
        yield finish()

    # Only a shell that is known to be local gets the command.
    stage.write("project/remote.py", "from minisweagent.environments.local import LocalEnvironment as Shell")
    stage.env |= {"OPENAI_BASE_URL": f"{stage.mock.url}/v1", "OPENAI_API_KEY": KEY, "PYTHONPATH": str(stage.project)}
    flags = ["--environment-class", "remote.Shell", "--model-class", "litellm_response", "-m", "openai/gpt-4.1", "-y"]
    stage.play(model(), *flags, *TASK, options=["--edits=always"])
    stage.assert_all_went_to("/v1/responses")
