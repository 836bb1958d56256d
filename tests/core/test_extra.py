"""With and without the extra `attention`."""

import subprocess
import sys

import pytest

from attncompress import Compressor, SettingsError
from tests.histories import build, run, small_steps, source

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from attncompress.cli import main; main()"


@pytest.mark.parametrize("settings", [{"method": "paper"}, {"rank_by": "attention"}])
def test_a_missing_extra_is_named_when_the_compressor_is_made(settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SettingsError, match=r"\[attention\].*whl/cpu"):
        Compressor(**settings)


@pytest.mark.parametrize(
    "command",
    [
        "demo --method paper",
        "compress absent.json --method paper",
        "bench absent -m paper",
        "study ratio absent",
        "serve --port 0 --rank-by attention",
        "wrap --method paper --upstream http://127.0.0.1:1 echo started",
    ],
)
def test_every_command_says_so_in_one_line(command):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *command.split()], capture_output=True, text=True, timeout=60
    )
    [line] = done.stderr.splitlines()
    assert "[attention]" in line
    assert (done.returncode, done.stdout) == (1, "")


@pytest.mark.parametrize("settings", [{"method": "paper"}, {"rank_by": "attention"}])
def test_a_model_that_is_both_needed_and_forbidden_is_refused(settings):
    with pytest.raises(SettingsError, match="needs a scoring model"):
        Compressor(scoring_model="none", **settings)


@pytest.mark.parametrize("settings", [{}, {"device": "cuda"}, {"scoring_model": "a/b", "deadline": 0}])
def test_auto_edits_without_the_extra_unless_it_ranks_by_attention(settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    result = Compressor(edits="always", **settings).compress(build([run("cat a.py", source(40)), *small_steps(3)]))
    assert result.cuts and not result.stats.model_tokens
