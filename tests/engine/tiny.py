"""Tiny random models, saved like real ones. `scoring_model=tiny_model()` needs no download and reads very fast."""

import argparse
import atexit
import shlex
import shutil
import tempfile
import textwrap
from functools import cache
from pathlib import Path

import pytest

from attncompress.engine import LocalReader
from attncompress.settings import load_settings

ARCHITECTURES = ("llama", "smollm3", "qwen3", "gemma3")

FASTEST = {"num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1, "hidden_size": 16}
"""For long histories, where attention is most of the work."""

TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def needs_attention():
    for module in ("torch", "transformers"):
        pytest.importorskip(module, reason="the extra `attention` is not installed")


@cache
def tiny_model(architecture="llama", **config):
    """A folder that lasts as long as the process. Keywords override the model's config."""
    folder = tempfile.mkdtemp(prefix="tiny-model-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return save_tiny_model(folder, architecture, **config)


def reader_for(folder, **settings):
    return LocalReader(load_settings(**{"scoring_model": folder, "device": "cpu"} | settings))


def save_tiny_model(folder, architecture="llama", *, tokenizer=None, **config):
    needs_attention()
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM
    from transformers.utils import logging

    tokenizer = tokenizer or tiny_tokenizer()
    shape = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 131_072,
        "initializer_range": 0.2,  # the usual 0.02 would make attention almost uniform, and hide mistakes
    }
    if architecture == "gemma3":
        architecture = "gemma3_text"
        kinds = ["sliding_attention", "full_attention", "sliding_attention"]
        shape |= {"layer_types": kinds, "sliding_window": 48, "query_pre_attn_scalar": 12}
    if architecture == "smollm3":
        # As in the real one, the config states no head size, and some layers have no position encoding.
        del shape["head_dim"]
        shape |= {"no_rope_layer_interval": 2, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 2}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **shape | config))
    logging.disable_progress_bar()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@cache
def tiny_tokenizer():
    needs_attention()
    modules = (argparse, shlex, textwrap)
    return train_tokenizer([Path(module.__file__).read_text(encoding="utf-8") for module in modules], 1024)


def train_tokenizer(texts, size):
    """Byte-level BPE."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=TEMPLATE)
