"""From what the user asked for to a finished report. Everything is checked before anything is spent."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from attncompress.lab.evaluation import programs
from attncompress.lab.evaluation.agents import Agent, AgentOptions
from attncompress.lab.evaluation.arms import make_arms
from attncompress.lab.evaluation.errors import EvalError, require
from attncompress.lab.evaluation.experiment import Experiment
from attncompress.lab.evaluation.local_tasks import LocalTasks
from attncompress.lab.evaluation.meter import Budget, Tariff
from attncompress.lab.evaluation.multi_swe_bench import MultiSweBench
from attncompress.lab.evaluation.records import Outcome, Records, write_json
from attncompress.lab.evaluation.swe_bench import SweBench
from attncompress.lab.evaluation.tasks import TaskSet, select
from attncompress.lab.evaluation.trae_agent import TraeAgent

_BENCHMARKS: dict[str, Callable[[Path | None], TaskSet]] = {SweBench.name: SweBench, MultiSweBench.name: MultiSweBench}


@dataclass(frozen=True)
class Plan:
    """See `attncompress eval --help`."""

    tasks: str
    options: AgentOptions
    methods: Sequence[str]
    out: Path
    max_cost: float
    agent: str = "mini"
    trae: Path | None = None
    dataset: Path | None = None
    ids: Path | None = None
    limit: int | None = None
    host: bool = False
    repeats: int = 1
    workers: int = 1
    retry_crashed: bool = False
    tariff: Tariff = field(default_factory=Tariff)
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    text: str
    stop_reason: str | None
    """Why some attempts are unfinished. None if all are done."""


def carry_out(plan: Plan, progress: Callable[[str], None]) -> Report:
    require("scipy")
    try:
        with _prepared(plan) as experiment:
            done, total = len(experiment.outcomes()), len(experiment.tasks) * len(experiment.arms) * plan.repeats
            progress(f"{done} of {total} attempts are done. Spending stops at ${plan.max_cost:g}.")
            experiment.run(plan.workers, progress)
            return _report(plan, experiment, total)
    except OSError as error:
        raise EvalError(f"cannot keep results in {plan.out}: {error}") from None


@contextmanager
def _prepared(plan: Plan) -> Iterator[Experiment]:
    records = Records(plan.out)
    agent = _agent(plan, records)
    task_set = _task_set(plan)
    tasks = select(task_set.tasks, plan.ids, plan.limit)
    with ExitStack() as stack:
        stack.enter_context(_locked(records.folder))
        records.pin("experiment", _conditions(plan, task_set))
        settings = {"store": str(records.folder / "store.db"), **plan.settings}
        arms = make_arms(plan.methods, settings, plan.options.model, plan.tariff)
        for arm in arms:
            stack.enter_context(arm.compressor)
            records.pin(arm.label, arm.conditions)
        budget = Budget(plan.max_cost, records.folder / "spent.txt")
        yield Experiment(agent, task_set, tasks, arms, plan.repeats, records, budget, plan.retry_crashed)


def _agent(plan: Plan, records: Records) -> Agent:
    if plan.agent == "trae":
        return TraeAgent(plan.options, plan.trae, records.folder / "trae-build")
    require("minisweagent")
    os.environ.setdefault("MSWEA_SILENT_STARTUP", "1")
    # LiteLLM would fetch these two files from GitHub.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    from attncompress.lab.evaluation.mini_agent import MiniAgent

    return MiniAgent(plan.options)


def _task_set(plan: Plan) -> TaskSet:
    benchmark = _BENCHMARKS.get(plan.tasks.lower())
    if not (benchmark or Path(plan.tasks).is_dir()):
        raise EvalError(f"{plan.tasks!r} is neither a folder nor one of {', '.join(_BENCHMARKS)}")
    if benchmark and plan.host:
        raise EvalError(f"--host is for a folder of tasks: those of {plan.tasks} exist only as container images")
    if plan.dataset and not benchmark:
        raise EvalError("--dataset is for a benchmark, not for a folder of tasks")
    if not plan.host:
        programs.check_docker(
            f"With --host, {'only a folder of tasks runs' if benchmark else 'they run'} as you, with none"
        )
    return benchmark(plan.dataset) if benchmark else LocalTasks(Path(plan.tasks), plan.host)


def _locked(folder: Path) -> Any:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise EvalError(f"another eval is running in {folder}") from None


def _conditions(plan: Plan, task_set: TaskSet) -> dict[str, Any]:
    options = plan.options
    agent = {"agent": plan.agent, "model": options.model, "max_steps": options.max_steps}
    rest = {"agent_options": list(options.overrides), "prices": asdict(plan.tariff)}
    return {"tasks": task_set.name, "host": plan.host, **agent, **rest}


def _report(plan: Plan, experiment: Experiment, total: int) -> Report:
    from attncompress.lab.evaluation.summary import summarise
    from attncompress.lab.evaluation.tables import markdown

    outcomes, folder = experiment.outcomes(), experiment.records.folder
    baseline = next((arm.label for arm in experiment.arms if arm.compressor.settings.method == "original"), None)
    summary = summarise(outcomes, [arm.label for arm in experiment.arms], baseline)
    remarks = list(_remarks(plan, outcomes))
    if unfinished := total - len(outcomes):
        remarks.append(
            f"{unfinished} of {total} attempts are unfinished. The tables hold only what every method has finished."
        )
    text = markdown(summary, [*remarks, f"${experiment.budget.spent:.2f} spent in all."])
    (folder / "results.md").write_text(text, encoding="utf-8")
    attempts = [asdict(outcome) for outcome in outcomes]
    write_json(folder / "results.json", {**asdict(summary), "unfinished": unfinished, "attempts": attempts})
    return Report(text, experiment.budget.stop_reason if unfinished else None)


def _remarks(plan: Plan, outcomes: Sequence[Outcome]) -> Iterator[str]:
    for method in dict.fromkeys(outcome.method for outcome in outcomes):
        uses = [outcome.use for outcome in outcomes if outcome.method == method]
        if failures := sum(use.fallbacks for use in uses):
            yield f"{method}: compression failed on {failures} requests, which went with no new cut."
        if (read := sum(use.scoring_tokens for use in uses)) and not plan.tariff.scoring:
            yield f"{method}: {read / len(uses):,.0f} scoring tokens an attempt are unpriced; see --scoring-price."
