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
from attncompress.cli.terminal import note, note_wait, progress_bar, writing
from attncompress.compressor import Compressor
from attncompress.display.words import dollars, plural
from attncompress.engine import LocalReader
from attncompress.engine.availability import require_model
from attncompress.errors import FormatError
from attncompress.logs import Log, read_logs
from attncompress.logs.whole_sessions import WholeSession, conversations_in, sessions_of, subagent_files
from attncompress.methods.paper.duration import seconds_for, tokens_to_replay
from attncompress.pages.run import run_page
from attncompress.replay.play import WholeBill
from attncompress.replay.run import Run
from attncompress.result import Result
from attncompress.settings import Settings, load_settings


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
    logs = _logs_of(file, format, session, model)
    log = logs[-1]
    if len(logs) > 1:
        note(f"The file holds {len(logs)} conversations. The last is printed.")
    bill = WholeBill()
    reader = LocalReader(chosen) if chosen.uses_model else None
    whole_session = _whole_session(logs, Path(file), model) if page else None
    if reader and whole_session:
        _forewarn(whole_session, chosen, reader)
    with Compressor(reader=reader, **settings, deadline=None) as compressor, progress_bar(_TokensRead(reader)) as bar:
        task = bar.add_task("Compressing", total=None)
        result = compressor.compress(log.payload, model=log.model, format=log.format)
        if whole_session:
            bar.update(task, description="Replaying", total=1)
            # Like `spend`, the page shows what `wrap` would have done, and that gives the agent recall.
            has_no_recall = chosen.recall == "none" and not settings.get("recall")
            page_text = run_page(
                whole_session,
                replace(chosen, recall="tool") if has_no_recall else chosen,
                reader,
                lambda step: bar.advance(task, step),
                on_request=bill.add,
            )
    if page:
        with writing(page):
            write_private(page, page_text)
    # Half a surrogate pair has no UTF-8 form, and goes out as the JSON escape that it came in as.
    sys.stdout.buffer.write(
        f"{json.dumps(result.body, ensure_ascii=False, indent=2)}\n".encode(errors="backslashreplace")
    )
    sys.stdout.flush()
    note(_replay_summary(bill, page) if page else _summary(result))


def _logs_of(file: str, format: str | None, session: str | None, model: str | None) -> list[Log]:
    logs = [log.as_model(model) for log in read_logs(file, format) if session in (None, log.session)]
    if not logs:
        raise FormatError(f"{file} holds no session with the id {session}; `attncompress spend --by session` lists ids")
    return logs


def _whole_session(logs: list[Log], file: Path, model: str | None) -> WholeSession:
    """The session of a file's last log, with the subagents that its client keeps beside that file."""
    files = [logs]
    for subagent_file in subagent_files(file):
        try:
            files.append([log.as_model(model) for log in read_logs(subagent_file)])
        except FormatError as error:
            note(f"Skipped: {error}")
    # A subagent that has a file of its own may also be logged inside its parent's.
    in_own_files = {log.subagent for of_file in files[1:] for log in of_file if log.subagent}
    files[0] = [log for log in logs if log.subagent not in in_own_files or log is logs[-1]]
    sessions = sessions_of(stretches for of_file in files for stretches in conversations_in(of_file))
    return next(session for session in sessions if any(log is logs[-1] for log in session.logs))


def _forewarn(session: WholeSession, settings: Settings, reader: LocalReader) -> None:
    info = reader.info()
    histories = (Run.of(*stretches).history for stretches in session.conversations)
    tokens = sum(tokens_to_replay(history, settings, info) for history in histories)
    note_wait(f"The replay with {info.name}", seconds_for(tokens, info))


def _replay_summary(bill: WholeBill, page: Path) -> str:
    raw = bill.raw_usd or bill.raw
    sent = bill.sent_usd if bill.raw_usd else bill.sent
    change = round(100 * (sent / raw - 1)) if raw else 0
    words = "about the same"
    if change:
        words = f"{abs(change)}% {'less' if change < 0 else 'more'}"
    if bill.raw_usd:
        words += f": {dollars(sent)} in place of {dollars(raw)}"
    return f"Replayed, the session's {plural(bill.requests, 'request')} would have cost {words}. See {page}"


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
    if result.folds:
        lines.append(f"Turns folded: {sum(len(fold.turns) for fold in result.folds)}.")
    if stats.model_tokens:
        windows = ", in windows" if stats.windowed else ""
        lines.append(f"The scoring model read {stats.model_tokens:,} tokens{windows}.")
    ids = [*(cut.id for cut in result.cuts), *(fold.id for fold in result.folds)]
    if ids:
        lines.append(f"To get an original back: attncompress expand {ids[0]}")
    return "\n".join(lines)
