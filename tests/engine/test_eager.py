"""The engine gives the numbers that plain eager transformers gives."""

import copy
import os

import numpy as np
import pytest

pytest.importorskip("transformers", reason="the extra `attention` is not installed")

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from attncompress.engine.encoding import Encoder
from attncompress.engine.hardware import Limits
from attncompress.reading import Passage, Prompt
from tests.engine.tiny import ARCHITECTURES, TEMPLATE, reader_for, tiny_model, tiny_tokenizer

PASSAGES = (
    Passage("system", "You fix bugs."),
    Passage("user", "The parser drops the last field."),
    Passage("assistant", "cat parser.py"),
    Passage("user", "".join(f"def field_{number}(row): return row[{number}]\n" for number in range(45))),
    Passage("assistant", "I will run the tests to see which of them fail. " * 12),
    Passage("user", "FAILED test_last_field"),
)

pytestmark = pytest.mark.usefixtures("full_precision")


def eager(folder, passages):
    """The last token's attention as [layers, tokens], and log-probabilities."""
    ids = torch.from_numpy(Encoder(AutoTokenizer.from_pretrained(folder)).encode(passages).ids).long()
    with torch.inference_mode():
        model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager", dtype=torch.float32)
        output = model(ids[None], output_attentions=True)
    log_probs = output.logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[:, 0]
    return torch.cat(output.attentions)[:, :, -1].mean(1).numpy(), np.concatenate([[0], log_probs.numpy()])


@pytest.fixture(params=["whole", "in parts"])
def sizes(request, monkeypatch):
    """Chunks, strips and slices of logits that do not divide one another, or the vocabulary."""
    if request.param == "in parts":
        monkeypatch.setattr("attncompress.engine.core.default_limits", lambda *_: Limits(4096, 200, 2**30))
        monkeypatch.setattr("attncompress.engine.attention.STRIP_ROWS", 37)
        monkeypatch.setattr("attncompress.engine.network.LOGITS_AT_ONCE", {"cpu": 30_001})


@pytest.mark.usefixtures("sizes")
@pytest.mark.parametrize("reuse", [True, False])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_attention_and_log_probs_equal_eager(architecture, reuse):
    folder = tiny_model(architecture)
    reader = reader_for(folder, reuse=reuse)
    fork = (*PASSAGES[:3], Passage("user", "No such file."))
    for passages in (PASSAGES[:4], fork, PASSAGES):
        reading = reader.read(Prompt(passages, layers=(0, 1, 2), log_probs=True))
        attention, log_probs = eager(folder, passages)
        np.testing.assert_allclose(reading.attention, attention, atol=1e-5)
        np.testing.assert_allclose(reading.log_probs, log_probs, atol=1e-4)
    assert reading.bounds[3, 1] > 512, "the prompt should take several chunks"
    assert reading.model_tokens == len(reading.starts) - (reading.bounds[3, 1] if reuse else 0)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_early_exit_equals_eager_and_depths_never_mix(architecture):
    folder = tiny_model(architecture)
    reader = reader_for(folder)
    attention, _ = eager(folder, PASSAGES)
    for layer in (0, 2, 1, 0, 2):
        reading = reader.read(Prompt(PASSAGES, layers=(layer,)))
        np.testing.assert_allclose(reading.attention[0], attention[layer], atol=1e-5)
    assert reading.log_probs is None
    assert reader.counters().hits == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_mask_that_cuda_gets_equals_eager(architecture, monkeypatch):
    monkeypatch.setattr("attncompress.engine.attention.FLASH_DEVICES", {"cpu"})
    folder = tiny_model(architecture)
    reader = reader_for(folder)
    for passages in (PASSAGES[:1], PASSAGES):
        reading = reader.read(Prompt(passages, log_probs=True))
        np.testing.assert_allclose(reading.log_probs, eager(folder, passages)[1], atol=1e-4)


@pytest.mark.skipif(not os.environ.get("LARGE_MODELS"), reason="set LARGE_MODELS=1: it needs 14 GB and two minutes")
def test_the_real_smollm3_equals_eager(needs_model):
    name = "HuggingFaceTB/SmolLM3-3B"
    needs_model(name)
    passages = (*PASSAGES[:3], Passage("user", PASSAGES[3].text[:400]))
    reader = reader_for(name)
    reader.read(Prompt(passages[:3], layers="mean", log_probs=True))
    reading = reader.read(Prompt(passages, layers="mean", log_probs=True))
    assert reading.model_tokens < len(reading.starts)
    reader.unload()
    attention, log_probs = eager(name, passages)
    print(
        f"largest differences: {abs(reading.attention - attention).max()}, {abs(reading.log_probs - log_probs).max()}"
    )
    np.testing.assert_allclose(reading.attention, attention, atol=1e-4)
    np.testing.assert_allclose(reading.log_probs, log_probs, atol=1e-3)


def test_a_template_is_read_with_thinking_off_and_on_a_fixed_date():
    tokenizer = copy.deepcopy(tiny_tokenizer())
    opening = "{{ strftime_now('%d %B %Y') }}"
    tokenizer.chat_template = opening + TEMPLATE + "{% if enable_thinking is false %}<think></think>{% endif %}"
    text = tokenizer.decode(Encoder(tokenizer).encode(PASSAGES[:2]).ids.tolist())
    assert text.startswith("01 January 2026") and text.endswith("assistant\n<think></think>")


def test_gemma3_with_a_vision_tower_equals_eager(tmp_path):
    text = AutoConfig.from_pretrained(tiny_model("gemma3")).to_dict()
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = AutoConfig.for_model("gemma3", text_config=text, vision_config=vision, mm_tokens_per_image=4)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    reading = reader_for(tmp_path).read(Prompt(PASSAGES[:4], layers=(0, 1, 2), log_probs=True))
    attention, log_probs = eager(tmp_path, PASSAGES[:4])
    np.testing.assert_allclose(reading.attention, attention, atol=1e-5)
    np.testing.assert_allclose(reading.log_probs, log_probs, atol=1e-4)


@pytest.mark.usefixtures("sizes")
def test_capped_logits_equal_eager():
    folder = tiny_model("gemma3", final_logit_softcapping=2.0)
    reading = reader_for(folder).read(Prompt(PASSAGES[:3], log_probs=True))
    np.testing.assert_allclose(reading.log_probs, eager(folder, PASSAGES[:3])[1], atol=1e-4)
