import os
from typing import Annotated, Any

import typer

from attncompress.cli import benching
from attncompress.cli.destination import check_destination
from attncompress.cli.options import with_settings
from attncompress.cli.terminal import note
from attncompress.lab.bench.corpus import load_runs
from attncompress.lab.bench.disk_cache import DiskCache, default_folder
from attncompress.lab.bench.plot import check_plot
from attncompress.lab.bench.suite import Suite
from attncompress.lab.bench.variant import Variant
from attncompress.settings import load_settings

DEFAULT_METHODS = ("auto recall=tool", "auto", "obsmask")
MOST_PROCESSES = 8

_METHOD = typer.Option(
    "--method", "-m", metavar="METHOD", help='A row of the table, such as "auto recall=tool". Repeat it for more.'
)


@with_settings(without=benching.UNUSED_SETTINGS)
def command(
    paths: benching.Paths,
    methods: Annotated[list[str] | None, _METHOD] = None,
    model: benching.Model = None,
    as_json: benching.AsJson = False,
    markdown: benching.Markdown = False,
    details: Annotated[bool, typer.Option("--details", help="Add input bills, evidence and timings. Slower.")] = False,
    plot: benching.Plot = None,
    cache: benching.Cache = None,
    fresh: benching.Fresh = False,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes. Default: one a core.")] = None,
    *,
    settings: dict[str, Any],
) -> None:
    """Replay recorded runs, and show what each method would have saved and lost. Your store is not touched."""
    if not methods and "scoring_model" not in settings and load_settings(**settings).scoring_model == "auto":
        settings["scoring_model"] = "none"
        note("Scoring by text signals alone, which is quick. Add --scoring-model auto for attention too.")
    variants = [Variant.parse(method, settings) for method in dict.fromkeys(methods or DEFAULT_METHODS)]
    if plot:
        check_plot(plot)
        check_destination(plot, paths)
    processes = jobs or min(os.cpu_count() or 1, MOST_PROCESSES)
    suite = Suite(DiskCache(cache or default_folder(), fresh), processes=processes, details=details or as_json)
    logs = load_runs(paths, model, benching.skipped)
    benching.compare(suite, logs, variants, as_json=as_json, markdown=markdown, plot=plot)
