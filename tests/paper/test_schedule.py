"""The rolling window, through `Compressor`."""

import re

import numpy as np
import pytest

from attncompress import Compressor
from attncompress.errors import SettingsError
from attncompress.reading import ModelInfo, Reading
from tests.histories import build, run


class WordReader:
    """One token to a word. It attends to lines with the last word of the prompt, and a line with "def" surprises it."""

    def __init__(self):
        self.prompts = []

    def info(self):
        return ModelInfo("words", "cpu", "float32", 1, (0,), 10**6, 0, 0, 1, 0)

    def token_starts(self, texts):
        return [np.array([word.start() for word in re.finditer(r"\S+", text)], np.int32) for text in texts]

    def read(self, prompt):
        self.prompts.append(prompt)
        texts = [passage.text for passage in prompt.passages]
        starts, focus = self.token_starts(texts), texts[-1].split()[-1]
        lines = [line.split() for text in texts for line in text.splitlines() for _ in line.split()]
        ends = np.cumsum([len(found) for found in starts])
        attention = np.array([[1.0 if focus in line else 0.1 for line in lines]], np.float32)
        log_probs = np.array([-3.0 if "def" in line else -1.0 for line in lines], np.float32)
        return Reading(np.stack([[0, *ends[:-1]], ends], 1), np.concatenate(starts), attention, log_probs, len(lines))


def module(turn):
    """Ten functions of equal size, so a ratio of 0.2 keeps about two."""
    body = "    the_first = long_statement\n    the_second = long_statement\n    return topic{} now\n"
    return "".join(f"def f{turn}_{n} ():\n" + body.format(f"{turn}_{n}") for n in range(10))


def request(count, focus="nothing"):
    """The history after `count` turns. A person's message at its end sets the focus."""
    history = [run(f"cat m{turn}.py", module(turn)) for turn in range(count)]
    return [*build(history), {"role": "user", "content": focus}]


def outputs(result):
    return [message["content"] for message in result.messages if message["role"] == "tool"]


def turns_cut(result):
    return [cut.slot[0] for cut in result.cuts]


@pytest.fixture
def reader():
    return WordReader()


@pytest.fixture
def compressor(reader):
    return Compressor(method="paper", window=3, reader=reader)


def test_the_tail_goes_whole_and_needs_no_model(compressor, reader):
    assert compressor.compress(request(2)).cuts == []
    assert reader.prompts == []
    assert turns_cut(compressor.compress(request(3))) == [0]


def test_the_budget_is_the_ratio_of_the_candidates_tokens(compressor):
    result = compressor.compress(request(4, "topic1_7"))
    kept = sum(len(module(cut.slot[0])[start:end].split()) for cut in result.cuts for start, end in cut.spans)
    budget = 0.2 * 2 * len(module(0).split())
    assert budget - 12 < kept <= budget  # a block has 12 words
    assert result.stats.scored_tokens == 2 * -(-len(module(0)) // 4)
    assert len(result.cuts[1].scores) == 40
    assert max(result.cuts[1].scores) == result.cuts[1].scores[7 * 4 + 3] > min(result.cuts[1].scores)


def test_recent_turns_follow_the_focus_on_every_turn(compressor):
    assert "topic0_7" in outputs(compressor.compress(request(3, "topic0_7")))[0]
    later = outputs(compressor.compress(request(4, "topic0_8")))[0]
    assert "topic0_8" in later
    assert "topic0_7" not in later


def test_the_archive_stays_byte_identical_between_refreshes(compressor):
    sent = {count: outputs(compressor.compress(request(count, f"topic0_{count % 10}"))) for count in range(1, 12)}
    # With a tail of 2 and a window of 3, requests 5, 8 and 11 refresh.
    assert sent[5][:3] == sent[6][:3] == sent[7][:3] != sent[8][:3]
    assert sent[8][:6] == sent[9][:6] == sent[10][:6] != sent[11][:6]


def test_a_dropped_block_returns_at_a_refresh(compressor):
    for count in range(1, 6):
        compressor.compress(request(count))
    for count in (6, 7):
        assert "topic2_9" not in outputs(compressor.compress(request(count, "topic2_9")))[2]
    assert "topic2_9" in outputs(compressor.compress(request(8, "topic2_9")))[2]


def test_the_model_reads_the_compressed_archive_but_raw_text_at_a_refresh(compressor, reader):
    def read():
        return [passage.text for passage in reader.prompts[-1].passages][3::2]

    archive = outputs(compressor.compress(request(5)))[:3]
    compressor.compress(request(6))
    assert read() == [*archive, module(3), module(4), module(5)]
    compressor.compress(request(8))
    assert read() == [module(turn) for turn in range(8)]


def test_a_conversation_first_seen_half_way_starts_with_a_refresh(compressor):
    first = compressor.compress(request(9))
    assert all("Partial output" in text for text in outputs(first)[2:7])
    assert outputs(compressor.compress(request(10, "topic6_9")))[:7] == outputs(first)[:7]


def test_skipped_turns_count_towards_the_window(compressor):
    compressor.compress(request(5))
    assert "topic2_9" not in outputs(compressor.compress(request(7, "topic2_9")))[2]
    assert "topic2_9" in outputs(compressor.compress(request(12, "topic2_9")))[2]


def test_another_methods_cuts_are_decided_anew(compressor):
    assert turns_cut(Compressor(method="obsmask", tail=0).compress(request(3))) == [0, 1, 2]
    result = compressor.compress(request(4, "topic0_7"))
    assert turns_cut(result) == [0, 1]
    assert "topic0_7" in outputs(result)[0]


def test_a_longer_tail_takes_turns_back_from_the_archive(compressor, reader):
    compressor.compress(request(5))
    assert turns_cut(Compressor(method="paper", window=3, tail=5, reader=reader).compress(request(6))) == [0]


def test_once_never_revisits(reader):
    compressor = Compressor(method="paper", schedule="once", window=3, reader=reader)
    sent = [outputs(compressor.compress(request(count, f"topic0_{count}"))) for count in range(3, 10)]
    assert "topic0_3" in sent[0][0]
    assert all(sent[-1][: index + 1] == earlier[: index + 1] for index, earlier in enumerate(sent))


def test_no_edits_keeps_what_was_sent(compressor):
    before = compressor.compress(request(5))
    assert compressor.compress(request(9, "topic2_9"), edits="never").cuts == before.cuts


def test_paper_needs_a_model():
    with pytest.raises(SettingsError, match="paper needs a scoring model"):
        Compressor(method="paper", scoring_model="none")
