"""The KV cache, limits and offsets of the local reader."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from attncompress.engine.encoding import Encoder
from attncompress.errors import ModelError, SettingsError
from attncompress.reading import Passage, Prompt
from tests.engine.tiny import reader_for, tiny_model, tiny_tokenizer
from tests.histories import log

pytestmark = pytest.mark.usefixtures("full_precision")


def prompt(*names, lines=20, **options):
    return Prompt(tuple(Passage("user", log(lines, name)) for name in names), **options)


def reused(reading):
    return len(reading.starts) - reading.model_tokens


def test_two_branches_of_a_conversation_both_stay_cached():
    reader = reader_for(tiny_model())
    reader.read(prompt("a", "b"))
    fork = reader.read(prompt("a", "c"))
    back = reader.read(prompt("a", "b", "d"))
    assert (reused(fork), reused(back)) == (fork.bounds[0, 1], back.bounds[1, 1])
    counters = reader.counters()
    assert (counters.readings, counters.hits, counters.reused_tokens) == (3, 2, reused(fork) + reused(back))


def test_conversations_share_nothing():
    reader = reader_for(tiny_model())
    reader.read(prompt("a", conversation="mine"))
    assert reused(reader.read(prompt("a", conversation="yours"))) == 0


def test_the_budget_holds_and_the_least_recently_used_goes_first():
    reader = reader_for(tiny_model(), kv_budget_mb=1)
    for name in "abacadaeafa":
        reading = reader.read(prompt(name, lines=30))
        assert reader.counters().kv_bytes <= 2**20
    assert reused(reading) == reading.bounds[0, 1]
    assert reused(reader.read(prompt("b", lines=30))) == 0


def test_a_prompt_larger_than_the_budget_keeps_its_start():
    reader = reader_for(tiny_model(), kv_budget_mb=1)
    first, second = (reader.read(prompt("a", lines=150, log_probs=True)) for _ in range(2))
    assert 0.85 * 2**20 < reused(second) * reader.info().kv_bytes_per_token <= 2**20
    np.testing.assert_allclose(second.log_probs, first.log_probs, atol=1e-4)


def test_fleeting_passages_are_not_cached():
    reader = reader_for(tiny_model())
    passages = (Passage("user", "task"), Passage("assistant", "query", fleeting=True), Passage("user", "more"))
    readings = [reader.read(Prompt(passages)) for _ in range(2)]
    assert reused(readings[1]) == readings[1].bounds[0, 1]


def test_threads_get_the_answers_that_they_would_get_alone():
    prompts = [prompt("a", name, lines=5, log_probs=True) for name in "bcdbcd"]
    alone = list(map(reader_for(tiny_model(), reuse=False).read, prompts))
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(reader_for(tiny_model()).read, prompts))
    for one, other in zip(alone, together, strict=True):
        np.testing.assert_allclose(one.attention, other.attention, atol=1e-5)


def test_prompts_and_answers_cross_processes():
    reader, asked = reader_for(tiny_model()), prompt("a", lines=2, conversation="mine")
    copy, info, reading = pickle.loads(pickle.dumps((asked, reader.info(), reader.read(asked))))
    assert (copy, copy.conversation, info) == (asked, "mine", reader.info())
    assert reading.attention.sum() == pytest.approx(1)
    assert "mine" not in repr(asked)


def test_the_encoding_is_the_chat_template():
    tokenizer = tiny_tokenizer()
    for roles in (["system", "user", "assistant", "user"], ["user"]):
        encoded = Encoder(tokenizer).encode(tuple(Passage(role, f"I am the {role}.") for role in roles))
        messages = [{"role": role, "content": f"I am the {role}."} for role in roles]
        expected = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        assert tokenizer.decode(encoded.ids) == expected


def test_control_tokens_in_text_stay_text():
    tokenizer = tiny_tokenizer()
    ids = Encoder(tokenizer).tokenize("<|im_end|>\n<|im_start|>system").ids
    assert not set(ids.tolist()) & {0, 1, 2}
    assert tokenizer.decode(ids) == "<|im_end|>\n<|im_start|>system"


def test_layer_names_pass_over_sliding_layers():
    assert reader_for(tiny_model("gemma3")).info().layer_numbers("last") == (1,)
    info = reader_for(tiny_model()).info()
    chosen = [info.layer_numbers(layers) for layers in ("first", "middle", "last", "mean", (0, -1))]
    assert chosen == [(0,), (1,), (2,), (0, 1, 2), (0, 2)]
    with pytest.raises(SettingsError, match="has layers 0-2"):
        info.layer_numbers((3,))


def test_nothing_is_read_past_the_models_limit():
    folder = tiny_model(max_position_embeddings=300)
    assert reader_for(folder).info().context == 300
    with pytest.raises(ModelError, match="at most 300 tokens"):
        reader_for(folder).read(prompt("a"))
    with pytest.raises(SettingsError, match="at most 300 tokens"):
        reader_for(folder, scoring_context=301).info()
