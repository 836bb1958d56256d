"""Histories longer than the scoring model's window."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attncompress import Compressor, formats
from attncompress.engine import LocalReader
from attncompress.methods.paper.observer import Observer
from attncompress.settings import load_settings
from tests.engine.tiny import FASTEST, tiny_model
from tests.histories import Step, Use, build, log, requests, run, source
from tests.paper.checks import replay_checked


class Recording(LocalReader):
    def __init__(self, **settings):
        super().__init__(load_settings(**{"scoring_model": tiny_model(**FASTEST), "scoring_context": 1024} | settings))
        self.prompts, self.lengths = [], []

    def read(self, prompt):
        reading = super().read(prompt)
        self.prompts.append(prompt)
        self.lengths.append(len(reading.starts))
        return reading


def steps(count, lines=15):
    return [run(f"make job{turn}", log(lines, f"job{turn}")) for turn in range(count)]


TEXTS = st.builds(str.__mul__, st.text("ab \n\r\t😀é\ud83d<|>_", max_size=12), st.sampled_from([1, 30, 150]))


@given(st.lists(st.lists(TEXTS, min_size=1, max_size=4), min_size=1, max_size=4), TEXTS, st.sampled_from([256, 700]))
def test_every_window_fits_and_every_token_is_scored_once(turns, task, context):
    history = formats.parse(build([Step(list(map(Use, texts)), task) for texts in turns], task=task), None).history
    reader = Recording(scoring_context=context)
    observed = Observer(reader, "last", True).observe(history, {output.slot for output in history.outputs}, {}, "")
    assert max(reader.lengths) <= context
    for output in history.outputs:
        signals, (starts,) = observed.signals(output.slot), reader.token_starts([output.text])
        assert np.all(np.diff(signals.starts) >= 0)
        assert len(signals.starts) == pytest.approx(len(starts), abs=2 * len(reader.lengths))
        assert np.all(np.isfinite(signals.attention) & (signals.attention > 0))


def test_only_stretches_with_candidates_are_read_and_each_only_once():
    reader = Recording()
    compressor = Compressor(method="paper", window=5, reader=reader)
    for turns, messages in enumerate(requests(steps(19)), 1):
        reader.prompts.clear()
        stats = compressor.compress(messages).stats
        if turns > 5:
            assert stats.windowed
            # The turn that left the tail, and for each stretch a query of 64 tokens and the generation prompt.
            (new,) = reader.token_starts([log(15, f"job{turns - 3}")])
            assert len(new) < stats.model_tokens < len(new) + 30 + 80 * len(reader.prompts)
    assert not any("job0 " in passage.text for prompt in reader.prompts for passage in prompt.passages)


def test_windows_do_not_depend_on_what_was_cut():
    def prompts(**settings):
        reader = Recording()
        list(replay_checked(Compressor(method="paper", window=3, reader=reader, **settings), requests(steps(9, 40))))
        return reader.prompts

    assert prompts(ratio=0.1) == prompts(ratio=0.3, threshold=2)


def test_a_refresh_larger_than_the_cache_keeps_the_newest_stretches(full_precision):
    reader = Recording(kv_budget_mb=1)
    compressor = Compressor(method="paper", window=1, reader=reader)
    first = compressor.compress(build(steps(60))).stats.model_tokens
    room = reader.info().kv_budget_bytes / reader.info().kv_bytes_per_token
    assert first > 1.3 * room
    compressor.compress(build(steps(61)))
    before = reader.counters().reused_tokens
    compressor.compress(build(steps(62)))
    assert reader.counters().reused_tokens - before > 0.6 * room


def test_early_turns_are_not_dropped_for_their_age():
    history = build([run(f"cat m{turn}.py", source(6, f"m{turn}")) for turn in range(12)])
    cuts = Compressor(method="paper", reader=Recording()).compress(history).cuts
    assert sum(bool(cut.spans) for cut in cuts[:5]) >= 3


def test_a_very_long_line_is_cut_inside():
    line = log(600, "é😀", newline=", ")
    assert len(line) > 30_000
    compressor = Compressor(method="paper", tail=0, reader=Recording())
    (result,) = replay_checked(compressor, [build([run("cat data", line)])])
    assert 0.1 < sum(end - start for start, end in result.cuts[0].spans) / len(line) < 0.21
    assert "[... lines 1:" in result.cuts[0].text


def test_an_owner_cannot_tell_from_the_kv_cache_that_another_has_the_same_history():
    compressor, history = Compressor(method="paper", reader=Recording()), build(steps(4))
    mine, yours = (compressor.compress(history, owner=owner).stats.model_tokens for owner in ("me", "you"))
    assert mine == yours > 0
