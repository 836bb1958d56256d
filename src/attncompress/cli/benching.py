"""What `bench` and `study` share: their options, and running and printing a table of methods."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from attncompress.billing.prices import Prices, prices_for
from attncompress.cli.options import PATH
from attncompress.cli.terminal import note, note_wait, progress_bar, writing
from attncompress.display.words import plural
from attncompress.lab.bench.measure import Measurement
from attncompress.lab.bench.plot import save_plot
from attncompress.lab.bench.suite import Suite
from attncompress.lab.bench.summary import Row, summarise
from attncompress.lab.bench.table import CONTEXT, DETAIL, INPUT, headline, print_table, remarks
from attncompress.lab.bench.variant import Variant
from attncompress.logs.whole_sessions import WholeSession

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
    suite: Suite,
    sessions: Sequence[WholeSession],
    variants: Sequence[Variant],
    *,
    as_json: bool,
    markdown: bool,
    plot: Path | None,
) -> None:
    """Replay every session through every variant, and print the figures."""
    for variant in variants:
        if variant.ignored:
            note(f"The row {variant.label} ignores {', '.join(variant.ignored)}.")
    with progress_bar() as bar:
        task = bar.add_task("Replaying", total=len(sessions) * len(variants))
        measured = suite.measure(sessions, variants, lambda step: bar.advance(task, step), _forewarn)
    clients = [session.first.client or "Other" for session in sessions]
    rows = [summarise(variant.label, runs, clients) for variant, runs in zip(variants, measured, strict=True)]
    models = _models(sessions)
    requests = sum(run.whole.requests for run in measured[0])
    priced_as = models[0] if len(models) == 1 else f"their {len(models)} models"
    scope = f"{plural(len(sessions), 'session')}, {requests:,} requests, priced as {priced_as}"
    if as_json:
        methods = [_as_json(*method, sessions) for method in zip(rows, variants, measured, strict=True)]
        print(json.dumps({"methods": methods}, indent=2))
    else:
        print(scope, end="\n\n")
        tables = [headline([client for client, _ in Counter(clients).most_common(MOST_CLIENTS)]), CONTEXT]
        if suite.details:
            tables += [INPUT, DETAIL]
        for columns in tables:
            print_table("Method", {row.method: row for row in rows}, columns, markdown=markdown)
        print(*remarks(rows, len(sessions), sum(run.whole.simulated for run in measured[0])), sep="\n")
    _note_unpriced(models)
    if plot:
        subtitle = f"{scope}. Bars are 95% intervals over sessions." if len(sessions) > 1 else scope
        with writing(plot):
            save_plot(rows, subtitle, plot)


def _forewarn(model: str, seconds: float) -> None:
    note_wait(model, seconds, "It is less where rows share readings, or those are on disk. You can stop and resume.")


def _models(sessions: Sequence[WholeSession]) -> list[str]:
    """The models that any request is priced as."""
    models: set[str | None] = set()
    for session in sessions:
        for log in session.logs:
            recorded = {reply.model or log.model for reply in log.replies} or {log.model}
            models |= {log.priced_as} if log.priced_as else recorded
    return sorted(model or "an unnamed model" for model in models)


def _note_unpriced(models: Sequence[str]) -> None:
    unpriced = [model for model in models if prices_for(model).input_per_token is None]
    if not unpriced:
        return
    consequence = f"reads default to {Prices.read}, writes to {Prices.write}"
    if len(unpriced) < len(models):
        consequence = "their requests are left out of the sums in dollars"
    note(f"No prices are listed for {', '.join(unpriced)}: {consequence}.")


def _as_json(
    row: Row, variant: Variant, measured: Sequence[Measurement], sessions: Sequence[WholeSession]
) -> dict[str, Any]:
    runs = []
    for session, measurement in zip(sessions, measured, strict=True):
        log = session.first
        about = {"name": log.name, "session": log.session, "model": log.model, "client": log.client}
        runs.append(about | asdict(measurement))
    settings = variant.settings.model_dump(exclude={*UNUSED_SETTINGS, "llm_url"} - {"method"})
    return asdict(row) | {"settings": settings, "runs": runs}
