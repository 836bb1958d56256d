"""`attncompress show`, on sessions that went through a real proxy."""

import json
import shutil
import stat
from pathlib import Path

import pytest
from click.testing import CliRunner

from attncompress.cli import app
from attncompress.cli.destination import shown_page
from attncompress.errors import AttnCompressError
from attncompress.store.base import Tally
from tests.auto.helpers import FOLDS_ALL
from tests.histories import run, small_steps
from tests.proxy.harness import LOG, ONE_LOG, Agent, logs, sources
from tests.proxy.test_folding import do_task, note_in
from tests.proxy.test_holdout import ask


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    here = tmp_path / "work" / "shop"
    (here / "src").mkdir(parents=True)
    monkeypatch.chdir(here)
    return here


@pytest.fixture
def wrapped(start, folder):
    """Start a proxy as `wrap` does in a folder."""
    return lambda place=folder, **given: start(folder=str(place), project=place.name, **given)


@pytest.fixture
def opened(monkeypatch):
    addresses = []
    monkeypatch.setattr("webbrowser.open", lambda address: addresses.append(address) or True)
    return addresses


@pytest.fixture
def long_session(wrapped, mock, monkeypatch):
    """A session on a bound model, still running, with edits that fold turns and drop thinking."""
    monkeypatch.setattr("attncompress.methods.auto.EditPolicy", lambda: FOLDS_ALL)
    proxy = wrapped(cache_read_price=0.5)
    proxy.headers["x-session-id"] = "long-session"
    agent = Agent(mock)
    for task in range(2):
        do_task(agent, proxy, task)
    agent.work(proxy, logs(2))
    proxy.totals(len(mock.requests))
    return proxy


def show(*args):
    return CliRunner().invoke(app, ["show", *args], catch_exceptions=False).stdout


def error_of(*args):
    with pytest.raises(AttnCompressError) as raised:
        show(*args)
    return str(raised.value)


def words(text):
    return " ".join(text.split())


def test_it_lists_each_edit_with_its_turn_price_folds_and_thinking(long_session, mock):
    totals = long_session.ledger.totals()
    found = json.loads(show("--json"))
    edits = found["edits"]
    assert [edit["turn"] for edit in edits] == [14, 27]
    assert sum(edit["usd"] for edit in edits) == pytest.approx(totals["misses_our_edit_usd"], rel=0.05)
    assert [edit["tokens_after"] for edit in edits] == [mock.requests[turn - 1].usage.total for turn in (14, 27)]
    assert [edit["thinking_turns"] for edit in edits] == [13, 13]
    fold = edits[0]["folds"][0]
    assert (fold["id"], fold["first"]) == (note_in(mock.requests[-1])["id"], 1)

    text = show()
    assert max(map(len, text.splitlines())) <= 80
    assert f"Turn 14: cost ${edits[0]['usd']:.2f}" in text and "Dropped the thinking of 13 turns" in text
    assert f"Folded turns 1-{fold['last']} into the note {fold['id']}" in text
    assert all(cut["id"] in text and cut["reason"] in words(text) for cut in found["cuts"]) and found["cuts"]
    assert show(f"{fold['id']}.1") == sources(1, "task0", 40)[0]


def test_one_more_argument_prints_an_output_as_the_agent_saw_it(wrapped, mock):
    ask(wrapped(), "session-1")
    [cut] = json.loads(show("--json"))["cuts"]
    assert (cut["turn"], cut["tool"], cut["lines"]) == (1, "bash", 400)
    [seen] = mock.requests[-1].results
    assert show(cut["id"]) == show("sess", cut["id"]) == json.loads(show(cut["id"], "--json"))["text"] == seen


def test_it_takes_the_latest_session_of_this_folder_or_a_named_one(wrapped, folder, monkeypatch, tmp_path):
    namesake = tmp_path / "shop"
    for session, place in (("older-one", folder), ("newer-one", folder), ("newest-elsewhere", namesake)):
        ask(wrapped(place), session, task=session)
    assert "Session newer-one" in show()
    assert "Session older-one" in show("old")
    assert "several sessions start with 'new'" in error_of("new")
    assert "newest-elsewhere" in error_of("nothing") and "no cut output" in error_of("old", "nothing")
    ask(wrapped(), "older-one", [*ONE_LOG, *small_steps(1)], task="older-one")
    monkeypatch.chdir(folder / "src")
    assert "Session older-one" in show()
    monkeypatch.chdir(tmp_path)
    assert "no session has run in this folder. Name one, such as older-one" in error_of()
    assert str(folder) not in repr(wrapped().compressor.store.tallies(None))


def test_with_no_session_it_says_how_to_get_one():
    assert "attncompress wrap" in error_of()


def test_a_session_of_an_earlier_release_is_found_by_its_folders_name(proxy):
    counts = {"requests": 7, "edits": 2, "raw_usd": 4, "sent_usd": 3, "project:shop": 7}
    proxy.compressor.store.add_to_tally("", Tally("2026-01-01", "old-session", counts))
    assert "$1.00 (25%)" in show() and "An earlier release made 2 edits" in show()


@pytest.mark.parametrize(
    ("settings", "steps", "remedy"),
    [
        ({}, [], "has held any tool output"),
        ({}, small_steps(1), "An output is old after about ten turns"),
        ({"edits": "never", "arrival": "none"}, ONE_LOG, "Start without `--arrival none`"),
    ],
)
def test_if_nothing_was_cut_it_says_why_and_what_would_change_that(wrapped, settings, steps, remedy):
    ask(wrapped(**settings), "session-1", steps)
    assert "Nothing was cut" in show() and remedy in words(show())


@pytest.mark.parametrize(("settings", "mode"), [({"shadow": True}, "ran in shadow"), ({"holdout": 1}, "is held out")])
def test_in_shadow_it_shows_what_would_have_been_cut(wrapped, settings, mode):
    ask(wrapped(**settings), "session-1")
    assert mode in show() and "Would have been cut because" in show()
    [cut] = json.loads(show("--json"))["cuts"]
    assert show(cut["id"]).startswith("[Partial output")


def test_an_output_cannot_steer_the_terminal_or_show_a_secret(wrapped):
    output = f"\x1b[2J\x1b]0;title\x07[bold]\x9b\u202e\ud83d PASSWORD=hunter2hunter2\n{LOG}"
    ask(wrapped(), "session-1", [run("make", output)])
    text = show()
    assert "[bold]" in text and text.replace("\n", "").isprintable()
    [cut] = json.loads(show("--json"))["cuts"]
    assert "hunter2" not in text + show(cut["id"], "--json")


def test_the_page_needs_no_server_is_private_and_goes_with_purge(long_session, opened):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    found = json.loads(show("--json"))
    show("--page")
    assert stat.S_IMODE(shown_page().stat().st_mode) == 0o600
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=Path(chromium)) as browser:
        page = browser.new_page()
        page.goto(opened[0])
        assert page.locator(".edit h3").first.inner_text().startswith("Turn 14: cost $")
        assert "Dropped the thinking of 13 turns" in page.locator(".edit").first.inner_text()
        assert page.locator(".cut").count() == len(found["cuts"])
        assert page.locator("a, script").count() == 0
    CliRunner().invoke(app, ["purge"])
    assert not shown_page().exists()
