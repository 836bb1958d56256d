"""One run of a client, from starting its proxy to reporting the savings."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from attncompress.clients import nesting, old_service
from attncompress.clients.finding import real_program
from attncompress.clients.launch import STORE_VARIABLE, CannotWrap, Launch
from attncompress.clients.network import exempting_loopback
from attncompress.clients.process import run_client
from attncompress.clients.resume import advice
from attncompress.clients.run_settings import absolute_store, run_settings
from attncompress.clients.saving_lines import closing_lines
from attncompress.clients.servers import Servers
from attncompress.clients.table import CLIENTS, client_for
from attncompress.errors import AttnCompressError
from attncompress.pausing import is_paused
from attncompress.settings import Settings
from attncompress.store import open_store

MOST_WARNINGS = 5


@dataclass(frozen=True, kw_only=True)
class Launcher:
    """What a launcher from `enable` brings to a run."""

    program: str
    """The real client, which the launcher has found."""
    settings: Mapping[str, str]
    """The settings that were given to `enable`."""
    run: Callable[[Launch], int]
    """Runs the client, and returns its exit code. Until it is called, the launcher can still fall back."""


def wrap(
    client: str,
    args: Sequence[str],
    flags: Mapping[str, Any],
    upstream: str | None = None,
    *,
    launcher: Launcher | None = None,
) -> int:
    """Run the client to its end, and return its exit code. `flags` are the settings on the command line."""
    program = launcher.program if launcher else real_program(client)
    if not program:
        raise AttnCompressError(f"cannot find {client} on PATH; the known clients are {', '.join(CLIENTS)}")
    run = launcher.run if launcher else run_client
    # Until the client runs, this one is for us: leave no server and no file behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    nesting.restore_replaced(os.environ)
    if not launcher:
        nesting.join_chain(os.environ)
    alone = Launch(os.path.abspath(program), list(args), dict(os.environ), Path())  # noqa: PTH100 (links stay)
    known = client_for(program)
    if known.calls_no_model(alone.args):
        return run(alone)

    saved = launcher.settings if launcher else {}
    chosen = run_settings(flags=flags, saved=saved, folder=known.working_folder(alone).resolve())
    notes = [*chosen.notes, *old_service.leftovers([Path(program).stem])]
    if chosen.off_reason:
        _tell_all([*notes, f"starting {client} without compression: {chosen.off_reason}"])
        return run(alone)
    open_store(chosen.settings).close()
    with Servers(chosen.keywords, upstream) as servers, TemporaryDirectory(prefix="attncompress-") as folder:
        launch = _behind_proxy(alone, chosen.settings, Path(folder))
        try:
            known.prepare(launch, servers)
        except CannotWrap as error:
            reason = " ".join(str(error).split())
            _tell_all([*notes, f"starting {client} without compression: {reason}"])
            code = run(alone)
            # A full-screen client has wiped the first message.
            tell(f"no request came through: {reason}")
            return code
        # With --upstream, only our proxy knows where the key belongs, so an inner client must go through it too.
        if not upstream:
            launch.env |= _note_for_inner_runs(alone, launch)
        if launcher:
            # Once the client runs, it is too late to start it without us.
            servers.wait_until_ready()
        notes += launch.notes
        _tell_all([*notes, *_pause_note()])
        with _holding_back_output() as warnings:
            code = run(launch)
            servers.close()

    with closing(open_store(chosen.settings)) as store:
        has_holdout = bool(chosen.settings.holdout) and not chosen.settings.shadow
        saving = closing_lines(client, servers.runs(), store, has_holdout=has_holdout)
    # The notes come again, because a full-screen client has wiped them.
    _tell_all([*saving, *notes, *_pause_note(), *warnings])
    if servers.has_outgrown_window():
        tell("uncut, this session no longer fits the model's context window, so it can be resumed only with wrap")
    # The command that the client prints loses nothing in shadow, or where it reaches a launcher.
    if not (chosen.settings.shadow or launcher) and (resuming := known.resume(alone, servers.session)):
        *lines, command = advice(_options_to_repeat(flags, upstream, chosen.settings), [client, *resuming])
        _tell_all(lines)
        print(command, file=sys.stderr)
    return code


def tell(line: str) -> None:
    """Print a line of ours on standard error. Standard output is the client's."""
    if not sys.stderr:
        return  # It is closed, and `print` would use standard output.
    try:
        print(f"attncompress: {line}", file=sys.stderr)
    except OSError:
        # Nobody reads it any more. Python would try again at exit, and replace the client's exit code.
        sys.stderr = None


def _tell_all(lines: Sequence[str]) -> None:
    for line in lines:
        tell(line)


def _behind_proxy(alone: Launch, settings: Settings, folder: Path) -> Launch:
    """A copy of the launch, with what every client needs behind a proxy."""
    # Recall runs in other folders than ours.
    env = alone.env | exempting_loopback(alone.env) | {STORE_VARIABLE: absolute_store(settings.store)}
    # That server has none of this run's cuts.
    env.pop("ATTNCOMPRESS_URL", None)
    return Launch(
        program=alone.program,
        args=list(alone.args),
        env=env,
        folder=folder,
        recall="none" if settings.shadow else settings.recall,
        shadow=settings.shadow,
        status_line=settings.status_line,
    )


def _note_for_inner_runs(alone: Launch, launch: Launch) -> dict[str, str]:
    plain, wrapped = dict(alone.env), dict(launch.env)
    for name, (theirs, ours) in launch.exported.items():
        wrapped[name] = ours
        if theirs is not None:
            plain[name] = theirs
    return nesting.note_replaced(plain, wrapped)


def _options_to_repeat(flags: Mapping[str, Any], upstream: str | None, settings: Settings) -> dict[str, str | bool]:
    """The options with which `wrap` resumes this session, from any folder."""
    options = {"upstream": upstream, **flags} if upstream else dict(flags)
    # The variable may have been set for this command alone.
    if "store" in options or os.environ.get(STORE_VARIABLE):
        options["store"] = absolute_store(settings.store)
    return options


def _pause_note() -> list[str]:
    return ["paused: no new cuts are made until `attncompress resume`"] if is_paused() else []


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
