"""`eval` end to end, with the real mini-swe-agent on the host."""

# ruff: noqa: E402 - the imports wait for the skip
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from starlette.responses import JSONResponse

from tests.integrations.isolation import KEY, needs

needs("minisweagent")

from attncompress import Compressor
from attncompress.lab.bench.corpus import load_runs
from attncompress.lab.evaluation.local_tasks import LocalTasks
from tests.evaluation.puzzles import BETWEEN, SUBMIT, puzzle_of, solver, write_tasks
from tests.mock_provider import Reply, ToolCall, in_turn

WITH_RECALL, WITHOUT_RECALL = "auto edits=always ratio=0.05", "auto edits=always ratio=0.05 recall=none"


@pytest.fixture
def near(tmp_path):
    return write_tasks(tmp_path / "near", ["near"])


def bash(command):
    return Reply("", [ToolCall("bash", {"command": command})])


def refusal(status):
    return JSONResponse({"type": "error", "error": {"type": "invalid_request_error", "message": "No way"}}, status)


def test_methods_pass_the_tasks_whose_line_they_keep_or_can_recall(evaluate, tasks, mock):
    expected = {
        "original": {"near", "middle", "far"},
        "slidingwindow": {"near", "middle"},
        "obsmask": {"near"},
        WITHOUT_RECALL: {"near"},
        WITH_RECALL: {"near", "middle", "far"},
    }
    done = evaluate(tasks, "--host", methods=expected)
    print(done.text)
    assert not done.error
    assert not mock.rejected
    assert not done.json["crashed"]
    for method, passed in expected.items():
        assert {task for task in BETWEEN if done.attempts[method, task]["passed"]} == passed, method
    full, recalled = (done.attempts[method, "far"]["use"] for method in ("original", WITH_RECALL))
    assert (full["steps"], recalled["steps"]) == (9, 10)
    assert (full["recalls"], recalled["recalls"]) == (0, 1)
    assert recalled["input_tokens"] < full["input_tokens"]
    assert [(one["method"], one["lost"]) for one in done.json["comparisons"]] == [
        (method, 3 - len(passed)) for method, passed in list(expected.items())[1:]
    ]
    assert done.json["languages"]["go"][1]["measures"]["pass_percent"]["value"] == 0
    assert done.text == Path("out/results.md").read_text()

    runs = load_runs([Path("out/trajectories")], None, pytest.fail)
    assert len(runs) == 15
    assert not any("Partial output" in str(run.payload) for run in runs)


@pytest.mark.parametrize(
    ("model", "prices"),
    [("anthropic/claude-sonnet-4-5", (3, 0.3, 3.75, 15)), ("openai/gpt-4.1", (2, 0.5, 2, 8))],
)
def test_the_cost_is_that_of_the_providers_own_usage(evaluate, near, mock, model, prices):
    use = evaluate(near, "--host", model=model).attempts["original", "near"]["use"]
    fresh, read, written = (
        sum(getattr(seen.usage, kind) for seen in mock.requests) for kind in ("fresh", "read", "written")
    )
    assert read > 0
    assert (use["steps"], use["input_tokens"], use["cached_tokens"]) == (3, fresh + read + written, read)
    assert use["output_tokens"] > 0
    counts = (fresh, read, written, use["output_tokens"])
    assert use["agent_cost"] == pytest.approx(sum(n * price for n, price in zip(counts, prices, strict=True)) / 1e6)


def test_an_llm_baseline_pays_for_its_own_calls(evaluate, tasks, mock):
    mock.script = lambda seen: solver(seen) if seen.tools else "Nothing of note."
    done = evaluate(tasks, "--host", "--limit=1", f"--llm-url={mock.url}/v1", methods=["agentdiet"])
    own = [seen for seen in mock.requests if not seen.tools]
    use = done.attempts["agentdiet", "far"]["use"]
    assert {seen.body["model"] for seen in own} == {"claude-sonnet-4-5"}
    assert use["compression_cost"] == pytest.approx(sum(seen.usage.total for seen in own) * 3e-6, rel=0.05)
    assert f"${use['agent_cost'] + use['compression_cost']:.2f} spent" in done.text


