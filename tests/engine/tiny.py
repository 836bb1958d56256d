"""Tiny random models, saved like real ones. `scoring_model=tiny_model()` needs no download and reads very fast."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

ARCHITECTURES = ("llama", "qwen3", "gemma3")

TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@cache
def tiny_model(architecture="llama", **config):
    """A folder that lasts as long as the process. Keywords override the model's config."""
    folder = tempfile.mkdtemp(prefix="tiny-model-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return save_tiny_model(folder, architecture, **config)


def save_tiny_model(folder, architecture="llama", *, tokenizer=None, **config):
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
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **shape | config))
    logging.disable_progress_bar()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@cache
def tiny_tokenizer():
    """Byte-level BPE, learnt from three modules of the standard library."""
    import argparse
    import shlex
    import textwrap

    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1024,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    sources = [Path(module.__file__).read_text(encoding="utf-8") for module in (argparse, shlex, textwrap)]
    tokenizer.train_from_iterator(sources, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=TEMPLATE)
