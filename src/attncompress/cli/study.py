import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from attncompress.cli import benching, study_sizes
from attncompress.cli.destination import check_destination
from attncompress.cli.options import with_settings
from attncompress.cli.terminal import note_wait, progress_bar
from attncompress.engine.availability import require_model
from attncompress.errors import FormatError, SettingsError
from attncompress.lab.bench.agreement import agreement
from attncompress.lab.bench.corpus import load_sessions
from attncompress.lab.bench.disk_cache import DiskCache, default_folder
from attncompress.lab.bench.plot import check_plot
from attncompress.lab.bench.studies import STUDIES
from attncompress.lab.bench.suite import Suite
from attncompress.lab.bench.summary import mean
from attncompress.lab.bench.table import AGREEMENT, print_table
from attncompress.lab.bench.variant import Variant
from attncompress.logs import Log
from attncompress.methods.paper.duration import MODEL_TOKENS, seconds_for
from attncompress.replay.run import Run
from attncompress.settings import Settings

OTHER_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_NAMES = (*STUDIES, "agreement", "sizes")
_SETTINGS = (
    "ratio", "tail", "window", "threshold", "layers", "scoring_model", "device", "scoring_context", "kv_budget_mb",
    "cache_read_price", "cache_write_price",
)  # fmt: skip


@click.command(epilog=f"STUDY is one of {', '.join(_NAMES)}. {benching.PATHS_HELP}")
@click.argument("study")
@click.option(
    "--against", default=OTHER_MODEL, show_default=True, metavar="NAME", help="agreement: the second scoring model."
)
@click.option(
    "--size",
    "sizes",
    multiple=True,
    metavar="NAME",
    help="sizes: a scoring model. Give each, the smallest first. Default: SmolLM at 135M, 1.7B and 3B.",
)
@click.option(
    "--points",
    type=click.IntRange(min=1),
    default=study_sizes.POINTS,
    show_default=True,
    help="sizes: how many recorded requests to read.",
)
@benching.options
@with_settings(*_SETTINGS)
def command(
    study: str,
    against: str,
    sizes: tuple[str, ...],
    points: int,
    paths: tuple[Path, ...],
    model: str | None,
    as_json: bool,
    markdown: bool,
    plot: Path | None,
    cache: Path | None,
    fresh: bool,
    settings: dict[str, Any],
) -> None:
    if study not in _NAMES:
        raise SettingsError(f"unknown study {study!r}; the studies are {', '.join(_NAMES)}")
    if plot and study not in STUDIES:
        raise SettingsError(f"the {study} study has no plot")
    if plot:
        check_plot(plot)
        check_destination(plot, paths)
    variants = [Variant.parse(method, settings) for method in STUDIES.get(study, ["paper"])]
    require_model(variants[0].settings)
    disk = DiskCache(cache or default_folder(), fresh)
    suite = Suite(disk, wide=not fresh)
    sessions = load_sessions(paths, model, benching.skipped)
    if study == "sizes":
        models = sizes or study_sizes.MODELS
        study_sizes.run(sessions, models, points, variants[0].settings, disk, as_json=as_json, markdown=markdown)
    elif study == "agreement":
        logs = [log for session in sessions for log in session.logs]
        _agreement(suite, logs, variants[0].settings, against, as_json=as_json, markdown=markdown)
    else:
        benching.compare(suite, sessions, variants, as_json=as_json, markdown=markdown, plot=plot)


def _agreement(suite: Suite, logs: list[Log], first: Settings, against: str, *, as_json: bool, markdown: bool) -> None:
    readers = suite.reader(first), suite.reader(replace(first, scoring_model=against))
    tokens = MODEL_TOKENS * sum(Run.of(log).history.tokens for log in logs)
    note_wait("Reading with both models", sum(seconds_for(tokens, reader.model_info()) for reader in readers))
    rows = {}
    with progress_bar() as bar:
        for log in bar.track(logs, description="Reading"):
            history = Run.of(log).history
            if found := agreement(history.until(len(history.turns) - 1), *readers, first):
                rows[log.name] = asdict(found)
            else:
                benching.skipped(f"{log.name} has too few blocks of old output")
    if not rows:
        raise FormatError("no run has enough old output to compare two scoring models on")
    names = [reader.info().name for reader in readers]
    means = {key: mean([row[key] for row in rows.values()]) for key in ("spearman", "top_10", "top_20")}
    if as_json:
        print(json.dumps({"models": names, "mean": means, "runs": rows}, indent=2, default=asdict))
        return
    print(" against ".join(names), end="\n\n")
    total = {"blocks": sum(row["blocks"] for row in rows.values()), **means}
    print_table("Run", {**rows, "All": total}, AGREEMENT, markdown=markdown)
