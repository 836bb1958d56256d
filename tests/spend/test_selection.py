"""The filters, and the way from a session's row to its run page."""

import os
import shlex
from datetime import datetime, timedelta

import pytest
from click.testing import CliRunner

from attncompress import FormatError
from attncompress.cli import app
from attncompress.spend.selection import parse_moment
from tests.logs.clients import write
from tests.spend.logs import NOON, compacted_session, run, session, spend
from tests.spend.test_command import opencode

DAY = 86400


@pytest.fixture
def logs(tmp_path):
    """Two sessions. The first has a subagent, and goes on five days later."""
    write(tmp_path / "logs/main.jsonl", session("first-id", misses={3: 5 * DAY}, cwd=str(tmp_path / "kiln/src")))
    subagent = session("helper", 2, misses={0: 3 * DAY}, cwd=str(tmp_path / "kiln/src"))
    write(tmp_path / "logs/a/helper.jsonl", [e | {"sessionId": "first-id", "isSidechain": True} for e in subagent])
    write(tmp_path / "logs/other.jsonl", session("second-id", 1, cwd="C:\\work\\kiln-2"))
    return tmp_path / "logs"


def day(days_after_start):
    return str((NOON + timedelta(days=days_after_start)).astimezone().date())


@pytest.mark.parametrize(
    ("options", "requests"),
    [
        (["--project", "kiln"], 6),
        (["--project", "kiln-2"], 1),
        (["--project", "C:\\work"], 1),
        (["--session", "first"], 6),
        (["--until", day(0)], 4),
        (["--since", day(1), "--until", day(4)], 2),
        (["--session", "first-id", "--until", "1d"], 6),
    ],
)
def test_filters_count_only_their_requests(logs, options, requests):
    assert spend(logs, *options)["requests"] == requests


def test_a_dot_is_the_current_folder(logs, tmp_path, monkeypatch):
    (tmp_path / "kiln").mkdir()
    monkeypatch.chdir(tmp_path / "kiln")
    assert spend(logs, "--project", ".")["requests"] == 6


@pytest.mark.parametrize(("text", "hours"), [("12h", 12), ("7d", 168), ("2w", 336)])
def test_a_duration_counts_back_from_now(text, hours):
    now = datetime(2026, 1, 20, 9)
    assert parse_moment(text, now=now) == (now - timedelta(hours=hours)).timestamp()


@pytest.mark.parametrize("text", ["7", "-1d", "2026-13-01", "9999-12-31", ""])
def test_a_bad_time_says_what_to_give(logs, text):
    assert "12h, 7d or 2w" in run(logs, "--until", text).stderr


def test_no_match_names_the_filters(logs):
    with pytest.raises(FormatError, match="of session third since 7d"):
        run(logs, "--session", "third", "--since", "7d")


def test_a_session_keeps_its_main_file_when_only_its_subagent_counts(logs):
    [row] = spend(logs, "--since", day(1), "--until", day(4))["sessions"]
    assert (row["id"], row["file"], row["subagents"]) == ("first-id", str(logs / "main.jsonl"), 1)


def test_a_compaction_stays_inside_its_session(tmp_path):
    [row] = spend(write(tmp_path / "a.jsonl", compacted_session()))["sessions"]
    assert (row["id"], row["requests"], row["compactions"]) == ("a", 7, 1)


@pytest.mark.parametrize("client", ["claude", "opencode"])
def test_a_sessions_row_gives_a_command_that_writes_its_run_page(tmp_path, monkeypatch, client):
    folder = tmp_path / "it's $(here)"
    file = write(folder / "a.jsonl", session()) if client == "claude" else opencode(folder / "opencode.db")
    shown = run(file, "--by", "session", COLUMNS="40").stdout
    assert f"File: {file}\n" in shown
    _, *arguments, redirection, target = shlex.split(shown.partition("Page: ")[2].splitlines()[0])
    assert (redirection, target) == (">", os.devnull)
    monkeypatch.chdir(tmp_path)
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert file.name in (tmp_path / "run.html").read_text()


def test_compress_refuses_a_session_that_the_file_lacks(tmp_path):
    arguments = ["compress", str(write(tmp_path / "a.jsonl", session())), "--session", "b"]
    with pytest.raises(FormatError, match="no session with the id b"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
