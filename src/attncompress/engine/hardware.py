"""Choose the device, number format, model and memory limits."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from timeit import repeat

import psutil
import torch

from attncompress.engine.choice import ADVICE, BY_MERIT, GIB
from attncompress.errors import ModelError

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
CPU_WEIGHTS_SHARE = 0.6
"""On a CPU, the weights of a model that the user has not named may take this share of the machine's memory."""


@dataclass(frozen=True)
class Limits:
    context: int
    chunk: int
    """Tokens in one forward pass."""
    kv_bytes: int


def choose_device(wanted: str) -> torch.device:
    if wanted == "auto":
        wanted = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(wanted)
    count = {"cpu": 1, "mps": int(torch.backends.mps.is_available()), "cuda": torch.cuda.device_count()}[device.type]
    if (device.index or 0) >= count:
        raise ModelError(f"torch finds no device {wanted} here; set device to auto or cpu")
    return device


def choose_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware has it. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    elif device.type == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@cache
def cpu_operations_per_second(dtype: torch.dtype) -> float:
    """The speed of a product of matrices, which is nearly all of a model's work. This takes some tens of ms."""
    size = 1024
    matrix = torch.ones(size, size, dtype=dtype)
    return 2 * size**3 / min(repeat(lambda: matrix @ matrix, number=1, repeat=3))


def free_bytes(device: torch.device) -> int:
    """Of an accelerator."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
    return torch.cuda.mem_get_info(device)[0]


def total_bytes(device: torch.device) -> int:
    """All the memory that this process could have on a device, were nothing else running."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    machine = int(psutil.virtual_memory().total)
    container = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.is_file() else ""
    return min(machine, int(container)) if container.isdigit() else machine


def default_model(device: torch.device) -> str:
    """The best model that fits. One that is no better than chance is never chosen for the user."""
    itemsize = choose_dtype(device).itemsize
    if device.type == "cpu":
        room = CPU_WEIGHTS_SHARE * total_bytes(device)
        fitting = [model for model in BY_MERIT if model.parameters * itemsize <= room]
    else:
        # An Apple GPU shares its memory with everything else that its owner is running.
        room = free_bytes(device) / (4 if device.type == "mps" else 1)
        fitting = [model for model in BY_MERIT if model.gpu_bytes * itemsize / 2 <= room]
    if not fitting:
        raise ModelError(f"the device {device} has too little memory for any of the paper's scoring models; {ADVICE}")
    return fitting[0].name


def default_limits(device: torch.device, kv_bytes_per_token: int) -> Limits:
    """Call this once the weights are on the device."""
    if device.type == "cpu":
        # Threads meet after every operation, which is slow on busy cores. So the fewer passes, the better.
        return Limits(context=4096, chunk=4096, kv_bytes=GIB)
    free = free_bytes(device)
    if device.type == "mps":
        return Limits(context=8192, chunk=512, kv_bytes=free // 4)
    # A quarter for the prompt being read, most of the rest for cached prefixes, what remains for activations.
    context = max(2048, min(131_072, free // 4 // kv_bytes_per_token))
    return Limits(context, chunk=4096, kv_bytes=free * 6 // 10)
