"""A script for Trae-Agent's own Python: hands one task to its benchmark runner, which works in a container.

Usage: python -P trae_runner.py BUILD_FOLDER [JOB_FILE]. Without a job it only builds the agent for containers.
"""

import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

from evaluation.run_evaluation import BenchmarkEvaluation
from evaluation.utils import BENCHMARK_CONFIG, BenchmarkConfig

NAME = "task"


class Runner(BenchmarkEvaluation):  # type: ignore[misc]
    def __init__(self, job: dict[str, Any], workspace: Path, config: Path) -> None:
        self.job = job
        self.containers: list[Any] = []
        BENCHMARK_CONFIG[NAME] = BenchmarkConfig(
            valid_datasets=[NAME],
            load_dataset=lambda _: [{"instance_id": NAME}],
            image_name=lambda _: job["image"],
            problem_statement=lambda _, to: (to / "problem_statement.txt").write_text(job["statement"], "utf-8"),
            working_dir=lambda _: job["workdir"],
            evaluate_harness=None,
            evaluate_harness_before=None,
            evaluate_harness_after=None,
        )
        super().__init__(NAME, str(workspace), str(config), dataset=NAME, instance_ids=[NAME])

    def pull_images(self) -> None:
        """The task's image is here already."""

    def prepare_experiment_container(self, instance: dict[str, str]) -> Any:
        container = super().prepare_experiment_container(instance)
        self.containers.append(container)
        if self.job["setup"]:
            container.exec_run(["sh", "-c", self.job["setup"]])
        return container


def main(build: Path, job_file: Path | None = None) -> None:
    if job_file is None:
        Runner({}, build, Path(os.devnull)).prepare_trae_agent()
        return
    # The runner keeps its configuration beside the archives, and each attempt has its own.
    workspace = Path("workspace")
    workspace.mkdir()
    for archive in build.glob("*.tar"):
        (workspace / archive.name).hardlink_to(archive)
    runner = Runner(json.loads(job_file.read_text()), workspace, Path("trae_config.yaml"))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    try:
        runner.run_one_instance(NAME)
    except BaseException:
        for container in runner.containers:
            container.remove(force=True)
        raise
    finally:
        for archive in workspace.glob("*.tar"):
            archive.unlink()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
