"""`attncompress study sizes`: read the same points with each model, and print how much each scorer keeps."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace

from rich.progress import TimeRemainingColumn

from attncompress.cli.terminal import note_wait, progress_bar
from attncompress.display.words import plural
from attncompress.engine import LocalReader
from attncompress.engine.choice import DEMO_MODEL
from attncompress.errors import FormatError
from attncompress.lab.bench.disk_cache import DiskCache
from attncompress.lab.bench.points import Point, choose_points
from attncompress.lab.bench.readings import CachedReader
from attncompress.lab.bench.sizes import agreements, kept_at, merit
from attncompress.lab.bench.table import AGREEMENT, KEPT, KEPT_GAINS, print_table
from attncompress.logs.whole_sessions import WholeSession
from attncompress.methods.paper.duration import MODEL_TOKENS, seconds_for
from attncompress.methods.paper.observer import Observed, Observer
from attncompress.replay.run import Run
from attncompress.settings import Settings

MODELS = (DEMO_MODEL, "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM3-3B")
POINTS = 28
"""With the default models, this many take about four hours of CPU time."""
CONTEXT_TOKENS = 8192
"""Room for any point, so that none is read in windows."""


def run(
    sessions: Sequence[WholeSession],
    models: Sequence[str],
    count: int,
    settings: Settings,
    disk: DiskCache,
    *,
    as_json: bool,
    markdown: bool,
) -> None:
    points = choose_points([(session.first.name, Run.of(session.first).history) for session in sessions], count)
    if not points:
        raise FormatError("in none of these runs does the agent quote from among three recent outputs")
    scope = f"{plural(len(points), 'point')} of {plural(len({point.session for point in points}), 'session')}"
    settings = replace(settings, scoring_context=settings.scoring_context or CONTEXT_TOKENS, kv_budget_mb=0)
    readings = {model: _read(points, replace(settings, scoring_model=model), disk) for model in models}
    kept = {
        model: [kept_at(point, observed, settings) for point, observed in zip(points, of_model, strict=True)]
        for model, of_model in readings.items()
    }
    merits = {model: merit(points, of_model) for model, of_model in kept.items()}
    agreed = agreements(points, readings, settings)
    if as_json:
        figures = {
            "points": [{"session": point.session, "turn": point.turn} for point in points],
            "models": [{"model": model, **asdict(merits[model]), "kept": kept[model]} for model in readings],
            "agreement": [{"models": pair, **row} for pair, row in agreed.items()],
        }
        print(json.dumps(figures, indent=2, default=asdict))
        return
    print(f"The share of what is quoted next that is kept, at {scope}.", end="\n\n")
    for columns in (KEPT, KEPT_GAINS):
        print_table("Model", {_short(model): row for model, row in merits.items()}, columns, markdown=markdown)
    if agreed:
        rows = {" and ".join(map(_short, pair)): row for pair, row in agreed.items()}
        print_table("Agreement", rows, AGREEMENT, markdown=markdown)
    print("Intervals are 95%, over sessions. Differences are paired.")


def _read(points: Sequence[Point], settings: Settings, disk: DiskCache) -> list[Observed]:
    """One model's readings, from disk where they have been made before. The model is unloaded afterwards."""
    model = LocalReader(settings)
    observer = Observer(CachedReader(model, disk), settings.layers, log_probs=True)
    name = _short(settings.scoring_model)
    tokens = MODEL_TOKENS * sum(point.history.tokens for point in points)
    note_wait(name, seconds_for(tokens, model.info()), "Readings that are on disk take no time.")
    with progress_bar(TimeRemainingColumn()) as bar:
        readings = [
            observer.observe(point.history, {output.slot for output in point.outputs}, {}, "")
            for point in bar.track(points, description=name)
        ]
    model.unload()
    return readings


def _short(model: str) -> str:
    return model.rpartition("/")[2]
