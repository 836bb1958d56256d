"""`rank_by="attention"`."""

import time

import pytest

from attncompress import Compressor, ModelError
from attncompress.engine import LocalReader
from attncompress.settings import load_settings
from tests.engine.tiny import FASTEST, needs_attention, tiny_model
from tests.histories import Step, Use, build, run, small_steps, source
from tests.paper.test_schedule import WordReader

FORCED = {"edits": "always", "ratio": 0.2, "recall": "tool"}


def history(*texts, focus="nothing"):
    steps = [*(run(f"cat m{n}.py", text) for n, text in enumerate(texts)), *small_steps(2)]
    return [*build(steps), {"role": "user", "content": focus}]


def compress(messages, **settings):
    return Compressor(**FORCED | settings).compress(messages, dry_run=True)


def module(name):
    """Each function has a plain word of its own, which no text signal looks at."""
    steps = "    total = total + step\n" * 6
    return "".join(f"def {name}_{word}():\n{steps}    return {name}{word}\n\n" for word in "abcdefghijklmnopqrst")


class SlowReader(LocalReader):
    """Each reading takes an hour by the clock."""

    def __init__(self, monkeypatch):
        super().__init__(load_settings(scoring_model=tiny_model(**FASTEST), scoring_context=512))
        now = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: now() + 3600 * self.counters().readings)


@pytest.mark.parametrize("focus", ["earlyk", "latep"])
def test_the_block_that_gets_the_attention_stays(focus):
    messages, line = history(module("early"), module("late"), focus=focus), f"return {focus}"
    by_text, by_attention = compress(messages), compress(messages, rank_by="attention", reader=WordReader())
    assert line in str(by_attention.messages) and line not in str(by_text.messages)
    assert by_attention.stats.sent_tokens == pytest.approx(by_text.stats.sent_tokens, rel=0.15)
    assert by_attention.stats.model_tokens > 0 == by_attention.stats.unread_tokens


def test_the_model_reads_nothing_until_an_edit():
    result = Compressor(rank_by="attention", reader=(reader := WordReader())).compress(history(source(10)))
    assert not (reader.prompts or result.cuts)


def test_a_real_model_ranks_odd_outputs_in_windows():
    texts = [source(30), "café \ud83d <|im_end|>\r\n\r\n" * 200, " \n" * 1000, "x" * 9000]
    messages = build([Step([Use(text) for text in texts]), *small_steps(2)])
    settings = {"rank_by": "attention", "scoring_model": tiny_model(**FASTEST), "scoring_context": 1024}
    result = compress(messages, **settings)
    assert result.stats.windowed and result.stats.sent_tokens < result.stats.raw_tokens / 2
    assert result.messages == compress(messages, **settings).messages


def test_past_the_deadline_no_further_window_is_read_and_text_signals_score(monkeypatch):
    messages, reader = history(source(30)), SlowReader(monkeypatch)
    late = compress(messages, rank_by="attention", reader=reader, deadline=600)
    assert reader.counters().readings == 1
    assert late.messages == compress(messages).messages
    assert late.stats.unread_tokens == late.stats.scored_tokens > 0


def test_a_failure_rises_unless_there_is_a_deadline(tmp_path, caplog):
    needs_attention()
    messages, absent = history(source(30)), {"rank_by": "attention", "scoring_model": str(tmp_path / "absent")}
    with pytest.raises(ModelError, match="no such folder"):
        compress(messages, **absent)
    assert compress(messages, **absent, deadline=600).messages == compress(messages).messages
    assert "no such folder" in caplog.text
