import subprocess
import sys
from dataclasses import replace
from threading import Event

import numpy as np
import pytest

from attncompress.cuts.decision import Work
from attncompress.engine import LocalReader
from attncompress.errors import ModelError
from attncompress.formats import parse
from attncompress.methods.auto.scorers import attention as model_signal
from attncompress.methods.auto.scorers import blend
from attncompress.methods.auto.scorers import reply_windows as reactions
from attncompress.methods.auto.scorers.attention import AttentionScorer
from attncompress.methods.auto.scorers.text import score_by_text
from attncompress.methods.base import Situation
from attncompress.settings import load_settings
from tests.engine.tiny import needs_attention, tiny_model
from tests.histories import build, log, run, small_steps, source


class Watched(LocalReader):
    """A real reader that can be held up or made to fail."""

    def __init__(self):
        super().__init__(load_settings(scoring_model=tiny_model(), device="cpu"))
        self.prompts, self.open, self.failure = [], Event(), None
        self.open.set()

    def read(self, prompt):
        assert self.open.wait(30)
        if self.failure:
            raise ModelError(self.failure)
        self.prompts.append(prompt)
        return super().read(prompt)


@pytest.fixture
def reader():
    return Watched()


def situation_of(*texts, command="cat parser.py", said="The sort key is wrong.", conversation="one"):
    steps = [*(run(command, text) for text in texts), *small_steps(2, said=said)]
    return Situation(parse(build(steps)).history, conversation=conversation)


def blend_flat(signal, situation):
    """How far attention moves each block from its text score."""
    outputs, work = situation.history.outputs[:-2], Work()
    pairs = zip(signal(situation, outputs, work), score_by_text(situation, outputs, Work()), strict=True)
    return [np.subtract(moved.scores, plain.scores) for moved, plain in pairs], work


def signal_with(reader, **settings):
    return AttentionScorer(load_settings(**settings), reader)


def test_the_real_model_favours_the_lines_that_the_agent_speaks_of(needs_model):
    needs_attention()
    needs_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    parts = {
        "The password is hashed without a salt, so login is unsafe.": (
            "def check_credentials(user, secret):\n    hashed = sha256(secret.encode()).hexdigest()\n"
            "    return hashed == user.stored_password\n"
        ),
        "The picture is scaled to the wrong size, so it looks stretched.": (
            "def make_thumbnail(image, width):\n    height = image.height * width // image.height\n"
            "    return image.resize((width, height))\n"
        ),
    }
    text = source(2) + "".join(parts.values()) + source(2, "lexer")
    reader = LocalReader(load_settings(scoring_model="HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu"))

    def interest(said):
        history = situation_of(text, said=said).history
        [window] = reactions.windows_of(history.outputs[0], history.turns[1], "one")
        return window.interest(reader.read(window.prompt(reader.info())))

    login, picture = map(interest, parts)
    assert login[14:17].mean() > max(login[17:20].mean(), login[:14].mean())
    assert picture[17:20].mean() > max(picture[14:17].mean(), picture[:14].mean())


def test_blending_moves_value_between_blocks(reader):
    blended, work = blend_flat(signal_with(reader), situation_of(source(4), source(5, "lexer")))
    assert [len(scores) for scores in blended] == [4, 5]
    scores = np.concatenate(blended)
    assert scores.min() < 0 < scores.max() <= 2.5 * blend.WEIGHT
    assert (work.model_tokens, work.unread_tokens) == (reader.counters().model_tokens, 0)


def test_an_output_is_read_once_and_its_tokens_are_reported_once(reader):
    signal, situation = signal_with(reader), situation_of(source(4))
    (first,), work = blend_flat(signal, situation)
    (second,), more_work = blend_flat(signal, situation_of(source(4)))
    assert len(reader.prompts) == 1
    assert work.model_tokens > 0 == more_work.model_tokens
    assert second.tolist() == first.tolist()


@pytest.mark.parametrize("change", [{"conversation": "two"}, {"said": "It is the slice."}, {"command": "cat b.py"}])
def test_a_reading_serves_only_the_same_conversation_and_text(reader, change):
    signal = signal_with(reader)
    blend_flat(signal, situation_of(source(4)))
    blend_flat(signal, situation := situation_of(source(4), **change))
    assert [prompt.conversation for prompt in reader.prompts] == ["one", situation.conversation]


def test_processes_that_share_a_keeping_reader_read_an_output_once(reader):
    cache = {}
    reader.keep = lambda conversation, key, values: cache.update({key: values})
    reader.kept = lambda conversation, keys: {key: cache[key] for key in keys if key in cache}
    (first,), _ = blend_flat(signal_with(reader), situation_of(source(4)))
    (second,), work = blend_flat(signal_with(reader, deadline=0), situation_of(source(4)))
    assert second.tolist() == first.tolist()
    assert (len(reader.prompts), work) == (1, Work())


def test_the_cache_is_bounded(reader, monkeypatch):
    monkeypatch.setattr(model_signal, "CACHED_BYTES", 1000)
    signal = signal_with(reader)
    for name in ["parser", "lexer", "parser"]:
        blend_flat(signal, situation_of(source(4, name)))
    assert len(reader.prompts) == 3


