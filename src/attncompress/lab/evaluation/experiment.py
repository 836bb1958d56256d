"""Run the attempts that are still missing: solve, then grade."""

import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from attncompress.history.text import from_bytes, to_bytes
from attncompress.lab.evaluation import programs
from attncompress.lab.evaluation.agents import Agent, Solution
from attncompress.lab.evaluation.arms import Arm
from attncompress.lab.evaluation.errors import EvalError, Stopped
from attncompress.lab.evaluation.meter import Budget
from attncompress.lab.evaluation.records import Outcome, Records
from attncompress.lab.evaluation.tasks import Task, TaskSet


@dataclass(frozen=True)
class Experiment:
    agent: Agent
    task_set: TaskSet
    tasks: Sequence[Task]
    arms: Sequence[Arm]
    repeats: int
    records: Records
    budget: Budget
    retry_crashed: bool = False

    def run(self, workers: int, progress: Callable[[str], None]) -> None:
        """Every method takes a task before any takes the next, so a run that stops early can still be compared."""
        programs.interrupted.clear()
        with ThreadPoolExecutor(workers) as pool:
            try:
                for done in as_completed([pool.submit(self._attempt, *cell) for cell in self._cells()]):
                    if outcome := done.result():
                        progress(self._progress_line(outcome))
            except BaseException as error:
                programs.interrupted.set()
                if not isinstance(error, KeyboardInterrupt):
                    raise
                progress("Stopping, once the model calls that are under way have returned.")

    def outcomes(self) -> list[Outcome]:
        """Those that are finished, from this run and earlier ones."""
        found = (self.records.load(arm.label, task.id, repeat) for repeat, task, arm in self._cells())
        return [outcome for outcome in found if outcome and outcome.passed is not None]

    def _progress_line(self, outcome: Outcome) -> str:
        verdict = "crashed" if outcome.error else "passed" if outcome.passed else "failed"
        attempt = f"{outcome.task}, {outcome.method}, repeat {outcome.repeat}"
        return f"{attempt}: {verdict} after {outcome.use.steps} steps (${self.budget.spent:.2f} spent so far)"

    def _cells(self) -> list[tuple[int, Task, Arm]]:
        return list(product(range(1, self.repeats + 1), self.tasks, self.arms))

    def _attempt(self, repeat: int, task: Task, arm: Arm) -> Outcome | None:
        """None if there was nothing to do, or no time to finish."""
        outcome, folder = (
            self.records.load(arm.label, task.id, repeat),
            self.records.attempt(arm.label, task.id, repeat),
        )
        if outcome and outcome.error and self.retry_crashed:
            outcome = None if outcome.agent_error else replace(outcome, passed=None, grader_error="")
        if programs.interrupted.is_set() or (outcome and outcome.passed is not None):
            return None
        try:
            outcome = outcome or self._solve(Outcome(arm.label, task.id, repeat, task.language), task, arm, folder)
            return self._grade(outcome, task, folder)
        except Stopped:
            return None

    def _solve(self, outcome: Outcome, task: Task, arm: Arm, folder: Path) -> Outcome:
        if self.budget.stop_reason:
            raise Stopped
        meter, work = arm.meter(self.budget), _emptied(_emptied(folder) / "agent")
        try:
            with self.task_set.staged(task, folder / "staging.log") as staged:
                solution = self.agent.solve(staged, meter, work)
        except Stopped:
            raise
        except Exception as error:  # noqa: BLE001 - one task's crash must not end the others
            solution = Solution(status="Error", error=_described(error))
        # Ctrl-C also reaches the command that an agent is running, which spoils the attempt.
        if meter.stopped or programs.interrupted.is_set():
            raise Stopped
        outcome = replace(outcome, use=meter.finish(), status=solution.status, agent_error=_one_line(solution.error))
        (folder / "patch.diff").write_bytes(to_bytes(solution.patch))
        if solution.trajectory:
            kept = self.records.trajectory(outcome)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(solution.trajectory, kept)
        self.records.save(outcome)
        return outcome

    def _grade(self, outcome: Outcome, task: Task, folder: Path) -> Outcome:
        patch = "" if outcome.agent_error else from_bytes((folder / "patch.diff").read_bytes())
        try:
            passed = bool(patch.strip()) and self.task_set.grade(task, patch, _emptied(folder / "grading"))
            outcome = replace(outcome, passed=passed)
        except Stopped:
            raise
        except Exception as error:  # noqa: BLE001 - as above
            outcome = replace(outcome, passed=False, grader_error=_one_line(f"grading: {_described(error)}"))
        self.records.save(outcome)
        return outcome


def _emptied(folder: Path) -> Path:
    """Agents and graders alike would take what an earlier try left here for their own result."""
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, EvalError) else f"{type(error).__name__}: {error}"


def _one_line(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())[:500]
