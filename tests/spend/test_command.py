"""Which logs count, and how they are shown."""

import json
import re
import sqlite3
import stat
from contextlib import closing

import pytest

from attncompress import FormatError, SettingsError
from tests.logs.clients import line, write
from tests.logs.test_replies import codex
from tests.spend.logs import run, session, spend


def rollout(name, *numbers):
    return [line("session_meta", id=name), line("turn_context", model="gpt-5"), *(e for n in numbers for e in codex(n))]


def opencode(path):
    """The second reply is an older version's, whose output includes its reasoning."""
    tokens = {"input": 10, "output": 20, "reasoning": 5, "cache": {"read": 300, "write": 4000}}
    reply = {"role": "assistant", "modelID": "claude-sonnet-4-5", "time": {"created": 1767268800000}}
    state = {"input": {"command": "ls"}, "output": "kiln.py"}
    messages = [
        ({"role": "user"}, {"type": "text", "text": "Go."}),
        (reply | {"tokens": tokens}, {"type": "tool", "callID": "c", "tool": "bash", "state": state}),
        (reply | {"tokens": tokens | {"total": 4330}}, {"type": "text", "text": "Done."}),
    ]
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            "CREATE TABLE session (id, parent_id, directory, time_created); CREATE TABLE part (id, message_id, data);"
            "CREATE TABLE message (id, session_id, time_created, data);"
            "INSERT INTO session VALUES ('s', NULL, '/app', 0), ('damaged', NULL, '/app', 0);"
            "INSERT INTO message VALUES (9, 'damaged', 0, '{');"
        )
        for n, (message, part) in enumerate(messages):
            database.execute("INSERT INTO message VALUES (?, 's', 0, ?)", [n, json.dumps(message)])
            database.execute("INSERT INTO part VALUES (?, ?, ?)", [n, n, json.dumps(part)])
    return path


@pytest.mark.parametrize("moved", [False, True])
def test_with_no_path_every_clients_logs_are_found(tmp_path, moved):
    folders = {"CLAUDE_CONFIG_DIR": ".claude", "CODEX_HOME": ".codex", "XDG_DATA_HOME": ".local/share"}
    places = {name: tmp_path / (name if moved else folder) for name, folder in folders.items()}
    env = {name: str(place) if moved else None for name, place in places.items()}
    env |= {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "XDG_CONFIG_HOME": None}
    with pytest.raises(FormatError, match="found no logs of Claude Code, Codex"):
        run(**env)
    claude, codex_home, data = places.values()
    write(claude / "projects/kiln/a.jsonl", session())
    write(codex_home / "sessions/2026/01/rollout-a.jsonl", rollout("b", 1))
    write(codex_home / "archived_sessions/rollout-b.jsonl", rollout("c", 2))
    opencode(data / "opencode/opencode.db")
    found = {client: each["requests"] for client, each in spend(**env)["clients"].items()}
    assert found == {"Claude Code": 4, "Codex": 2, "OpenCode": 2}


def test_opencodes_reasoning_counts_once_and_a_damaged_session_is_named(tmp_path):
    found = spend(opencode(tmp_path / "a b?" / "opencode.db"))
    assert found["tokens"] == {"input": 20, "cache_read": 600, "cache_write": 8000, "output": 45}
    assert list(found["projects"]) == ["/app"] and "session damaged" in found["skipped"][0]


def test_subagents_count_in_their_session_and_copies_do_not(tmp_path):
    write(tmp_path / "a.jsonl", session())
    write(tmp_path / "a/subagents/b.jsonl", [e | {"sessionId": "a", "isSidechain": True} for e in session("b", 3)])
    write(tmp_path / "resumed.jsonl", session(requests=6))
    found = spend(tmp_path, tmp_path / "a.jsonl")
    assert (found["requests"], found["copied_requests"], len(found["sessions"])) == (9, 4, 1)


def test_a_copy_of_a_log_without_ids_counts_once(tmp_path):
    lines = rollout("a", 1, 2)
    for each in lines:
        each["payload"].pop("id", None)
    write(tmp_path / "a.jsonl", lines)
    write(tmp_path / "b.jsonl", lines)
    assert spend(tmp_path)["requests"] == 2


