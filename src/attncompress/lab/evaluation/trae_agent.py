"""Trae-Agent, whose pins conflict with ours: it runs as a program from its own checkout, behind a relay."""

import json
import os
import shutil
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

from attncompress.lab.evaluation import programs
from attncompress.lab.evaluation.agents import AgentOptions, Solution
from attncompress.lab.evaluation.errors import EvalError
from attncompress.lab.evaluation.meter import Meter
from attncompress.lab.evaluation.tasks import Task
from attncompress.lab.evaluation.trae_relay import Provider, relay
from attncompress.proxy.upstream import PROVIDERS

ATTEMPT_SECONDS = 2 * 3600

_PROVIDERS = {
    "anthropic": (PROVIDERS["anthropic"], "/v1/messages", "anthropic"),
    "openai": (PROVIDERS["openai"], "/responses", "responses"),
    "openrouter": ("https://openrouter.ai/api/v1", "/chat/completions", "chat"),
}
_RUNNER = Path(__file__).with_name("trae_runner.py")


class TraeAgent:
    def __init__(self, options: AgentOptions, checkout: Path | None, build: Path) -> None:
        if checkout is None or not (checkout / ".venv/bin/trae-cli").exists():
            raise EvalError("--trae must name a checkout of Trae-Agent in which `uv sync --all-extras` has been run")
        programs.output_of([checkout / ".venv/bin/trae-cli", "--version"])
        self._maker, _, self._model = options.model.partition("/")
        if self._maker not in _PROVIDERS or not self._model:
            raise EvalError(f"Trae-Agent's model must start with {', '.join(f'{name}/' for name in _PROVIDERS)}")
        variable = f"{self._maker.upper()}_API_KEY"
        if not (key := os.environ.get(variable, "").strip()):
            raise EvalError(f"{options.model} needs a key: set {variable}")
        base, route, format = _PROVIDERS[self._maker]
        self._provider = Provider((options.base_url or base).rstrip("/") + route, format, options.model, key)
        self._max_steps, self._overrides = options.max_steps, options.parsed_overrides()
        self._checkout, self._build, self._building = checkout.resolve(), build, Lock()

    def solve(self, task: Task, meter: Meter, folder: Path) -> Solution:
        listen, reach = self._docker_addresses if task.image else ("127.0.0.1", "127.0.0.1")
        command, results = self._in_container(task, folder) if task.image else self._on_host(task, folder)
        log = folder / "agent.log"
        with relay(self._provider, meter, listen) as (port, token):
            url = f"http://{reach}:{port}"
            # JSON is YAML too.
            (folder / "trae_config.yaml").write_text(json.dumps(self._config(url, token)))
            # These variables, which it also reads from a .env file, would win over the configuration.
            ours = {f"{self._maker.upper()}_BASE_URL": url, f"{self._maker.upper()}_API_KEY": token}
            env = {**programs.blank_keys(), **ours, "PYTHONPATH": str(self._checkout), "NO_PROXY": reach}
            status = programs.run(
                command, log, timeout=ATTEMPT_SECONDS, cwd=folder, env=env, cancelled=lambda: meter.stopped
            )
        return _solution(results / "task.patch", results / "task.json", status, log)

    def _on_host(self, task: Task, folder: Path) -> tuple[programs.Command, Path]:
        (folder / "statement.txt").write_text(task.statement)
        given = ["--file", "statement.txt", "--config-file", "trae_config.yaml", "--working-dir", task.workdir]
        outputs = ["--patch-path", str(folder / "task.patch"), "--trajectory-file", str(folder / "task.json")]
        return [self._checkout / ".venv/bin/trae-cli", "run", "--must-patch", *given, *outputs], folder

    def _in_container(self, task: Task, folder: Path) -> tuple[programs.Command, Path]:
        runner = [str(self._checkout / ".venv/bin/python"), "-P", str(_RUNNER), str(self._build)]
        with self._building:
            if not (finished := self._build / "finished").exists():
                shutil.rmtree(self._build, ignore_errors=True)  # The runner would trust half-written archives.
                self._build.mkdir(exist_ok=True)
                command = ["env", f"PYTHONPATH={self._checkout}", *runner]
                programs.check(command, self._build / "build.log", timeout=3600, cwd=self._build)
                finished.touch()
        (folder / "job.json").write_text(json.dumps(asdict(task)))
        return [*runner, "job.json"], folder / "results/task_task_trae-agent/task"

    @cached_property
    def _docker_addresses(self) -> tuple[str, str]:
        """Where the relay listens, and what a container calls that place."""
        if "Docker Desktop" in programs.output_of(["docker", "info", "--format", "{{.OperatingSystem}}"]):
            return "127.0.0.1", "host.docker.internal"
        template = "{{(index .IPAM.Config 0).Gateway}}"
        gateway = programs.output_of(["docker", "network", "inspect", "bridge", "--format", template])
        if not gateway:
            raise EvalError("Docker's bridge network has no gateway, so a container cannot reach the relay")
        return gateway, gateway

    def _config(self, url: str, token: str) -> dict[str, Any]:
        sampling = {"temperature": None, "top_p": None, "top_k": None, "max_tokens": 8192}
        model = {"model_provider": "relay", "model": self._model, "max_retries": 3, "parallel_tool_calls": True}
        return {
            "agents": {"trae_agent": {"model": "agent", "max_steps": self._max_steps, "enable_lakeview": False}},
            "model_providers": {"relay": {"provider": self._maker, "base_url": url, "api_key": token}},
            "models": {"agent": {**sampling, **model, **self._overrides}},
        }


def _solution(patch: Path, trajectory: Path, status: int | None, log: Path) -> Solution:
    # The agent can write to this folder, and a link would lead to a file of the host.
    kept = trajectory if trajectory.is_file() and not trajectory.is_symlink() else None
    if status != 0 or kept is None or patch.is_symlink() or not patch.is_file():
        return Solution(status="Error", error=str(programs.failure(status, log)), trajectory=kept)
    record = json.loads(kept.read_text(encoding="utf-8"))
    crash = next((step["error"] for step in record["agent_steps"] if step.get("error")), "")
    ending = "Error" if crash else "Submitted" if record["success"] else "LimitsExceeded"
    return Solution(patch.read_bytes().decode(errors="replace"), ending, crash, kept)
