import signal
from typing import Any

import click

from attncompress.cli.options import PATH, POSITIVE, with_settings
from attncompress.cli.terminal import note
from attncompress.errors import AttnCompressError

DEFAULT_METHODS = ("original", "auto", "paper")
_USD = click.FloatRange(min=0)


@click.command(
    context_settings={"show_default": True},
    epilog="TASKS is swe-bench-verified, multi-swe-bench-flash, or a folder of tasks.",
)
@click.argument("tasks")
@click.option("--model", required=True, metavar="NAME", help="The agent's model, as in anthropic/claude-sonnet-4-5.")
@click.option(
    "--method",
    "-m",
    "methods",
    multiple=True,
    metavar="METHOD",
    help='Such as "paper ratio=0.1". Repeat it. Default: original, auto, paper.',
)
@click.option("--out", type=PATH, default="attncompress-eval", metavar="DIR", help="For results. Run again to resume.")
@click.option("--max-cost", type=_USD, default=10.0, metavar="USD", help="Stop once this is spent, over all runs.")
@click.option("--ids", type=PATH, metavar="FILE", help="Only these tasks: a JSON list, or one a line.")
@click.option("--limit", type=POSITIVE, metavar="N", help="Only the first N tasks.")
@click.option("--dataset", type=PATH, metavar="FILE", help="The benchmark's rows, as JSON Lines.")
@click.option("--repeats", type=POSITIVE, default=1, metavar="N", help="Attempts at each task, for each method.")
@click.option("--workers", type=POSITIVE, default=4, metavar="N", help="Attempts at once.")
@click.option("--retry-crashed", is_flag=True, help="Run crashed attempts again.")
@click.option("--host", is_flag=True, help="Run a folder's tasks with no container: the agent's commands run as you.")
@click.option("--agent", type=click.Choice(["mini", "trae"]), default="mini", help="mini-swe-agent or Trae-Agent.")
@click.option("--trae", type=PATH, metavar="DIR", help="Your checkout of Trae-Agent.")
@click.option("--base-url", metavar="URL", help="The model's API, if not its provider's.")
@click.option("--max-steps", type=POSITIVE, default=100, metavar="N", help="Model calls in one attempt.")
@click.option(
    "--agent-option",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="An entry of the agent's own configuration. Repeat it.",
)
@click.option("--input-price", type=_USD, metavar="USD", help="Per million. Default: listed.")
@click.option("--output-price", type=_USD, metavar="USD", help="Per million. Default: listed.")
@click.option(
    "--scoring-price", type=_USD, default=0.0, metavar="USD", help="Per million that the scoring model reads."
)
@with_settings(without=("method",))
def command(
    model: str,
    methods: tuple[str, ...],
    base_url: str | None,
    max_steps: int,
    overrides: tuple[str, ...],
    input_price: float | None,
    output_price: float | None,
    scoring_price: float,
    settings: dict[str, Any],
    **experiment: Any,
) -> None:
    from attncompress.lab.evaluation.agents import AgentOptions
    from attncompress.lab.evaluation.meter import Tariff
    from attncompress.lab.evaluation.plan import Plan, carry_out

    plan = Plan(
        options=AgentOptions(model, base_url, max_steps, overrides),
        methods=methods or DEFAULT_METHODS,
        tariff=Tariff(input_price, output_price, scoring_price),
        settings=settings,
        **experiment,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report = carry_out(plan, note)
    print(report.text, end="")
    if report.stop_reason:
        raise AttnCompressError(f"stopped early: {report.stop_reason}. Run it again with the same --out to go on.")
