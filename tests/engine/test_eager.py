"""The engine gives the numbers that plain eager transformers gives."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from attncompress.engine import LocalReader
from attncompress.engine.encoding import Encoder
from attncompress.reading import Passage, Prompt, Query
from attncompress.settings import load_settings
from tests.engine.tiny import ARCHITECTURES, tiny_model

PASSAGES = (
    Passage("system", "You fix bugs."),
    Passage("user", "The parser drops the last field."),
    Passage("assistant", "cat parser.py"),
    Passage("user", "".join(f"def field_{number}(row): return row[{number}]\n" for number in range(45))),
    Passage("assistant", "I will run the tests to see which of them fail. " * 12),
    Passage("user", "FAILED test_last_field"),
)
QUERIES = (Query(), Query(4), Query(5, (7, 11)))


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr("attncompress.engine.loading.choose_dtype", lambda device: torch.float32)


def reader_for(folder, **settings):
    return LocalReader(load_settings(scoring_model=folder, device="cpu", **settings))


def eager(folder, passages, queries):
    """Attention as [queries, layers, heads, tokens], and log-probabilities."""
    encoded = Encoder(AutoTokenizer.from_pretrained(folder)).encode(passages)
    ids = torch.from_numpy(encoded.ids).long()
    with torch.inference_mode():
        model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
        output = model(ids[None], output_attentions=True)
    weights = torch.cat(output.attentions)
    rows = torch.stack([weights[:, :, list(encoded.positions(query))].mean(2) for query in queries])
    log_probs = output.logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[:, 0]
    return rows.numpy(), np.concatenate([[0], log_probs.numpy()])


@pytest.mark.parametrize("reuse", [True, False])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_attention_and_log_probs_equal_eager(architecture, reuse):
    folder = tiny_model(architecture)
    reader = reader_for(folder, reuse=reuse)
    fork = (*PASSAGES[:3], Passage("user", "No such file."))
    for passages, queries in [(PASSAGES[:4], QUERIES[:1]), (fork, QUERIES[:1]), (PASSAGES, QUERIES)]:
        reading = reader.read(Prompt(passages, queries, layers=(0, 1, 2), per_head=True, log_probs=True))
        attention, log_probs = eager(folder, passages, queries)
        np.testing.assert_allclose(reading.attention, attention, atol=1e-5)
        np.testing.assert_allclose(reading.log_probs, log_probs, atol=1e-4)
    assert reading.bounds[3, 1] > 512, "the prompt should take several chunks"
    assert reading.model_tokens == len(reading.starts) - (reading.bounds[3, 1] if reuse else 0)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_early_exit_equals_eager_and_depths_never_mix(architecture):
    folder = tiny_model(architecture)
    reader = reader_for(folder)
    attention, _ = eager(folder, PASSAGES, QUERIES)
    for layer in (0, 2, 1, 0, 2):
        reading = reader.read(Prompt(PASSAGES, QUERIES, layers=(layer,)))
        np.testing.assert_allclose(reading.attention[:, 0, 0], attention[:, layer].mean(1), atol=1e-5)
    assert reading.log_probs is None
    assert reader.counters().hits == 2


def test_capped_logits_equal_eager():
    folder = tiny_model("gemma3", final_logit_softcapping=2.0)
    reading = reader_for(folder).read(Prompt(PASSAGES[:3], log_probs=True))
    np.testing.assert_allclose(reading.log_probs, eager(folder, PASSAGES[:3], QUERIES[:1])[1], atol=1e-4)
