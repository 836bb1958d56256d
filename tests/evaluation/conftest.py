import json
import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from attncompress.cli import main
from tests.evaluation import docker_command
from tests.evaluation.docker_engine import docker_engine
from tests.evaluation.puzzles import solver, write_tasks
from tests.integrations.isolation import provider_variables
from tests.mock_provider import MockProvider


@pytest.fixture(autouse=True)
def own_docker(tmp_path, monkeypatch):
    """No test reaches the developer's Docker engine."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")


@pytest.fixture
def mock(monkeypatch):
    with MockProvider(solver) as provider:
        for name, value in provider_variables(provider).items():
            monkeypatch.setenv(name, value)
        yield provider


@pytest.fixture
def tasks(tmp_path):
    return write_tasks(tmp_path / "my tasks")


@pytest.fixture
def evaluate(mock, tmp_path, monkeypatch, capsys):
    """Runs the command in this process, which has the agent's libraries loaded already."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(tasks, *arguments, methods=("original",), model="anthropic/claude-sonnet-4-5"):
        fixed = ["--model", model, "--scoring-model=none", "--out=out", *(f"--method={name}" for name in methods)]
        monkeypatch.setattr(sys, "argv", ["attncompress", "eval", str(tasks), *fixed, *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        results = Path("out/results.json")
        results = json.loads(results.read_text()) if results.exists() else {}
        attempts = {(one["method"], one["task"]): one for one in results.get("attempts", ())}
        return SimpleNamespace(error=ended.value.code, text=capsys.readouterr().out, attempts=attempts, json=results)

    return run


@pytest.fixture
def docker(tmp_path, monkeypatch):
    """Stand-ins for the command and the engine. `calls()` lists what the command was asked."""
    (state := tmp_path / "docker").mkdir()
    (state / "docker").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{docker_command.__file__}" "{state}" "$@"\n')
    (state / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(state), prepend=os.pathsep)
    with docker_engine() as engine:
        monkeypatch.setenv("DOCKER_HOST", engine.url)
        engine.calls = lambda: [json.loads(line) for line in (state / "calls.jsonl").read_text().splitlines()]
        yield engine
