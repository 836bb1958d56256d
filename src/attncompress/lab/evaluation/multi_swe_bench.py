"""Multi-SWE-bench-flash, graded by the multi-swe-bench package."""

import json
import sys
from pathlib import Path
from typing import Any

from attncompress.lab.evaluation import programs
from attncompress.lab.evaluation.errors import EvalError, require
from attncompress.lab.evaluation.tasks import GRADING_SECONDS, Benchmark, Task, read_rows

DATASET = "ByteDance-Seed/Multi-SWE-bench-flash"
FILE = "multi_swe_bench_flash.jsonl"

# Its images hold the real fix and the hidden tests, one folder above the repository.
_HIDE_ANSWERS = "rm -f /home/fix.patch /home/test.patch"


class MultiSweBench(Benchmark):
    name = "multi-swe-bench-flash"

    def __init__(self, dataset: Path | None = None) -> None:
        require("multi_swe_bench")
        super().__init__(read_rows(dataset or _download()))

    def grade(self, task: Task, patch: str, folder: Path) -> bool:
        row = self._rows[task.id]
        prediction = {"org": row["org"], "repo": row["repo"], "number": row["number"], "fix_patch": patch}
        (folder / "dataset.jsonl").write_text(json.dumps(row))
        (folder / "patches.jsonl").write_text(json.dumps(prediction))
        (folder / "work").mkdir()
        shared = ["--workdir", "work", "--dataset_files", "dataset.jsonl", "--log_dir", "logs", "--output_dir", "."]
        # These two steps are its `evaluation` mode without the cloning and building: the image is here already.
        for module, *arguments in (
            ("run_evaluation", "--mode", "instance_only", "--patch_files", "patches.jsonl"),
            ("gen_report", "--mode", "evaluation"),
        ):
            command = [sys.executable, "-m", f"multi_swe_bench.harness.{module}", *arguments, *shared]
            programs.check(command, folder / "grader.log", timeout=GRADING_SECONDS, cwd=folder)
        report = json.loads((folder / "final_report.json").read_text(encoding="utf-8"))
        if not report["completed_ids"]:
            raise EvalError(f"multi-swe-bench reached no verdict (see {folder})")
        return bool(report["resolved_ids"])

    def _task(self, row: dict[str, Any]) -> Task:
        org, repo, number = row["org"], row["repo"], row["number"]
        # The row's own title and body are the pull request's, and describe the fix.
        issues = (f"{issue['title']}\n{issue['body'] or ''}" for issue in row["resolved_issues"])
        return Task(
            id=f"{org}__{repo}-{number}",
            statement="\n\n".join(issues),
            image=f"mswebench/{org}_m_{repo}:pr-{number}".lower(),
            workdir=f"/home/{repo}",
            language=row.get("language") or row.get("lang") or "unknown",
            setup=_HIDE_ANSWERS,
        )


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(DATASET, FILE, repo_type="dataset"))
    except OSError as error:
        raise EvalError(f"cannot download {DATASET}: {error}; name a copy with --dataset") from None
