import signal
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from attncompress.cli.options import with_settings
from attncompress.cli.terminal import note
from attncompress.errors import AttnCompressError

DEFAULT_METHODS = ("original", "auto", "paper")


def _option(panel: str, metavar: str, help: str, *names: str, **rest: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, **rest)


_TASKS = typer.Argument(metavar="TASKS", help="swe-bench-verified, multi-swe-bench-flash, or a folder of tasks.")
_METHOD = _option(
    "Experiment", "METHOD", 'Such as "paper ratio=0.1". Repeat it. Default: original, auto, paper.', "--method", "-m"
)
_HOST = typer.Option("--host", help="Run a folder's tasks with no container: the agent's commands run as you.")
_OVERRIDE = _option("Agent", "KEY=VALUE", "An entry of the agent's own configuration. Repeat it.", "--agent-option")


@with_settings(without=("method",))
def command(
    tasks: Annotated[str, _TASKS],
    model: Annotated[str, _option("Agent", "NAME", "The agent's model, as in anthropic/claude-sonnet-4-5.")],
    methods: Annotated[list[str] | None, _METHOD] = None,
    out: Annotated[Path, _option("Experiment", "DIR", "For results. Run again to resume.")] = Path("attncompress-eval"),
    max_cost: Annotated[float, _option("Experiment", "USD", "Stop once this is spent, over all runs.", min=0)] = 10.0,
    ids: Annotated[Path | None, _option("Experiment", "FILE", "Only these tasks: a JSON list, or one a line.")] = None,
    limit: Annotated[int | None, _option("Experiment", "N", "Only the first N tasks.", min=1)] = None,
    dataset: Annotated[Path | None, _option("Experiment", "FILE", "The benchmark's rows, as JSON Lines.")] = None,
    repeats: Annotated[int, _option("Experiment", "N", "Attempts at each task, for each method.", min=1)] = 1,
    workers: Annotated[int, _option("Experiment", "N", "Attempts at once.", min=1)] = 4,
    retry_crashed: Annotated[bool, typer.Option("--retry-crashed", help="Run crashed attempts again.")] = False,
    host: Annotated[bool, _HOST] = False,
    agent: Annotated[Literal["mini", "trae"], _option("Agent", "mini|trae", "mini-swe-agent or Trae-Agent.")] = "mini",
    trae: Annotated[Path | None, _option("Agent", "DIR", "Your checkout of Trae-Agent.")] = None,
    base_url: Annotated[str | None, _option("Agent", "URL", "The model's API, if not its provider's.")] = None,
    max_steps: Annotated[int, _option("Agent", "N", "Model calls in one attempt.", min=1)] = 100,
    overrides: Annotated[list[str] | None, _OVERRIDE] = None,
    input_price: Annotated[float | None, _option("Prices", "USD", "Per million. Default: listed.", min=0)] = None,
    output_price: Annotated[float | None, _option("Prices", "USD", "Per million. Default: listed.", min=0)] = None,
    scoring_price: Annotated[float, _option("Prices", "USD", "Per million that the scoring model reads.", min=0)] = 0.0,
    *,
    settings: dict[str, Any],
) -> None:
    from attncompress.lab.evaluation.agents import AgentOptions
    from attncompress.lab.evaluation.meter import Tariff
    from attncompress.lab.evaluation.plan import Plan, carry_out

    plan = Plan(
        tasks=tasks,
        options=AgentOptions(model, base_url, max_steps, overrides or ()),
        methods=methods or DEFAULT_METHODS,
        out=out,
        max_cost=max_cost,
        agent=agent,
        trae=trae,
        dataset=dataset,
        ids=ids,
        limit=limit,
        host=host,
        repeats=repeats,
        workers=workers,
        retry_crashed=retry_crashed,
        tariff=Tariff(input_price, output_price, scoring_price),
        settings=settings,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report = carry_out(plan, note)
    print(report.text, end="")
    if report.stop_reason:
        raise AttnCompressError(f"stopped early: {report.stop_reason}. Run it again with the same --out to go on.")
