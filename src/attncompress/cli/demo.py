import json
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from attncompress import formats
from attncompress.cli.options import with_settings
from attncompress.cli.terminal import note
from attncompress.compressor import Compressor
from attncompress.cuts.decision import Cut
from attncompress.cuts.render import GAP, NOTICE
from attncompress.engine.availability import require_model
from attncompress.engine.choice import DEMO_MODEL
from attncompress.history.text import split_lines
from attncompress.history.turns import History, Output
from attncompress.result import Result
from attncompress.settings import load_settings

ORIGIN = "The turns are scripted. The outputs are real, from a package with a planted bug."
SHOWN = (2, 0)
"""The output that is shown in part: the largest, a file read."""
SHOWN_LINES, RECALLED_LINES = 5, 2


@click.command()
@with_settings("method", "ratio", "rank_by", "scoring_model", "device")
def command(settings: dict[str, Any]) -> None:
    messages = json.loads(files(__package__).joinpath("demo.json").read_bytes())
    history = formats.parse(messages, None).history
    console = Console(highlight=False, markup=False, emoji=False)
    chosen = load_settings(**settings)
    require_model(chosen)
    if chosen.uses_model and chosen.scoring_model == "auto":
        settings["scoring_model"] = DEMO_MODEL
        note(f"The demo uses {DEMO_MODEL}, which is quick, but ranks no better than chance.")
    console.print(f"Task: {history.task}", style="bold")
    console.print(ORIGIN, style="dim", end="\n\n")
    with (
        tempfile.TemporaryDirectory() as folder,
        Compressor(store=Path(folder, "store.db"), recall="tool", deadline=None, **settings) as tool,
    ):
        with Console(stderr=True).status("Reading the history"):
            stages = (
                {"On arrival": tool.compress(messages, edits="never", dry_run=True)}
                if tool.settings.method == "auto"
                else {}
            )
            result = stages["Once old"] = tool.compress(messages, edits="always")
        console.print(_table(history, stages))
        if result.cuts:
            cut = next((cut for cut in result.cuts if cut.slot == SHOWN), result.cuts[0])
            output = history.turns[cut.slot[0]].outputs[cut.slot[1]]
            for part in (*_sent(output, cut), *_recall(tool, output, cut)):
                console.print(part, no_wrap=True, overflow="ellipsis")
    console.print(_summary(result))


def _sent(output: Output, cut: Cut) -> Iterator[Text]:
    """The notice, and the lines around the first gap."""
    yield Text(f"\nPart of what the agent is sent, once it is old: {output.call.text}", "bold cyan")
    notice, *lines = filter(str.strip, cut.text.splitlines())
    gap = next((index for index, line in enumerate(lines) if GAP.search(line)), 0)
    for line in (notice, *lines[max(gap - 1, 0) :][: SHOWN_LINES - 1]):
        yield Text(line, "yellow" if NOTICE.search(line) or GAP.search(line) else "")


def _recall(compressor: Compressor, output: Output, cut: Cut) -> Iterator[Text]:
    lines = split_lines(output.text)
    first = next((number for number, line in enumerate(lines, 1) if line.strip() and not _is_kept(cut, number)), 1)
    last = min(first + RECALLED_LINES - 1, len(lines))
    yield Text(f"Nothing is lost: expand({cut.id!r}, {first}, {last})", "bold cyan")
    yield Text(compressor.expand(cut.id, first, last).rstrip("\n"))


def _is_kept(cut: Cut, line: int) -> bool:
    return any(first <= line <= last for first, last in cut.kept)


def _table(history: History, stages: dict[str, Result]) -> Table:
    cuts = [{cut.slot: cut for cut in result.cuts} for result in stages.values()]
    table = Table(box=None, pad_edge=False)
    table.add_column("Output of", no_wrap=True, max_width=48)
    for heading in ("Tokens", *stages):
        table.add_column(heading, justify="right")
    for output in history.outputs:
        sizes = (f"{made[output.slot].tokens:,}" if output.slot in made else "whole" for made in cuts)
        table.add_row(Text(output.call.text), f"{output.tokens:,}", *sizes)
    return table


def _summary(result: Result) -> str:
    stats = result.stats
    read = f" The model read {stats.model_tokens:,}." if stats.model_tokens else ""
    return (
        f"\nAbout {stats.raw_tokens:,} tokens cut to {stats.sent_tokens:,} "
        f"({1 - stats.sent_tokens / stats.raw_tokens:.0%} fewer).{read}\n"
        "In use, an output is old after about ten turns. Next: attncompress wrap claude"
    )
