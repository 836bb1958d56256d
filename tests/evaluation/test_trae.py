"""`eval` with the real Trae-Agent, from the checkout that $TRAE_AGENT names."""

# ruff: noqa: E402 - the imports wait for the skip
import json
import os
import re
from pathlib import Path

import httpx
import pytest

from tests.integrations.isolation import KEY, needs

needs("scipy")
if not (CHECKOUT := os.environ.get("TRAE_AGENT")):
    pytest.skip("Trae-Agent is not on PyPI: set TRAE_AGENT to a checkout with a .venv", allow_module_level=True)

from attncompress.lab.bench.corpus import load_runs
from tests.evaluation.puzzles import solver, write_tasks

TRAE = ("--agent=trae", f"--trae={CHECKOUT}")
WITH_RECALL = "auto edits=always ratio=0.05"


@pytest.fixture
def middle(tmp_path):
    return write_tasks(tmp_path / "middle", ["middle"])


@pytest.mark.parametrize(
    ("model", "path"),
    [("anthropic/claude-sonnet-4-5", ""), ("openai/gpt-4.1", "/v1"), ("openrouter/openai/gpt-4.1", "/v1")],
)
def test_on_the_host_it_is_compressed_metered_and_can_recall(evaluate, middle, mock, monkeypatch, model, path):
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    done = evaluate(
        middle, *TRAE, "--host", f"--base-url={mock.url}{path}", model=model, methods=["obsmask", WITH_RECALL]
    )
    assert not mock.rejected
    assert [(one["passed"], one["use"]["steps"]) for one in done.attempts.values()] == [(False, 6), (True, 7)], (
        done.text
    )
    tokens = sum(one["use"]["input_tokens"] for one in done.attempts.values())
    assert tokens == sum(seen.usage.total for seen in mock.requests)
    assert all(KEY in str(seen.headers) and "top_p" not in seen.body for seen in mock.requests)
    assert not any(KEY.encode() in file.read_bytes() for file in Path("out").rglob("*") if file.is_file())
    assert len(load_runs([Path("out/trajectories")], None, pytest.fail)) == 2


def test_the_cap_ends_it_and_the_relay_refuses_strangers(evaluate, middle, mock):
    strangers = []

    def script(seen):
        url = json.loads(next(Path("out").rglob("trae_config.yaml")).read_text())["model_providers"]["relay"][
            "base_url"
        ]
        strangers.append(httpx.post(f"{url}/v1/messages", headers={"x-api-key": "guess"}).status_code)
        return solver(seen)

    mock.script = script
    done = evaluate(middle, *TRAE, "--host", f"--base-url={mock.url}", "--max-cost=0.0001")
    assert "--max-cost" in done.error
    assert (strangers, done.attempts) == ([401], {})


def test_its_own_runner_takes_the_task_into_a_container(evaluate, middle, mock, docker):
    """The stand-in engine leaves what the agent would in the container's mounted folder."""

    def on_exec(command):
        if found := re.search(r"--patch-path /instance-data/(\S+) --trajectory-file /instance-data/(\S+)", command):
            shared = Path(docker.created[-1]["HostConfig"]["Binds"][0].split(":")[0])
            assert (shared / "problem_statement.txt").read_text().startswith("Puzzle middle")
            (shared / found[1]).write_text("--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-VALUE = 0\n+VALUE = 4106\n")
            (shared / found[2]).write_text(json.dumps({"agent_steps": [], "success": True}))
        return 0

    docker.on_exec = on_exec
    done = evaluate(middle, *TRAE, f"--base-url={mock.url}")
    assert done.attempts["original", "middle"]["passed"], done.text
    _, used = docker.created  # The first container builds the agent.
    assert used["Image"].startswith("attncompress-task:")
    assert docker.removed == 2
    assert b'"base_url": "http://127.0.0.1:' in docker.uploads[-1]
    assert KEY not in f"{docker.uploads}{docker.created}"
