import os
import subprocess
import sys
from pathlib import Path

import pytest

from attncompress import Compressor, SettingsError
from attncompress.settings import FIELDS, load_settings


def test_keywords_beat_variables_which_beat_the_file(monkeypatch):
    Path(os.environ["ATTNCOMPRESS_CONFIG"]).write_bytes(
        b'\xef\xbb\xbftail = 3\r\n\r\nwindow = 3\r\nprotect = ["a"]\r\nratio = 0.3\r\n'
    )
    monkeypatch.setenv("ATTNCOMPRESS_WINDOW", "4")
    monkeypatch.setenv("ATTNCOMPRESS_RATIO", "0.4")
    settings = load_settings(ratio=0.5)
    assert (settings.tail, settings.protect, settings.window, settings.ratio) == (3, ("a",), 4, 0.5)


@pytest.mark.parametrize(
    ("name", "given", "read"),
    [
        ("layers", "13, 14", (13, 14)),
        ("layers", -1, (-1,)),
        ("layers", "mean", "mean"),
        ("protect", "Read, *.md", ("Read", "*.md")),
        ("method", "Sliding-Window", "slidingwindow"),
        ("recall", None, "none"),
        ("scoring_model", Path("model"), "model"),
        ("reuse", "false", False),
    ],
)
def test_values_are_read_as_people_write_them(name, given, read):
    assert getattr(load_settings(**{name: given}), name) == read


@pytest.mark.parametrize(
    "bad",
    [
        {"ratio": 0},
        {"ratio": 1.5},
        {"ratio": "nan"},
        {"tail": -1},
        {"window": 0},
        {"method": "x"},
        {"ration": 1},
        {"tail": 1.5},
        {"tail": None},
        {"reuse": "maybe"},
        {"layers": "a,b"},
        {"device": "gpu"},
        {"protect": [1]},
    ],
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(SettingsError, match=next(iter(bad))):
        Compressor(**bad)


@pytest.mark.parametrize("bad", [{"recall": "mcp"}, {"edits": "Never"}])
def test_a_bad_option_is_named(bad):
    with pytest.raises(SettingsError, match=next(iter(bad))):
        Compressor().compress([], **bad)


def test_a_broken_file_is_named():
    Path(os.environ["ATTNCOMPRESS_CONFIG"]).write_text("tail = = 3")
    with pytest.raises(SettingsError, match=r"config\.toml"):
        load_settings()


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    assert [name for name in FIELDS if f"`{name}`" not in manual] == []


def test_torch_is_imported_only_to_run_a_model():
    program = "import sys, attncompress; attncompress.Compressor().compress([]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_a_relative_store_in_the_file_is_relative_to_the_file(tmp_path, monkeypatch):
    monkeypatch.delenv("ATTNCOMPRESS_STORE")
    (tmp_path / "config.toml").write_text('store = "data/cuts.db"')
    monkeypatch.chdir("/")
    assert Compressor().settings.store == str(tmp_path / "data/cuts.db")


def test_settings_that_the_method_ignores_are_named(caplog, monkeypatch):
    monkeypatch.delenv("ATTNCOMPRESS_DEVICE")
    Compressor(window=5, tail=3, llm_model="m")
    Compressor(method="obsmask", scoring_model="none", device="auto", max_context=9000)
    Compressor(scoring_model="a/b", deadline=0)
    assert caplog.messages == [
        "the method auto ignores window, llm_model",
        "the method obsmask ignores max_context",
        "the method auto ignores scoring_model; it uses a model only with rank_by=attention",
    ]
