"""One run of a client, from starting its proxy to reporting the savings."""

import logging
import os
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from attncompress.clients.launch import STORE_VARIABLE, CannotWrap, Launch
from attncompress.clients.network import exempting_loopback
from attncompress.clients.process import run_client
from attncompress.clients.resume import advice
from attncompress.clients.servers import Servers
from attncompress.clients.table import CLIENTS, client_for
from attncompress.errors import AttnCompressError
from attncompress.proxy import proxy_settings
from attncompress.settings import load_settings
from attncompress.stats.counts import Counts
from attncompress.store import REDIS_SCHEMES, open_store

MOST_WARNINGS = 5


def wrap(
    client: str, args: Sequence[str], settings: dict[str, Any], upstream: str | None = None, shadow: bool = False
) -> int:
    """Run the client to its end, and return its exit code."""
    if not (program := shutil.which(client)):
        raise AttnCompressError(f"cannot find {client} on PATH; the known clients are {', '.join(CLIENTS)}")
    # Until the client runs, this one is for us: leave no server and no file behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    known = client_for(program)
    if known.calls_no_model(list(args)):
        return run_client(Launch(program, list(args), dict(os.environ), Path()))
    options = {name: str(value) for name, value in {"upstream": upstream, **settings}.items() if value is not None}
    settings = proxy_settings(**settings)
    chosen = load_settings(**settings)
    open_store(chosen).close()
    # Recall runs in other folders than ours.
    store = chosen.store if chosen.store.startswith(REDIS_SCHEMES) else str(Path(chosen.store).expanduser().absolute())
    # The variable may have been set for this command alone.
    if "store" in options or os.environ.get(STORE_VARIABLE):
        options["store"] = store
    with TemporaryDirectory(prefix="attncompress-") as folder, Servers(settings, upstream, shadow) as servers:
        alone = Launch(os.path.abspath(program), list(args), dict(os.environ), Path(folder), chosen.recall)  # noqa: PTH100
        launch = replace(
            alone,
            args=list(args),
            notes=[],
            recall="none" if shadow else chosen.recall,
            shadow=shadow,
            env=alone.env | exempting_loopback(alone.env) | {STORE_VARIABLE: store},
        )
        # That server has none of this run's cuts.
        launch.env.pop("ATTNCOMPRESS_URL", None)
        try:
            known.prepare(launch, servers)
        except CannotWrap as reason:
            return _run_alone(alone, client, reason)
        for note in launch.notes:
            _tell(note)
        with _holding_back_output() as warnings:
            code = run_client(launch)
            servers.close()
    # The notes come again, because a full-screen client has wiped them.
    for line in [*_report(client, servers.totals()), *launch.notes, *warnings]:
        _tell(line)
    if servers.has_outgrown_window():
        _tell("uncut, this session no longer fits the model's context window, so it can be resumed only with wrap")
    # In shadow, the command that the client prints loses nothing.
    if not shadow and (resuming := known.resume(alone, servers.session)):
        *lines, command = advice(options, [client, *resuming])
        for line in lines:
            _tell(line)
        print(command, file=sys.stderr)
    return code


def _run_alone(launch: Launch, client: str, reason: CannotWrap) -> int:
    _tell(f"starting {client} without compression: {' '.join(str(reason).split())}")
    code = run_client(launch)
    # A full-screen client has wiped the first message.
    _tell(f"no request came through: {' '.join(str(reason).split())}")
    return code


def _report(client: str, totals: Counts) -> list[str]:
    if not totals["requests"]:
        return [
            f"no request came through, so nothing was compressed. If {client} did call a model, "
            "a managed setting or its login chose the server; see docs/agents.md"
        ]
    count, raw, sent = (f"{totals[name]:,.0f}" for name in ("requests", "raw_tokens", "sent_tokens"))
    recalls = "" if totals.is_shadow else f"; recalls: {totals['recalls']:,.0f}"
    return [
        f"requests: {count}; history tokens: {raw} raw, {sent} {'if cut' if totals.is_shadow else 'sent'}{recalls}; "
        f"{totals.verb.lower()} about {totals.saving} of the whole bill",
        *totals.remarks(),
    ]


def _tell(line: str) -> None:
    print(f"attncompress: {line}", file=sys.stderr)


class _FirstWarnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        # That one comes late, and sums up the others.
        has_room = len(self.lines) < MOST_WARNINGS or record.name == "attncompress.proxy.uncut"
        if has_room and (line := " ".join(record.getMessage().split())) not in self.lines:
            self.lines.append(line)


@contextmanager
def _holding_back_output() -> Iterator[list[str]]:
    """The terminal is the client's: progress bars are dropped, and warnings wait until it has exited."""
    handler = _FirstWarnings()
    logging.root.addHandler(handler)
    # Left open, because libraries that are imported meanwhile hold on to it.
    nowhere = Path(os.devnull).open("w")  # noqa: SIM115
    try:
        with redirect_stderr(nowhere):
            yield handler.lines
    finally:
        logging.root.removeHandler(handler)
