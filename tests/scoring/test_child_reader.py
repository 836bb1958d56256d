import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from attncompress.engine import LocalReader
from attncompress.engine import child as child_reader
from attncompress.engine.child import ChildReader
from attncompress.errors import ModelError, SettingsError
from attncompress.methods.auto.scorers.attention import AttentionScorer
from attncompress.reading import Passage, Prompt
from attncompress.settings import load_settings
from tests.engine.tiny import needs_attention, tiny_model

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX programs and priorities")


def test_the_child_answers_as_a_local_reader_would_and_ends_with_its_pipe(monkeypatch):
    # At the lowest priority, a busy machine would keep this test waiting.
    monkeypatch.setattr(child_reader, "NICENESS", os.nice(0))
    settings = load_settings(scoring_model=tiny_model(), device="cpu")
    reader, local = ChildReader(settings), LocalReader(settings)
    prompt = Prompt((Passage("user", "def parse(rows): pass"),))
    assert reader.info() == local.info()
    assert reader.token_starts(["some words"])[0].tolist() == local.token_starts(["some words"])[0].tolist()
    with pytest.raises(SettingsError, match="has layers 0-2"):
        reader.read(Prompt(prompt.passages, layers=(7,)))
    # The child has fewer threads, and in bf16 the order of a sum shows.
    np.testing.assert_allclose(reader.read(prompt).attention, local.read(prompt).attention, rtol=0.05, atol=1e-4)
    reader._child.stdin.close()
    assert reader._child.wait(30) == 0


def test_a_child_that_dies_is_a_model_error_and_is_not_restarted_at_once(monkeypatch):
    monkeypatch.setattr(sys, "executable", "false")
    reader = ChildReader(load_settings())
    with pytest.raises(ModelError, match="doctor"):
        reader.info()
    with pytest.raises(ModelError, match="a moment ago"):
        reader.info()
    monkeypatch.setattr(reader, "_next_start", 0)
    with pytest.raises(ModelError, match="doctor"):
        reader.info()


def test_close_ends_a_child_that_is_not_answering_for_good(tmp_path, monkeypatch):
    (program := tmp_path / "silent").write_text("#!/bin/sh\nexec sleep 60\n")
    program.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(program))
    monkeypatch.setattr(child_reader, "RESTART_SECONDS", 0)
    needs_attention()
    signal = AttentionScorer(load_settings(deadline=1, scoring_model="a/b"), None)
    reader = signal._reader
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(reader.info)
        while not (child := reader._child):
            time.sleep(0.01)
        signal.close()
        assert child.poll() == -9
        assert isinstance(asking.exception(30), ModelError)
    with pytest.raises(ModelError, match="closed"):
        reader.info()


def test_torch_is_loaded_before_a_thread_reads_standard_input():
    needs_attention()
    script = (
        "import os, sys; from attncompress.engine import child as c;"
        "c.Thread = lambda **_: os._exit(7 if 'torch' in sys.modules else 1); c.serve()"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 7
