"""Which scoring model is used when the user names none."""

from typing import NamedTuple

GIB = 2**30

DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
"""Small enough for the demo and the tests. Its attention has not been shown to beat chance."""
ADVICE = f"set scoring_model to a name or a folder. To try it out, {DEMO_MODEL} is small, but no better than chance"


class Candidate(NamedTuple):
    name: str
    parameters: float
    gpu_bytes: int
    """The free memory that its weights and a useful KV cache need on a GPU, in bf16."""


BY_MERIT = (
    Candidate("Qwen/Qwen3-4B-Instruct-2507", parameters=4.0e9, gpu_bytes=16 * GIB),
    Candidate("Qwen/Qwen3-1.7B", parameters=1.7e9, gpu_bytes=8 * GIB),
)
"""Models with which the paper's agents solved tasks, its default first.

None of the SmolLM models is here, since none has beaten chance in `study sizes`: see docs/benchmarks.md.
"""