def test_the_cap_stops_the_run_and_a_higher_one_resumes_it(evaluate, tasks, mock):
    (ids := Path("ids.txt")).write_text("near\nfar\n")
    arguments = (tasks, "--host", "--ids", ids, "--workers=1")
    capped = evaluate(*arguments, "--max-cost=0.04")
    assert "--max-cost is 0.04" in capped.error
    assert list(capped.attempts) == [("original", "near")]
    assert not capped.json["crashed"]
    assert "1 of 2 attempts are unfinished" in capped.text
    payments = [float(line) for line in Path("out/spent.txt").read_text().split() if float(line)]
    assert sum(payments[:-1]) < 0.04 <= sum(payments)

    mock.reset()
    assert evaluate(*arguments, "--max-cost=0.04").error
    assert not mock.requests
    resumed = evaluate(*arguments)
    assert not resumed.error
    assert {puzzle_of(seen) for seen in mock.requests} == {"far"}
    assert [one["passed"] for one in resumed.attempts.values()] == [True, True]


def test_an_interrupted_run_resumes(evaluate, tasks, mock):
    reached = threading.Event()

    def script(seen):
        if puzzle_of(seen) == "middle" and not reached.is_set():
            reached.set()
            os.killpg(process.pid, signal.SIGINT)
        return solver(seen)

    mock.script = script
    arguments = ["--host", "--workers=1", "--model=anthropic/claude-sonnet-4-5", "--scoring-model=none", "--out=out"]
    command = [sys.executable, "-m", "attncompress", "eval", tasks, "-moriginal", *arguments]
    process = subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True)
    errors = process.communicate(timeout=180)[1]
    assert process.returncode == 1
    assert "stopped early: interrupted" in errors
    assert "Traceback" not in errors

    mock.reset()
    done = evaluate(tasks, "--host")
    assert {puzzle_of(seen) for seen in mock.requests} == {"middle", "near"}
    assert [one["passed"] for one in done.attempts.values()] == [True] * 3


def test_a_crash_counts_as_failed_is_listed_and_can_be_retried(evaluate, tasks, mock):
    mock.script = lambda seen: refusal(400) if puzzle_of(seen) == "middle" else solver(seen)
    done = evaluate(tasks, "--host")
    assert not done.error
    assert done.json["rows"][0]["measures"]["pass_percent"]["value"] == pytest.approx(200 / 3)
    assert "- original, middle, repeat 1: BadRequestError" in done.text

    mock.script = solver
    assert evaluate(tasks, "--host").json["crashed"]
    assert evaluate(tasks, "--host", "--retry-crashed").json["rows"][0]["measures"]["pass_percent"]["value"] == 100


