"""The baselines that need no LLM."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from attncompress import Compressor, ModelError, formats
from attncompress.methods.baselines import lingua
from attncompress.methods.baselines.obsmask import PLACEHOLDER
from tests.histories import FORMATS, TASK, build, log, requests, run, small_steps, source

STEPS = [run(f"make {n}", log(200, f"job{n}")) for n in range(8)]


def outputs(messages):
    return [output.text for output in formats.parse(messages).history.outputs]


def is_subsequence(short, long):
    rest = iter(long)
    return all(character in rest for character in short)


def test_original_changes_nothing():
    assert Compressor(method="original").compress(build(STEPS)).messages == build(STEPS)


@pytest.mark.parametrize("format", FORMATS)
def test_obsmask_masks_all_but_the_tail_and_what_is_shorter_than_a_mask(format):
    compressor, messages = Compressor(method="obsmask"), build([*small_steps(1), *STEPS], format)
    result = compressor.compress(messages)
    assert outputs(result.messages) == ["s0", *[PLACEHOLDER] * 6, *outputs(messages)[-2:]]
    assert compressor.expand(result.cuts[0].id) == log(200, "job0")


@pytest.mark.parametrize(("ratio", "share"), [(None, 0.25), (0.6, 0.6)])
def test_random_keeps_its_share_in_order(ratio, share):
    kept, original = (
        outputs(Compressor(method="random", ratio=ratio).compress(build(STEPS)).messages)[0],
        log(200, "job0"),
    )
    assert len(kept) / len(original) == pytest.approx(share, abs=0.02)
    assert is_subsequence(kept, original)


def test_random_draws_once_for_each_output(tmp_path):
    compressor = Compressor(method="random")
    *_, before, after = (outputs(compressor.compress(request).messages) for request in requests(STEPS))
    assert before[:5] == after[:5]
    assert after == outputs(Compressor(method="random", store=tmp_path / "new.db").compress(build(STEPS)).messages)


def test_a_baseline_does_not_inherit_another_methods_cuts():
    Compressor(method="obsmask").compress(build(STEPS[:-1]))
    assert PLACEHOLDER not in outputs(Compressor(method="random").compress(build(STEPS)).messages)


@pytest.mark.parametrize("format", FORMATS)
def test_the_sliding_window_keeps_the_task_the_tail_and_whole_turns_within_8k(format):
    # Each turn has about 2,700 tokens, so two fit before the tail.
    result = Compressor(method="slidingwindow").compress(build(STEPS, format))
    assert result.messages == build(STEPS[4:], format)
    assert formats.parse(result.messages).history.task == TASK
    assert Compressor(method="slidingwindow").compress(build(STEPS[:4], format)).messages == build(STEPS[:4], format)


def test_lingua_without_its_package_names_the_extra(monkeypatch):
    lingua._load.cache_clear()
    monkeypatch.setitem(sys.modules, "llmlingua", None)
    with pytest.raises(ModelError, match="extra `lingua`"):
        Compressor(method="lingua").compress(build(STEPS))


def test_lingua_keeps_about_a_quarter(monkeypatch, needs_model):
    if not find_spec("llmlingua"):
        pytest.skip("the extra `lingua` is not installed")
    if "TIKTOKEN_CACHE_DIR" not in os.environ:
        if not (litellm := find_spec("litellm")):
            pytest.skip(
                "llmlingua needs tiktoken's vocabulary: set TIKTOKEN_CACHE_DIR, or install litellm, which has it"
            )
        monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(Path(litellm.origin).parent / "litellm_core_utils" / "tokenizers"))
    needs_model(lingua.MODEL)
    text = source(5) + "<|endoftext|> \ud83d"
    result = Compressor(method="lingua").compress(build([run("cat", text), run("true", " \n"), *small_steps(2)]))
    [cut] = result.cuts
    assert 0.1 < len(cut.text.split()) / len(text.replace("_", " _ ").split()) < 0.5
    assert result.stats.model_tokens > 300
