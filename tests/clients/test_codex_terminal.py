"""Codex in its terminal interface, where it sends much that a headless run never does."""

import json

import pytest
from starlette.responses import Response

from tests.clients.stage import KEY
from tests.clients.terminal import Terminal
from tests.clients.test_codex import OFFLINE, scripted_shell
from tests.clients.workday import TASKS, Model, check_held_out, compare, work_on, write_project
from tests.mock_provider import Reply

PROGRAM = "node_modules/.bin/codex"


def metadata(seen):
    return json.loads(seen.headers["x-codex-turn-metadata"])


def is_side(seen):
    return (metadata(seen)["request_kind"], metadata(seen)["thread_source"]) != ("turn", "user")


def answer_side(seen):
    if metadata(seen)["request_kind"] == "compaction":
        return Reply(extra={"output": [{"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"}]})
    return Reply("The second one.", thinking="A question on the side.")


@pytest.mark.parametrize("name", ["gpt-6.2-astra", "gpt-6-sol"])
def test_side_requests_cost_neither_the_saving_nor_any_thinking(stage, name):
    compare(stage, player(stage, name))


def test_a_held_out_session_counts_its_prompts_and_side_requests(stage):
    check_held_out(stage, player(stage, "gpt-6.2-astra"))


def player(stage, name):
    """Set the stage, and return the function that plays the session."""

    def play(command, lively):
        stage.mock.reset()
        model = stage.mock.script = Model(scripted_shell, is_side, answer_side)
        with Terminal(stage, [*command, "--no-daemon", "--sandbox", "read-only"]) as terminal:
            terminal.wait_for("for shortcuts")
            terminal.settle()
            for task in range(TASKS):
                work_on(terminal, model, task)
                if task == 1 and lively:
                    terminal.enter("/recap")
                    terminal.settle()
                if task == 2 and lively:
                    for line in ("/btw which file was the longest?", "And which was the shortest?"):
                        terminal.enter(line)
                        terminal.settle()
                    terminal.press("\x03")
                    terminal.wait_for("Archive")
                    terminal.press("\x1b[C")
                    terminal.press("\r")
                    terminal.settle()
            if lively:
                terminal.enter("/compact")
                terminal.wait_until(lambda: metadata(model.side[-1])["request_kind"] == "compaction")
                terminal.settle()
                assert [metadata(seen)["thread_source"] for seen in model.side].count("tui_side_chat") == 2
        return model

    stage.mock.read = 0.05 if name == "gpt-6.2-astra" else 0.1
    # Codex tries a WebSocket first, and gives up at once on this status.
    stage.mock.other = lambda seen: Response(status_code=426)
    settings = f'model = "{name}"\nopenai_base_url = "{stage.mock.url}/v1"\n'
    stage.write(".codex/config.toml", f'{OFFLINE}{settings}[projects."{stage.project}"]\ntrust_level = "trusted"\n')
    stage.write(".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": KEY})
    write_project(stage)
    return play
