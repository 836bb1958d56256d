# ruff: noqa: E402 - the imports wait for the skip
import json
import os
import subprocess

import pytest

from tests.integrations.isolation import needs

needs("minisweagent")

from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment

from attncompress import SettingsError
from attncompress.cuts.render import NOTICE
from attncompress.integrations.mini import CompressedModel, CompressedResponseModel, CompressedTextModel
from examples import mini_agent
from tests.integrations.model import FREE_EDITS, LOG, Reading, billed, long_task, observed, only_session
from tests.mock_provider import Reply, ToolCall

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def bash(command):
    return ToolCall("bash", {"command": command})


def reading(recall="attncompress expand {}", **rest):
    last = Reply("Done.", [bash(SUBMIT)])
    return Reading(lambda path: bash(f"cat {path}"), lambda found: bash(recall.format(found)), last, **rest)


def play(model, config="swebench.yaml"):
    """The environment has no `attncompress`, as a container has none."""
    agent = DefaultAgent(model, LocalEnvironment(env={"PATH": os.defpath}), **get_config_from_spec(config)["agent"])
    assert agent.run("Why did the build fail?")["exit_status"] == "Submitted"
    return agent.messages


def test_the_example_sends_a_cut_history_recalls_and_keeps_the_originals(mock):
    mock.script = reading()
    messages = mini_agent.main("openai/gpt-4.1", "Why did the build fail?", mode="yolo", confirm_exit=False)
    assert json.loads(messages[3]["content"])["output"] == LOG
    assert len(json.loads(mock.script.cut)["output"]) < len(LOG) / 2
    assert mock.script.recalled == f"<returncode>0</returncode>\n<output>\n{LOG}</output>"


def test_the_command_line_takes_the_class_and_its_settings(mock, tmp_path):
    mock.script = reading()
    ours = ["--model-class", "attncompress.integrations.mini.CompressedModel", "-c", "model.store=own.db"]
    command = ["mini", "-y", "--exit-immediately", "-m", "anthropic/claude-sonnet-4-5", "-t", "Why?", "-c", "mini.yaml"]
    subprocess.run([*command, *ours], env={**os.environ, "MSWEA_CONFIGURED": "1"}, check=True, timeout=120)
    assert LOG in mock.script.recalled
    assert (tmp_path / "own.db").exists()
    assert mock.requests[-1].usage.written, "its cache breakpoint was lost"


@pytest.mark.parametrize("kind", [CompressedModel, CompressedResponseModel])
def test_recall_needs_nothing_in_the_environment(mock, kind):
    mock.script = reading("cd /nowhere && attncompress expand {}")
    play(kind(model_name="openai/gpt-4.1"))
    mock.script.check()


def test_a_command_joined_to_a_recall_is_refused_and_not_run(mock, tmp_path):
    mock.script = reading("attncompress expand {} ; touch ran")
    play(CompressedModel(model_name="openai/gpt-4.1"))
    assert "<returncode>1" in mock.script.recalled
    assert "run the command on its own" in mock.script.recalled
    assert not (tmp_path / "ran").exists()


def test_text_mode(mock):
    def script(seen):
        texts = [message["content"] for message in seen.messages if message["role"] == "user"]
        notice = NOTICE.search("".join(texts))
        command = f"attncompress expand {notice['id']}" if notice else "true" if texts[1:] else "cat build.log"
        finished = len(texts) > 8 or (notice and LOG in texts[-1])
        return f"Next.\n```mswea_bash_command\n{SUBMIT if finished else command}\n```"

    mock.script = script
    play(CompressedTextModel(model_name="openai/gpt-4.1"), "swebench_backticks.yaml")
    first, last = (mock.requests[-1].messages[position]["content"] for position in (3, -1))
    assert NOTICE.search(first)
    assert LOG in last


@pytest.mark.parametrize("thinking", [None, "Hm."])
def test_nothing_before_bound_thinking_is_edited(mock, thinking):
    mock.script = long_task(lambda path: bash(f"cat {path}"), Reply("Done.", [bash(SUBMIT)]), thinking)
    adaptive = {"thinking": {"type": "adaptive"}, "allowed_openai_params": ["thinking"]}
    play(
        CompressedModel(
            model_name="anthropic/claude-opus-5-5", model_kwargs=adaptive, cost_tracking="ignore_errors", **FREE_EDITS
        )
    )
    assert (LOG in mock.requests[-1].results[0]) is bool(thinking)


@pytest.mark.parametrize(
    ("kind", "name"), [(CompressedModel, "anthropic/claude-sonnet-4-5"), (CompressedResponseModel, "openai/gpt-4.1")]
)
def test_each_replys_usage_is_fed_back(mock, monkeypatch, kind, name):
    mock.script, model = (
        long_task(lambda path: bash(f"cat {path}"), Reply("Done.", [bash(SUBMIT)])),
        kind(model_name=name),
    )
    counts = observed(model.adapter.compressor, monkeypatch)
    play(model)
    assert counts == billed(mock)
    assert only_session(model.adapter.compressor).counts["requests"] == len(counts)


def test_a_misspelt_setting_is_refused():
    with pytest.raises(SettingsError, match="ration"):
        CompressedModel(model_name="openai/gpt-4.1", ration=0.2)
