"""The recipe in docs/agents.md."""

import subprocess

from tests.clients.stage import KEY, LOG

PROGRAM = "aider/bin/aider"


def test_its_requests_are_counted_and_pass_whole(stage):
    stage.env |= {
        "OPENAI_API_KEY": KEY,
        "OPENAI_API_BASE": f"{stage.mock.url}/v1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    stage.mock.script = lambda seen: "Done."
    quiet = ["--no-git", "--no-analytics", "--no-check-update", "--no-show-release-notes", "--yes-always"]
    command = stage.command("--model=openai/gpt-4o", *quiet)
    typed = "/run cat build.log\nFix the build.\nGo on.\n"
    done = subprocess.run(command, cwd=stage.project, env=stage.env, input=typed, capture_output=True, text=True)
    assert "requests: " in done.stderr, done.stdout[-2000:]
    stage.assert_all_went_to("/v1/chat/completions")
    assert any(LOG.strip() in str(message["content"]) for message in stage.mock.requests[-1].messages)