def test_since_counts_later_requests_only(tmp_path):
    path = write(tmp_path / "a.jsonl", session(misses={3: 5 * 86400}))
    assert spend(path, "--since", "2026-01-08")["requests"] == 1
    with pytest.raises(FormatError, match=r"no recorded usage in .* since 2027-01-01"):
        run(path, "--since", "2027-01-01")


def test_a_log_saved_by_windows_and_torn_gives_the_same_figures(tmp_path):
    clean = spend(path := write(tmp_path / "a.jsonl", session()))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n") + b'{"type": "assis')
    torn = spend(path)
    assert torn["skipped"] and torn | {"skipped": []} == clean


def test_a_bad_file_is_an_error_alone_and_is_named_among_others(tmp_path):
    (bad := tmp_path / "bad.json").write_text("{")
    for path, reason in ((bad, "not valid JSON"), (tmp_path / "absent", "cannot read")):
        with pytest.raises(FormatError, match=reason):
            run(path)
    write(tmp_path / "a.jsonl", session())
    assert "bad.json" in run(tmp_path, "--sample", 0).stderr


def test_a_model_with_no_price_is_named_in_every_view(tmp_path):
    path, page = write(tmp_path / "a.jsonl", session(models={3: "kiln-1"})), tmp_path / "a.html"
    found = spend(path)
    assert (found["unpriced_models"], found["requests"]) == (["kiln-1"], 4)
    for shown in (run(path, "--page", page).stdout, page.read_text()):
        assert "1 request with no listed price, to kiln-1" in shown


def test_html_and_escapes_stay_text(tmp_path):
    evil = "<img src=x>\x1b]0;t\x07[red]\u202e\ud800"
    entries = session(cwd=evil, models={3: evil})
    entries[1]["message"]["content"][0]["name"] = evil
    write(tmp_path / "a.jsonl", entries)
    (tmp_path / "\x1b[2J.json").write_text("{")
    page, spelled = tmp_path / "a.html", r"<img src=x>\x1b]0;t\x07[red]\u202e\ud800"
    for view in (["--page", page], ["--by", "tool"], ["--by", "project"], ["--by", "session"]):
        shown = run(tmp_path, *view, COLUMNS="120").output
        assert spelled in shown and not re.search("[\x1b\x07\u202e]", shown)
    assert "&lt;img src=x&gt;" in page.read_text() and not re.search("<img|[\x1b\u202e]", page.read_text())


def test_the_page_is_private_and_never_replaces_a_log(tmp_path):
    log, page = write(tmp_path / "a.jsonl", session()), tmp_path / "a.html"
    for _ in range(2):
        run(tmp_path, "--page", page, "--sample", 0)
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    with pytest.raises(SettingsError, match="it is an input"):
        run(tmp_path, "--page", log)


@pytest.mark.parametrize(("columns", "lines"), [(80, 24), (100, 30), (100, 40)])
def test_the_view_fits_the_screen(tmp_path, columns, lines):
    for n in range(9):
        entries = session(f"s{n}", cwd=f"/work/{'long-name-' * 9}{n}", misses={2: 900, 3: 86400 * (n + 1)})
        write(tmp_path / f"{n}.jsonl", entries)
    shown = run(tmp_path, "--sample", 1, COLUMNS=str(columns), LINES=str(lines)).stdout
    assert len(shown.splitlines()) < lines and max(map(len, shown.splitlines())) <= columns
    assert "quota" in shown and "Start anew after breaks: /clear" in shown and "knows nothing" in shown


@pytest.mark.parametrize(
    ("name", "tokens", "usd"),
    [
        ("claude-code.jsonl", [1804, 1_502_915, 182_937, 20_797], 1.45425525),
        ("codex-rollout.jsonl", [150_926, 2_040_832, 0, 11_255], 2.112696),
    ],
)
def test_real_logs_give_the_figures_of_ccusage(recorded, name, tokens, usd):
    found = spend(recorded / "runs" / "native" / name)
    assert (list(found["tokens"].values()), found["total_usd"]) == (tokens, pytest.approx(usd))