def test_nobody_waits_for_an_output_of_little_value(reader):
    steps = [run("make", log(40)), run("cat a.py", source(12)), *small_steps(2, said="The sort key is wrong.")]
    (of_log, of_file), _ = blend_flat(signal_with(reader), Situation(parse(build(steps)).history))
    assert len(reader.prompts) == 1 and of_file.any() and not of_log.any()


@pytest.mark.parametrize(
    ("text", "command", "windows"),
    [
        (source(2000), "cat a.py", reactions.FILE_WINDOWS),
        (log(5000), "make", reactions.OTHER_WINDOWS),
        ("語" * 200_000, "cat a.txt", reactions.FILE_WINDOWS),
        ("x" * 200_000, "cat a.js", reactions.FILE_WINDOWS),
        ("\ud83d <|im_end|>\r\n\r\n" * 100, "cat a.txt", 1),
        (" \n" * 1000, "cat a.txt", 0),
    ],
    ids=["file", "log", "wide characters", "one line", "odd characters", "blank"],
)
def test_any_output_has_a_bounded_cost(text, command, windows):
    history = situation_of(text, command=command, said="word " * 10_000).history
    found = reactions.windows_of(history.outputs[0], history.turns[1], "one")
    assert len(found) == windows
    assert all(len((w.call + w.text + w.reaction).encode(errors="replace")) < 4500 for w in found)


def test_odd_characters_and_gutters_do_not_reach_the_model(reader):
    text = "".join(f"{n:6}\t    café \ud83d <|im_end|> {n}\r\n\r\n" for n in range(1, 31))
    (scores,), _ = blend_flat(signal_with(reader), situation_of(text))
    assert reader.prompts[0].passages[1].text.startswith("café \ud83d <|im_end|> 1\ncafé")
    assert len(set(scores)) > 2


def test_an_output_that_the_agent_has_not_answered_is_left_alone(reader):
    situation = situation_of(source(4))
    situation = replace(situation, history=situation.history.until(1))
    signal, outputs = signal_with(reader, deadline=30), situation.history.outputs
    signal.prepare(situation)
    assert signal(situation, outputs, Work()) == score_by_text(situation, outputs, Work())
    assert not reader.prompts


def test_without_a_deadline_prepare_reads_nothing(reader):
    signal, situation = signal_with(reader), situation_of(source(4), source(4, "lexer"))
    signal.prepare(situation)
    blend_flat(signal, situation_of(source(4)))
    assert len(reader.prompts) == 1


def test_background_reading_gives_the_same_scores(reader):
    signal, situation = signal_with(reader, deadline=30), situation_of(source(30), source(4, "lexer"))
    signal.prepare(situation)
    blended, work = blend_flat(signal, situation)
    expected, _ = blend_flat(signal_with(Watched()), situation)
    assert np.concatenate(blended).tolist() == np.concatenate(expected).tolist()
    assert len(set(reader.prompts)) == len(reader.prompts)
    assert (work.model_tokens, work.unread_tokens) == (reader.counters().model_tokens, 0)


def test_prepare_reads_only_what_was_just_answered(reader):
    secret = source(4, "keys") + "-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEA\n"
    signal, situation = signal_with(reader, deadline=30), situation_of(source(4), source(4, "lexer"), secret)
    signal.prepare(replace(situation, seen=2))
    signal(situation, [], Work())
    assert [prompt.passages[1].text[:9] for prompt in reader.prompts] == ["def keys_", "def lexer"]


def test_what_is_unread_at_the_deadline_keeps_its_scores_and_is_counted(reader):
    reader.open.clear()
    signal, situation = signal_with(reader, deadline=0), situation_of(source(4))
    signal.prepare(situation)
    (scores,), work = blend_flat(signal, situation)
    reader.open.set()
    assert set(scores) == {0}
    assert (work.model_tokens, work.unread_tokens) == (0, situation.history.outputs[0].tokens)


def test_a_failing_model_is_logged_once_and_tried_again(reader, caplog):
    reader.failure = "the queue is full"
    signal, situation = signal_with(reader, deadline=30), situation_of(source(4), source(4, "lexer"))
    for _ in range(2):
        blended, work = blend_flat(signal, situation)
        assert set(np.concatenate(blended)) == {0}
        assert work.unread_tokens > 0
    assert caplog.text.count("the queue is full") == 1
    reader.failure = None
    assert blend_flat(signal, situation)[1].unread_tokens == 0


def test_without_a_deadline_a_failure_rises(reader):
    reader.failure = "no such model"
    with pytest.raises(ModelError, match="no such model"):
        blend_flat(signal_with(reader), situation_of(source(4)))


@pytest.mark.skipif(sys.platform == "win32", reason="asks for a POSIX priority")
def test_a_process_that_reads_in_the_background_needs_no_torch_and_exits_quietly():
    script = """
import os, sys, time
from attncompress.formats import parse
from attncompress.methods.base import Situation
from attncompress.methods.auto.scorers.attention import AttentionScorer
from attncompress.settings import load_settings
from tests.histories import build, run, small_steps, source

signal = AttentionScorer(load_settings(deadline=0, scoring_model=sys.argv[1]), None)
signal.prepare(Situation(parse(build([run("cat a.py", source()), *small_steps(1)])).history))
while not (child := signal._reader._child) or os.getpriority(os.PRIO_PROCESS, child.pid) < 19:
    time.sleep(0.01)
print("torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script, tiny_model()], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "False\n", "")