def test_a_graders_crash_is_retried_without_paying_again(evaluate, near, mock, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(LocalTasks, "grade", lambda *_: 1 / 0)
        assert "grading: ZeroDivisionError" in evaluate(near, "--host").text
    mock.reset()
    assert evaluate(near, "--host", "--retry-crashed").attempts["original", "near"]["passed"]
    assert not mock.requests


def test_a_refusal_late_in_one_task_is_that_tasks_crash(evaluate, near, mock):
    mock.script = lambda seen: refusal(403) if seen.results else solver(seen)
    done = evaluate(near, "--host")
    assert not done.error
    assert len(done.json["crashed"]) == 1


def test_a_wrong_key_stops_the_run_and_fails_no_task(evaluate, tasks, mock):
    mock.script = lambda _: refusal(401)
    done = evaluate(tasks, "--host", "--workers=1")
    assert "answered 401" in done.error
    assert (len(mock.requests), done.attempts) == (1, {})


def test_repeats_give_intervals_and_a_step_limit_is_no_crash(evaluate, near):
    done = evaluate(near, "--host", "--repeats=2", "--max-steps=1")
    assert [(one["repeat"], one["status"]) for one in done.json["attempts"]] == [
        (1, "LimitsExceeded"),
        (2, "LimitsExceeded"),
    ]
    assert "0.0 ± 0.0" in done.text
    assert not done.json["crashed"]


def test_failed_compression_is_reported(evaluate, near, monkeypatch):
    monkeypatch.setattr(Compressor, "compress", lambda *_, **__: 1 / 0)
    assert "obsmask: compression failed on 3 requests" in evaluate(near, "--host", methods=["obsmask"]).text


def test_the_agent_sees_neither_the_key_nor_the_hidden_tests_and_leaves_the_task_alone(evaluate, near, mock):
    mock.script = in_turn(bash("env; find .. -type f -name '*.py'; rm app.py; git diff > patch.txt"), bash(SUBMIT))
    assert evaluate(near, "--host").attempts["original", "near"]["passed"] is False
    (shown,) = mock.requests[-1].results
    assert "repo/app.py" in shown
    assert "check.py" not in shown
    assert (near / "near/repo/app.py").exists()
    assert not any(KEY.encode() in path.read_bytes() for path in Path("out").rglob("*") if path.is_file())


def test_the_example_task(evaluate, mock):
    fix = r"""sed -i 's/split("\\n")\[:-1\]/splitlines()/' rows.py && git diff > patch.txt"""
    mock.script = in_turn(bash(fix), bash(SUBMIT))
    folder = Path(__file__).parents[2] / "examples/tasks"
    done = evaluate(folder, "--host", "--agent-option=model.model_kwargs.temperature=0.5")
    assert done.attempts["original", "last-row"]["passed"]
    assert mock.requests[0].body["temperature"] == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "With --host, they run as you"),
        (["--host", "--model=openrouter/some/model"], "set OPENROUTER_API_KEY"),
        (["--host", "--model=nobody-knows-this"], "provider/name"),
        (["--host", "--model=openai/my-own"], "give --input-price and --output-price"),
        (["--host", "--method=paper"], "needs a scoring model"),
        (["--host", "--method=auto ration=1"], "unknown setting 'ration'"),
        (["--host", "--agent-option=fast"], "as key=value"),
        (["--host", "--agent-option=model.model_kwargs.api_key=x"], "give the key in its environment variable"),
        (["--host", "--out=near/near/task.toml"], "cannot keep results"),
        (["--host", "--agent=trae"], "--trae must name a checkout"),
        (["--host", "--ids=missing.json"], "cannot read missing.json"),
    ],
)
def test_what_is_missing_is_named_before_anything_is_spent(evaluate, near, mock, arguments, message):
    assert message in evaluate(near, *arguments).error
    assert not mock.requests


def test_results_of_other_conditions_are_not_mixed(evaluate, near):
    evaluate(near, "--host")
    assert "was run with model='anthropic/claude-sonnet-4-5'" in evaluate(near, "--host", model="openai/gpt-4.1").error
    assert "was run with tail=2" in evaluate(near, "--host", "--tail=5").error
    assert len(evaluate(near, "--host", methods=["original", "obsmask"]).attempts) == 2
    assert json.loads(Path("out/conditions/experiment.json").read_text())["host"]


def test_litellm_fetches_no_model_list(tasks, tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM_")}
    with socket.create_server(("127.0.0.1", 0)) as server:
        env["LITELLM_MODEL_COST_MAP_URL"] = f"http://127.0.0.1:{server.getsockname()[1]}/"
        command = [sys.executable, "-m", "attncompress", "eval", tasks, "--host", "--model=nobody-knows-this"]
        done = subprocess.run([*command, f"--out={tmp_path}/out"], env=env, capture_output=True, text=True, check=False)
        assert "provider/name" in done.stderr
        assert select.select([server], [], [], 0)[0] == []
