from pathlib import Path
from typing import Any

import click

from attncompress.cli import benching
from attncompress.cli.destination import check_destination
from attncompress.cli.options import POSITIVE, with_settings
from attncompress.engine.availability import require_model
from attncompress.lab.bench.corpus import load_sessions
from attncompress.lab.bench.disk_cache import DiskCache, default_folder
from attncompress.lab.bench.plot import check_plot
from attncompress.lab.bench.suite import Suite
from attncompress.lab.bench.variant import Variant
from attncompress.replay.parallel import usable_cores

DEFAULT_METHODS = ("auto recall=tool", "auto", "obsmask")
MOST_PROCESSES = 8


@click.command(epilog=benching.PATHS_HELP)
@click.option(
    "--method",
    "-m",
    "methods",
    multiple=True,
    metavar="METHOD",
    help='A row of the table, such as "auto recall=tool". Repeat it for more.',
)
@benching.options
@click.option("--details", is_flag=True, help="Add input bills, evidence and timings. Slower.")
@click.option("--jobs", type=POSITIVE, metavar="N", help="Processes. Default: one a core.")
@with_settings(without=benching.UNUSED_SETTINGS)
def command(
    methods: tuple[str, ...],
    paths: tuple[Path, ...],
    model: str | None,
    as_json: bool,
    markdown: bool,
    details: bool,
    plot: Path | None,
    cache: Path | None,
    fresh: bool,
    jobs: int | None,
    settings: dict[str, Any],
) -> None:
    variants = [Variant.parse(method, settings) for method in dict.fromkeys(methods or DEFAULT_METHODS)]
    for variant in variants:
        require_model(variant.settings)
    if plot:
        check_plot(plot)
        check_destination(plot, paths)
    processes = jobs or min(usable_cores(), MOST_PROCESSES)
    suite = Suite(DiskCache(cache or default_folder(), fresh), processes=processes, details=details or as_json)
    sessions = load_sessions(paths, model, benching.skipped)
    benching.compare(suite, sessions, variants, as_json=as_json, markdown=markdown, plot=plot)
