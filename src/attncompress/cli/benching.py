"""What `bench` and `study` share: their options, and running and printing a table of methods."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import click

from attncompress.billing.prices import Prices, prices_for
from attncompress.cli.options import PATH
from attncompress.cli.terminal import note, progress_bar, writing
from attncompress.lab.bench.plot import save_plot
from attncompress.lab.bench.suite import Suite
from attncompress.lab.bench.summary import summarise
from attncompress.lab.bench.table import DETAIL, INPUT, headline, print_table, remarks
from attncompress.lab.bench.variant import Variant
from attncompress.logs import Log

UNUSED_SETTINGS = ("method", "store", "store_limit_mb", "store_days", "deadline")
MOST_CLIENTS = 3
"""More columns would not fit a terminal. The JSON has them all."""

_OPTIONS = (
    click.argument("paths", type=PATH, nargs=-1, required=True, metavar="PATH..."),
    click.option("--model", metavar="NAME", help="Price every run as this model. Default: its own."),
    click.option("--json", "as_json", is_flag=True, help="Print every figure, run by run too, as JSON."),
    click.option("--markdown", is_flag=True, help="Print the tables as Markdown."),
    click.option("--plot", type=PATH, metavar="FILE", help="Plot bill against look-ups: .png, .svg or .pdf."),
    click.option("--cache", type=PATH, metavar="FOLDER", help="Where finished work is kept, to resume from."),
    click.option("--fresh", is_flag=True, help="Use no finished work."),
)
PATHS_HELP = "Each PATH is a log, or a folder to search for logs."


def options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def skipped(reason: str) -> None:
    note(f"Skipped: {reason}")


def compare(
    suite: Suite, logs: Sequence[Log], variants: Sequence[Variant], *, as_json: bool, markdown: bool, plot: Path | None
) -> None:
    for variant in variants:
        if variant.ignored:
            note(f"The row {variant.label} ignores {', '.join(variant.ignored)}.")
    with progress_bar() as bar:
        task = bar.add_task("Replaying", total=len(logs) * len(variants))
        measured = suite.measure(logs, variants, lambda step: bar.advance(task, step))
    clients = [log.client or "Other" for log in logs]
    rows = [summarise(variant.label, runs, clients) for variant, runs in zip(variants, measured, strict=True)]
    models = sorted({log.model or "an unnamed model" for log in logs})
    scope = (
        f"{len(logs):,} {'run' if len(logs) == 1 else 'runs'}, {sum(len(run.seconds) for run in measured[0]):,} "
        f"requests, priced as {models[0] if len(models) == 1 else f'their {len(models)} models'}"
    )
    if as_json:
        methods = [
            asdict(row)
            | {"settings": variant.settings.model_dump(exclude={*UNUSED_SETTINGS[1:], "llm_url"})}
            | {
                "runs": [
                    {"name": log.name, "model": log.model, "client": log.client} | asdict(run)
                    for log, run in zip(logs, runs, strict=True)
                ]
            }
            for row, variant, runs in zip(rows, variants, measured, strict=True)
        ]
        print(json.dumps({"methods": methods}, indent=2))
    else:
        print(scope, end="\n\n")
        commonest = [client for client, _ in Counter(clients).most_common(MOST_CLIENTS)]
        for columns in (headline(commonest), *((INPUT, DETAIL) if suite.details else ())):
            print_table("Method", {row.method: row for row in rows}, columns, markdown=markdown)
        print(*remarks(rows, len(logs), sum(run.whole.simulated for run in measured[0])), sep="\n")
    if unknown := [model for model in models if prices_for(model).input_per_token is None]:
        note(
            f"No prices are listed for {', '.join(unknown)}: reads default to {Prices.read}, writes to {Prices.write}."
        )
    if plot:
        with writing(plot):
            save_plot(rows, f"{scope}. Bars are 95% intervals over runs." if len(logs) > 1 else scope, plot)
