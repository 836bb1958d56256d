import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from rich.progress import ProgressColumn, Task
from rich.text import Text

from attncompress.cli.destination import check_destination, write_private
from attncompress.cli.options import PATH, with_settings
from attncompress.cli.terminal import note, progress_bar, writing
from attncompress.compressor import Compressor
from attncompress.engine import LocalReader
from attncompress.engine.availability import require_model
from attncompress.errors import FormatError
from attncompress.logs import read_logs
from attncompress.pages.run import run_page
from attncompress.result import Result
from attncompress.settings import load_settings


@click.command(epilog="FILE is a message list, a request body or an agent's log; - for standard input.")
@click.argument("file")
@click.option("--model", metavar="NAME", help="The agent's model, which sets prices and rules. Default: the file's.")
@click.option("--format", metavar="NAME", help="chat, responses, anthropic, gemini or converse. Default: detected.")
@click.option("--session", metavar="ID", help="Which session, if the file holds several. Default: the last.")
@click.option("--page", type=PATH, metavar="FILE", help="Also replay the run turn by turn, and write a page of it.")
@click.option("--html", type=PATH, hidden=True)  # The earlier name of --page.
@with_settings(without=("deadline",))
def command(
    file: str,
    model: str | None,
    format: str | None,
    session: str | None,
    page: Path | None,
    html: Path | None,
    settings: dict[str, Any],
) -> None:
    page = page or html
    chosen = load_settings(**settings)
    require_model(chosen)
    if page:
        check_destination(page, [Path(file)], chosen.store)
    logs = [log for log in read_logs(file, format) if session in (None, log.session)]
    if not logs:
        raise FormatError(f"{file} holds no session with the id {session}; `attncompress spend --by session` lists ids")
    *earlier, log = logs
    log = replace(log, model=model or log.model)
    if earlier:
        note(f"The file holds {len(earlier) + 1} conversations. This is the last.")
    reader = LocalReader(chosen) if chosen.uses_model else None
    with Compressor(reader=reader, **settings, deadline=None) as compressor, progress_bar(_TokensRead(reader)) as bar:
        task = bar.add_task("Compressing", total=None)
        result = compressor.compress(log.payload, model=log.model, format=log.format)
        if page:
            bar.update(task, description="Replaying", total=1)
            page_text = run_page(log, chosen, reader, lambda step: bar.advance(task, step))
    if page:
        with writing(page):
            write_private(page, page_text)
    # Half a surrogate pair has no UTF-8 form, and goes out as the JSON escape that it came in as.
    sys.stdout.buffer.write(
        f"{json.dumps(result.body, ensure_ascii=False, indent=2)}\n".encode(errors="backslashreplace")
    )
    sys.stdout.flush()
    note(_summary(result))


class _TokensRead(ProgressColumn):
    def __init__(self, reader: LocalReader | None) -> None:
        super().__init__()
        self._reader = reader

    def render(self, task: Task) -> Text:
        tokens = self._reader.counters().model_tokens if self._reader else 0
        return Text(f"{tokens:,} tokens read" if tokens else "")


def _summary(result: Result) -> str:
    stats = result.stats
    if stats.sent_tokens == stats.raw_tokens:
        return f"About {stats.raw_tokens:,} tokens, and nothing was cut."
    saving = f"{1 - stats.sent_tokens / stats.raw_tokens:.0%} fewer"
    sizes = f"About {stats.raw_tokens:,} tokens cut to {stats.sent_tokens:,} ({saving})"
    lines = [f"{sizes} in {stats.seconds:.1f} s. Outputs cut: {len(result.cuts)}."]
    if stats.model_tokens:
        lines.append(f"The scoring model read {stats.model_tokens:,} tokens{', in windows' * stats.windowed}.")
    if result.cuts:
        lines.append(f"To get an original back: attncompress expand {result.cuts[0].id}")
    return "\n".join(lines)
