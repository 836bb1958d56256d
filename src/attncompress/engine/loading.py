"""Fetch a model, check that the engine can read with it, and build the engine."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import torch
from huggingface_hub.errors import HTTPError, StrictDataclassError  # type: ignore[attr-defined]
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging as transformers_logging

from attncompress.engine.attention import IMPLEMENTATION
from attncompress.engine.choice import ADVICE, GIB
from attncompress.engine.core import Engine
from attncompress.engine.encoding import Encoder
from attncompress.engine.hardware import choose_device, choose_dtype, default_model, total_bytes
from attncompress.errors import ModelError
from attncompress.settings import Settings

ARCHITECTURES = ("llama", "smollm3", "qwen3", "gemma3", "gemma3_text")
WORKING_MEMORY_FACTOR = 1.15
"""The least memory that reading takes, as a multiple of the weights."""
_UNUSABLE = (
    *(OSError, HTTPError),  # out of reach; HTTPError is of whichever client this version of the hub uses
    *(ValueError, KeyError, SafetensorError, StrictDataclassError),  # damaged
    *(RuntimeError, ImportError),  # too large, or quantised for a library that is not installed
)

log = logging.getLogger(__name__)
_one_at_a_time = Lock()


def load_engine(settings: Settings) -> Engine:
    device = choose_device(settings.device)
    with _one_at_a_time:
        name, model, encoder = _load(settings.scoring_model, device)
    return Engine(name, model, encoder, settings)


def forget_weights() -> None:
    """Stop sharing the loaded weights, which are freed along with the last engine that uses them."""
    _load.cache_clear()
    gc.collect()


@lru_cache(maxsize=1)
def _load(wanted: str, device: torch.device) -> tuple[str, Any, Encoder]:
    """Engines in one process share their weights."""
    name = default_model(device) if wanted == "auto" else wanted
    source = os.path.expanduser(name)  # noqa: PTH111 (a Path would respell a hub name on Windows)
    try:
        with _quietly():
            model, tokenizer = _fetch(source, device)
        return name, model.to(device).eval(), Encoder(tokenizer)
    except _UNUSABLE as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        advice = ADVICE if wanted == "auto" else "check its name, or set scoring_model to a model's folder"
        raise ModelError(f"cannot load the scoring model {name} ({reason}); {advice}") from error


def _fetch(source: str, device: torch.device) -> tuple[Any, Any]:
    try:
        return _from_pretrained(source, device, download=False)
    except (OSError, ValueError):
        if Path(source).is_dir():
            raise
        if Path(source).is_absolute() or source.startswith("."):
            raise ValueError("no such folder") from None
    return _from_pretrained(source, device, download=True)


def _from_pretrained(source: str, device: torch.device, *, download: bool) -> tuple[Any, Any]:
    options: dict[str, Any] = {"local_files_only": not download, "trust_remote_code": False}
    config = AutoConfig.from_pretrained(source, **options)
    _check(source, config)
    dtype = choose_dtype(device)
    _check_memory(source, config, device, dtype)
    if download:
        log.warning("downloading the scoring model %s, once", source)
    tokenizer = AutoTokenizer.from_pretrained(source, **options)
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        source, dtype=dtype, attn_implementation=IMPLEMENTATION, output_loading_info=True, **options
    )
    model, report = loaded
    if report["missing_keys"]:
        raise ValueError(f"its files lack the weight {min(report['missing_keys'])}")
    return model, tokenizer


def _check(name: str, config: Any) -> None:
    text = config.get_text_config()
    if config.model_type not in ARCHITECTURES:
        kind = config.model_type
    elif getattr(text, "attn_logit_softcapping", None) or getattr(text, "use_bidirectional_attention", False):
        kind = "soft-capped or bidirectional"
    elif "full_attention" not in (getattr(text, "layer_types", None) or ["full_attention"]):
        kind = "sliding-window"
    else:
        return
    raise ModelError(f"{name} is a {kind} model; set scoring_model to a causal Llama, SmolLM3, Qwen3 or Gemma3 model")


def _check_memory(name: str, config: Any, device: torch.device, dtype: torch.dtype) -> None:
    """Refuse a model whose weights cannot fit, by its config alone, so that they are not downloaded in vain."""
    with torch.device("meta"):
        parameters = AutoModelForCausalLM.from_config(config).num_parameters()  # type: ignore[no-untyped-call]
    needed = WORKING_MEMORY_FACTOR * parameters * dtype.itemsize
    room = total_bytes(device)
    if needed > room:
        number_format = str(dtype).removeprefix("torch.")
        raise ModelError(
            f"{name} needs about {needed / GIB:,.1f} GiB in {number_format}, and the device {device} has "
            f"{room / GIB:,.1f} GiB; set scoring_model to a smaller model"
        )


@contextmanager
def _quietly() -> Iterator[None]:
    hub = logging.getLogger("huggingface_hub")
    levels, bars = (transformers_logging.get_verbosity(), hub.level), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity(logging.CRITICAL)
    hub.setLevel(logging.CRITICAL)
    transformers_logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        transformers_logging.set_verbosity(levels[0])
        hub.setLevel(levels[1])
        if bars:
            transformers_logging.enable_progress_bar()  # type: ignore[no-untyped-call]
