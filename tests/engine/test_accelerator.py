"""What the GPU path relies on, run on the CPU."""

import numpy as np
import pytest

pytest.importorskip("transformers", reason="the extra `attention` is not installed")

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from attncompress.engine import hardware
from attncompress.engine.network import Network
from attncompress.errors import ModelError
from attncompress.reading import Passage, Prompt
from tests.engine.tiny import ARCHITECTURES, reader_for, save_tiny_model, tiny_model
from tests.histories import log

GIB = 2**30
PROMPT = Prompt((Passage("user", log(40)), Passage("assistant", "Why?")), log_probs=True)


class Watch(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        self.operations.add(operation.overloadpacket.__name__)
        return result


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_no_operation_waits_for_the_device(architecture):
    reader = reader_for(tiny_model(architecture))
    reader.info()
    with Watch() as watch:
        reader.read(PROMPT)
    assert any("scaled_dot_product" in name for name in watch.operations)
    assert not watch.operations & {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "equal", "masked_select"}


def test_bf16_stays_close_to_fp32(tmp_path, monkeypatch):
    readings = []
    for dtype in (torch.float32, torch.bfloat16):
        monkeypatch.setattr("attncompress.engine.loading.choose_dtype", lambda device, dtype=dtype: dtype)
        reader = reader_for(save_tiny_model(tmp_path / str(dtype), "qwen3"))
        readings.append(reader.read(PROMPT))
    assert reader.info().dtype == "bfloat16"
    assert np.corrcoef(*(reading.attention.ravel() for reading in readings))[0, 1] > 0.99
    assert np.corrcoef(*(reading.log_probs for reading in readings))[0, 1] > 0.99


def limit_memory(monkeypatch, tokens):
    """Run out of memory on longer chunks, after they have written their keys and values."""
    forward = Network.forward

    def limited(self, ids, chunk):
        states = forward(self, ids, chunk)
        if len(ids) > tokens:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return states

    monkeypatch.setattr(Network, "forward", limited)


def test_out_of_memory_evicts_and_shrinks_the_chunk(monkeypatch, full_precision):
    expected = reader_for(tiny_model()).read(PROMPT)
    reader = reader_for(tiny_model())
    other = Prompt((Passage("user", log(40, "other")),))
    reader.read(other)
    with monkeypatch.context() as patch:
        limit_memory(patch, 400)
        reading = reader.read(PROMPT)
    np.testing.assert_allclose(reading.attention, expected.attention, atol=1e-5)
    np.testing.assert_allclose(reading.log_probs, expected.log_probs, atol=1e-4)
    assert reader.counters().out_of_memory == 2
    assert reader.read(other).model_tokens > 500


def test_out_of_memory_for_good_is_a_clear_error_and_leaves_the_reader_usable(monkeypatch):
    reader = reader_for(tiny_model())
    with monkeypatch.context() as patch, pytest.raises(ModelError, match="out of memory; lower scoring_context"):
        limit_memory(patch, 0)
        reader.read(PROMPT)
    assert reader.read(PROMPT).attention[0].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("free", "generation", "name"),
    [
        (78, 9, "Qwen3-4B-Instruct-2507"),
        (11, 8, "Qwen3-1.7B"),
        (24, 7, "Qwen3-1.7B"),  # no bf16, so weights take twice the room
    ],
)
def test_the_default_model_fits_the_free_memory(monkeypatch, free, generation, name):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free * GIB, 80 * GIB))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (generation, 0))
    assert hardware.default_model(torch.device("cuda")).endswith(name)


@pytest.mark.parametrize(
    ("memory", "dtype", "name"),
    [(31, torch.float32, "4B-Instruct-2507"), (15, torch.float32, "1.7B"), (15, torch.bfloat16, "4B-Instruct-2507")],
)
def test_on_a_cpu_the_default_is_the_best_of_the_papers_models_that_fits(monkeypatch, memory, dtype, name):
    monkeypatch.setattr(hardware, "total_bytes", lambda device: memory * GIB)
    monkeypatch.setattr(hardware, "choose_dtype", lambda device: dtype)
    assert hardware.default_model(torch.device("cpu")).endswith(name)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_with_little_memory_no_model_at_the_level_of_chance_is_chosen(monkeypatch, device):
    monkeypatch.setattr(hardware, "total_bytes", lambda device: 4 * GIB)
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 4 * GIB)
    monkeypatch.setattr(hardware, "choose_dtype", lambda device: torch.bfloat16)
    with pytest.raises(ModelError, match=r"too little memory.*set scoring_model"):
        hardware.default_model(torch.device(device))


@pytest.mark.parametrize("free", [4, 16, 70])
def test_the_window_and_the_cache_fit_the_free_memory(monkeypatch, free):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free * GIB, 80 * GIB))
    limits = hardware.default_limits(torch.device("cuda"), kv_bytes_per_token=147_456)
    assert 0.7 < (limits.context * 147_456 + limits.kv_bytes) / (free * GIB) < 0.9
