"""The container path: the real runner and the real graders, against stand-ins for Docker. No container is started."""

# ruff: noqa: E402 - the imports wait for the skip
import json
from pathlib import Path

import pytest

from tests.integrations.isolation import needs

needs("multi_swe_bench")

from attncompress.lab.evaluation.errors import EvalError
from attncompress.lab.evaluation.swe_bench import SweBench
from tests.evaluation.docker_command import PATCH
from tests.evaluation.puzzles import SUBMIT
from tests.mock_provider import Reply, ToolCall

SWE_ROW = {
    "instance_id": "psf__requests-1",
    "problem_statement": "Redirects loop.",
    "image": "swebench/sweb.eval.x86_64.psf_1776_requests-1:latest",
    "repo": "psf/requests",
    "version": "2.0",
    "FAIL_TO_PASS": ["test_a.py::test_redirect"],
    "PASS_TO_PASS": [],
    "log_parser": "parse_log_pytest",
    "eval_type": "pass_and_fail",
    "eval_script": "pytest",
}


def swe_output(verdict):
    return f">>>>> Start Test Output\n{verdict} test_a.py::test_redirect\n>>>>> End Test Output\n"


def go_result(passed=(), failed=()):
    counts = {"passed_count": len(passed), "failed_count": len(failed), "skipped_count": 0}
    return {**counts, "passed_tests": list(passed), "failed_tests": list(failed), "skipped_tests": []}


MULTI_ROW = {
    "org": "cli",
    "repo": "cli",
    "number": 7,
    "language": "go",
    "state": "closed",
    "title": "THE ANSWER",
    "body": "THE ANSWER",
    "base": {"label": "cli:trunk", "ref": "trunk", "sha": "0" * 40},
    "resolved_issues": [{"number": 6, "title": "Login hangs", "body": None}],
    "fix_patch": "THE ANSWER",
    "test_patch": "",
    "f2p_tests": {"TestLogin": {"run": "NONE", "test": "FAIL", "fix": "PASS"}},
    "run_result": go_result(),
    "test_patch_result": go_result(failed=["TestLogin"]),
    "fix_patch_result": go_result(passed=["TestLogin"]),
}


def dataset(row, folder=Path()):
    (path := folder / "rows.jsonl").write_text(json.dumps(row))
    return path


def submit_at_once(seen):
    return Reply("", [ToolCall("bash", {"command": SUBMIT})])


def test_local_tasks_run_in_containers_by_default(evaluate, tasks, docker):
    done = evaluate(tasks, "--limit=1", methods=["original", "obsmask"])
    assert [one["passed"] for one in done.attempts.values()] == [True, False]
    assert not done.json["crashed"]
    verbs = [call[0] for call in docker.calls()]
    assert (verbs.count("build"), verbs.count("run"), verbs.count("exec")) == (1, 4, 18)


def test_swe_bench(evaluate, mock, docker):
    mock.script, docker.output = submit_at_once, swe_output("PASSED")
    done = evaluate("swe-bench-verified", "--dataset", dataset(SWE_ROW))
    assert done.attempts["original", "psf__requests-1"]["passed"], done.text
    pulled, started = (next(call for call in docker.calls() if call[0] == verb) for verb in ("pull", "run"))
    assert pulled[-1] == started[-3] == docker.created[0]["Image"] == SWE_ROW["image"]
    assert "Redirects loop." in str(mock.requests[0].messages)
    assert PATCH.encode() in docker.uploads[0]


@pytest.mark.parametrize("applies", [True, False])
def test_swe_bench_failures_are_no_crashes(docker, tmp_path, applies):
    docker.output, docker.on_exec = swe_output("FAILED"), lambda _: int(not applies)
    benchmark = SweBench(dataset(SWE_ROW, tmp_path))
    assert benchmark.grade(benchmark.tasks[0], PATCH, tmp_path) is False


def test_multi_swe_bench(evaluate, mock, docker):
    mock.script, docker.output = submit_at_once, "--- PASS: TestLogin (0.1s)\n"
    done = evaluate("multi-swe-bench-flash", "--dataset", dataset(MULTI_ROW))
    attempt = done.attempts["original", "cli__cli-7"]
    assert (attempt["passed"], attempt["language"]) == (True, "go"), done.text
    started, first = (next(call for call in docker.calls() if call[0] == verb) for verb in ("run", "exec"))
    assert started[-3] == docker.created[0]["Image"] == "mswebench/cli_m_cli:pr-7"
    assert first[-1] == "rm -f /home/fix.patch /home/test.patch"
    prompt = str(mock.requests[0].messages)
    assert ("Login hangs" in prompt, "/home/cli" in prompt, "THE ANSWER" in prompt) == (True, True, False)
    assert next(Path("out").rglob("fix.patch")).read_text() == PATCH


@pytest.mark.parametrize(("change", "message"), [({"instance_id": "../x"}, "cannot name a folder"), (None, "'image'")])
def test_wrong_rows(tmp_path, change, message):
    row = SWE_ROW | change if change else {"instance_id": "a", "problem_statement": "b"}
    with pytest.raises(EvalError, match=message):
        SweBench(dataset(row, tmp_path))


def test_a_benchmark_never_runs_on_the_host(evaluate):
    assert "only as container images" in evaluate("swe-bench-verified", "--host").error
