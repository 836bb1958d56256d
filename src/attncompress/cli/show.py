"""`attncompress show`: what was done to one session."""

import json
import sys
import webbrowser
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from attncompress.cli.destination import shown_page, write_private
from attncompress.cli.options import STORE_SETTINGS, with_settings
from attncompress.cli.show_view import print_report
from attncompress.cli.terminal import note, writing
from attncompress.display.words import printable
from attncompress.errors import SettingsError, UnknownIdError
from attncompress.history.text import to_bytes
from attncompress.settings import load_settings
from attncompress.stats.finding import Sessions
from attncompress.stats.pages import Frame, session_page
from attncompress.stats.report import SessionReport
from attncompress.stats.summary import Session, Summary, session_of, tallies_of
from attncompress.store import open_store
from attncompress.store.archive import Archive


@click.command(
    epilog="SESSION is a session's id, or the start of one. Default: the latest session in this folder. "
    "ID is that of a cut output, which is then printed as the agent saw it."
)
@click.argument("session", required=False)
@click.argument("id", required=False)
@click.option("--page", is_flag=True, help="Open the same in a browser, with the text of every cut.")
@click.option("--json", "as_json", is_flag=True, help="Print the same as JSON.")
@with_settings(*STORE_SETTINGS)
def command(session: str | None, id: str | None, page: bool, as_json: bool, settings: dict[str, Any]) -> None:
    with closing(open_store(load_settings(**settings))) as store:
        tallies = tallies_of(store, "")
        chosen, id = _choose(Sessions(tallies), session, id)
        report = SessionReport(Archive(store), chosen, owner="")
        if page and (id or as_json):
            raise SettingsError("--page shows a whole session, so it goes with neither an output's id nor --json")
        if id:
            _print_output(report, id, as_json=as_json)
        elif page:
            own = [tally for tally in tallies if session_of(tally) == chosen.id]
            _open(session_page(Frame(summary=Summary(own, shadow=chosen.counts.is_shadow)), report, {}))
        elif as_json:
            print(json.dumps(report.as_json(), indent=2))
        else:
            print_report(report)


def _choose(sessions: Sessions, name: str | None, id: str | None) -> tuple[Session, str | None]:
    """The session, and the id of the output if one is asked for. A lone argument may be either."""
    if not name:
        return sessions.latest_in(Path.cwd()), id
    named = sessions.named(name)
    if named and not id:
        return named, None
    if id and not named:
        raise sessions.unknown(name)
    id = id or name
    holding = sessions.holding(id, among=named)
    if holding:
        return holding[0], id
    if named:
        raise UnknownIdError(f"the session {named.id} has no cut output and no fold with the id {id!r}")
    raise sessions.unknown(id)


def _print_output(report: SessionReport, id: str, *, as_json: bool) -> None:
    # Equal outputs share an id, and the newest is the one that the agent goes by.
    listed = next((listed for listed in reversed(report.cuts) if listed.cut.id == id), None)
    if listed:
        text = listed.cut.text
        about = report.cut_as_json(listed)
    else:
        text = report.recalled(id)
        about = {"id": id}
        note("The agent's latest request does not show this text. This is what a recall of the id gives:")
    if as_json:
        print(json.dumps({**about, "in_view": bool(listed), "text": text}, indent=2))
    elif sys.stdout.isatty():
        click.echo(printable(text).removesuffix("\n").encode(errors="replace").decode())
    else:
        sys.stdout.buffer.write(to_bytes(text))


def _open(html: str) -> None:
    path = shown_page()
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_private(path, html.encode(errors="replace").decode())
    if not webbrowser.open(path.as_uri()):
        note("No browser was found. Open that file in one.")
