import json
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from attncompress import formats
from attncompress.cli.options import with_settings
from attncompress.compressor import Compressor
from attncompress.cuts.render import GAP, NOTICE, Cut
from attncompress.history.text import estimate_tokens, split_lines
from attncompress.history.turns import History, Output
from attncompress.result import Result

ORIGIN = "The agent's turns are scripted. The outputs are real, from a copy of this package with one bug planted."
SHOWN = (2, 0)
"""The output that is printed in full: the largest, a file read."""
RECALLED_LINES = 3


@with_settings("method", "ratio", "scoring_model", "device")
def command(*, settings: dict[str, Any]) -> None:
    """Compress a small recorded history, and show before and after. Needs no key and leaves your store alone."""
    messages = json.loads(files(__package__).joinpath("demo.json").read_bytes())
    history = formats.parse(messages, None).history
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(f"Task: {history.task}", style="bold")
    console.print(ORIGIN, style="dim")
    with (
        tempfile.TemporaryDirectory() as folder,
        Compressor(store=Path(folder, "store.db"), edits="always", recall="tool", deadline=None, **settings) as tool,
    ):
        with Console(stderr=True).status("Reading the history"):
            result = tool.compress(messages)
        if result.cuts:
            cut = next((cut for cut in result.cuts if cut.slot == SHOWN), result.cuts[0])
            output = history.turns[cut.slot[0]].outputs[cut.slot[1]]
            for part in (*_before_and_after(output, cut), *_recall(tool, output, cut)):
                console.print(part, no_wrap=True, overflow="ellipsis")
    console.print("", _table(history, result), _summary(result), sep="\n")


def _before_and_after(output: Output, cut: Cut) -> Iterator[Text]:
    yield Text(f"\nBefore: {output.call.text}", "bold cyan")
    for number, line in enumerate(output.text.splitlines(), 1):
        yield Text(line, "" if _is_kept(cut, number) else "dim")
    yield Text("\nAfter: what the agent is sent", "bold cyan")
    after = Text(cut.text.rstrip("\n"))
    for marker in (NOTICE, GAP):
        after.highlight_regex(marker.pattern, "yellow")
    yield after


def _recall(compressor: Compressor, output: Output, cut: Cut) -> Iterator[Text]:
    count = len(split_lines(output.text))
    first = next((number for number in range(1, count + 1) if not _is_kept(cut, number)), 1)
    last = min(first + RECALLED_LINES - 1, count)
    yield Text(f"\nNothing is lost: expand({cut.id!r}, {first}, {last})", "bold cyan")
    yield Text(compressor.expand(cut.id, first, last).rstrip("\n"))


def _is_kept(cut: Cut, line: int) -> bool:
    return any(first <= line <= last for first, last in cut.kept)


def _table(history: History, result: Result) -> Table:
    sent = {cut.slot: estimate_tokens(cut.text) for cut in result.cuts}
    table = Table(box=None, pad_edge=False)
    table.add_column("Output of", no_wrap=True, max_width=48)
    table.add_column("Tokens before", justify="right")
    table.add_column("After", justify="right")
    for output in history.outputs:
        table.add_row(Text(output.call.text), f"{output.tokens:,}", f"{sent.get(output.slot, output.tokens):,}")
    return table


def _summary(result: Result) -> str:
    stats = result.stats
    return (
        f"\nThe request went from about {stats.raw_tokens:,} tokens to {stats.sent_tokens:,} "
        f"({1 - stats.sent_tokens / stats.raw_tokens:.0%} fewer). The scoring model read {stats.model_tokens:,}.\n"
        "The demo cuts at once. In use, `auto` waits until a cut repays the prompt cache that it voids.\n"
        "Next, with your own agent: attncompress wrap claude"
    )
