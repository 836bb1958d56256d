"""SWE-bench Verified, graded by the swebench package."""

import json
import sys
from pathlib import Path
from typing import Any

from attncompress.history.text import digest
from attncompress.lab.evaluation import programs
from attncompress.lab.evaluation.errors import EvalError, require
from attncompress.lab.evaluation.tasks import GRADING_SECONDS, Benchmark, Task, read_rows

DATASET = "SWE-bench/SWE-bench_Verified"

_AUTHOR = "attncompress"
_NOT_APPLIED = ">>>>> Patch Apply Failed"


class SweBench(Benchmark):
    name = "swe-bench-verified"

    def __init__(self, dataset: Path | None = None) -> None:
        require("swebench")
        super().__init__(read_rows(dataset) if dataset else _download())

    def grade(self, task: Task, patch: str, folder: Path) -> bool:
        # The run's id is part of the container's name, and one task may be graded for several methods at once.
        run_id, log = digest(str(folder)), folder / "grader.log"
        prediction = {"instance_id": task.id, "model_name_or_path": _AUTHOR, "model_patch": patch}
        (folder / "dataset.json").write_text(json.dumps([self._rows[task.id]], default=str))
        (folder / "predictions.json").write_text(json.dumps([prediction]))
        files = ["--dataset_name", "dataset.json", "--predictions_path", "predictions.json"]
        command = [sys.executable, "-m", "swebench.harness.run_evaluation", *files, "--run_id", run_id]
        programs.check([*command, "--max_workers", "1"], log, timeout=GRADING_SECONDS, cwd=folder)
        report = json.loads((folder / f"{_AUTHOR}.{run_id}.json").read_text())
        # The grader calls a patch that does not apply an error, but the fault is the agent's.
        logs = (path.read_text(errors="replace") for path in folder.rglob("run_instance.log"))
        if task.id in report["error_ids"] and not any(_NOT_APPLIED in text for text in logs):
            raise EvalError(f"swebench reached no verdict (see {folder})")
        return task.id in report["resolved_ids"]

    def _task(self, row: dict[str, Any]) -> Task:
        return Task(row["instance_id"], row["problem_statement"], row["image"], "/testbed")


def _download() -> list[dict[str, Any]]:
    from datasets import load_dataset

    try:
        return list(load_dataset(DATASET, split="test"))
    except OSError as error:
        raise EvalError(f"cannot download {DATASET}: {error}; name a copy with --dataset") from None
