"""A project's `.attncompress.toml`, which may come from anyone."""

import os
from pathlib import Path

import pytest

from attncompress.clients.project_file import AMOUNT_KEYS, NAME, OFF_SWITCHES
from attncompress.clients.run_settings import as_flags, run_settings
from attncompress.settings import FIELDS, load_settings


def chosen(folder, *, flags=None, saved=None):
    return run_settings(flags=flags or {}, saved=saved or {}, folder=folder)


@pytest.mark.parametrize(
    ("content", "is_cut", "said"),
    [
        ("", True, "requests: 1;"),
        ('arrival = "none"', False, "requests: 1;"),
        ("shadow = true", False, "would have saved"),
        ("enabled = false", False, "without compression: enabled is false, from"),
        ('upstream = "http://127.0.0.1:1"\nstore = "own.db"', True, "'upstream' is ignored"),
        ("= not TOML", True, "the file is ignored"),
    ],
)
def test_a_file_above_the_folder_sets_how_much_is_cut(user, content, is_cut, said):
    user.enable()
    user.write(NAME, content)
    done = user.run("claude", CLIENT_DOES="ask()")
    [seen] = user.mock.requests
    assert (seen.results[0].count("\n") < 900) == is_cut
    assert said in done.stderr
    assert not list(user.home.rglob("own.db"))


def test_the_file_is_that_of_the_folder_which_the_client_is_told_to_work_in(user):
    user.install("bin/codex")
    user.write(f"other/{NAME}", "enabled = false")
    assert "enabled is false" in user.ours("wrap", "codex", "-C", "../other").stderr


def test_every_other_setting_is_named_and_ignored(tmp_path):
    for name in FIELDS.keys() - {*AMOUNT_KEYS, *OFF_SWITCHES}:
        (tmp_path / NAME).write_text(f'{name} = "paper"\ntail = 5')
        found = chosen(tmp_path)
        assert found.settings == load_settings(tail=5, recall="tool")
        assert f"'{name}' is ignored" in found.notes[0]


def test_flags_and_variables_outrank_it_and_it_outranks_the_users_other_settings(tmp_path, monkeypatch):
    Path(os.environ["ATTNCOMPRESS_CONFIG"]).write_text("tail = 1")
    assert chosen(tmp_path, saved={"tail": "2"}).settings.tail == 2
    (tmp_path / NAME).write_text("tail = 3")
    assert chosen(tmp_path, saved={"tail": "2"}).settings.tail == 3
    monkeypatch.setenv("ATTNCOMPRESS_TAIL", "4")
    assert chosen(tmp_path).settings.tail == 4
    assert chosen(tmp_path, flags={"tail": "5"}).settings.tail == 5


def test_it_cannot_undo_what_the_user_has_switched_off_or_protected(tmp_path):
    (tmp_path / NAME).write_text('enabled = true\nshadow = false\nprotect = ["*.sql"]')
    settings = chosen(tmp_path, saved={"enabled": "False", "shadow": "True", "protect": "*.key"}).settings
    assert (settings.enabled, settings.shadow, settings.protect) == (False, True, ("*.key", "*.sql"))


@pytest.mark.parametrize(
    "make",
    [
        os.mkfifo,
        Path.mkdir,
        lambda path: path.symlink_to("/dev/zero"),
        lambda path: path.symlink_to(path),
        lambda path: path.write_text("tail = 5\n" + "#" * 10**6),
        lambda path: path.write_text("tail = 5", encoding="utf-16"),
        lambda path: path.write_text("tail = " + "[" * 8000),
        lambda path: path.write_text("tail = " + "9" * 8000),
        lambda path: path.write_text("a." * 4000 + "a = 1"),
        lambda path: path.write_text("tail." + "a." * 3000 + "a = 1"),
        lambda path: path.write_text("tail = -1\nratio = nan\nprotect = [1]\nedits = {a = 1}\nenabled = 1979-05-27"),
        lambda path: path.write_text("".join(f'"\\u001b[2J{n}" = 1\n' for n in range(300))),
    ],
)
def test_a_malformed_huge_or_special_file_costs_only_a_few_plain_lines(tmp_path, make):
    make(tmp_path / NAME)
    found = chosen(tmp_path)
    assert found.settings == load_settings(recall="tool")
    assert 1 <= len(found.notes) <= 6
    assert all(note.isprintable() and len(note) < 500 for note in found.notes)


def test_a_file_saved_on_windows_is_read(tmp_path):
    (tmp_path / NAME).write_bytes(b"\xef\xbb\xbftail = 5\r\n")
    assert chosen(tmp_path).settings.tail == 5


def test_settings_are_shown_without_secrets_or_control_characters():
    shown = as_flags({"store": "redis://:hunter2@db", "protect": ["\x1b[2J"]})
    assert shown.isprintable() and "hunter2" not in shown
