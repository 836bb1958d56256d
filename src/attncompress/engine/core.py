"""The engine's one operation: read a prompt, reusing the longest cached prefix."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from attncompress.engine.attention import Chunk
from attncompress.engine.encoding import Encoded, Encoder
from attncompress.engine.hardware import cpu_operations_per_second, default_limits
from attncompress.engine.network import Network
from attncompress.engine.prefixes import Piece, Prefixes, chain_keys
from attncompress.errors import ModelError, SettingsError
from attncompress.reading import Counters, ModelInfo, Prompt, Reading
from attncompress.settings import Settings

SMALLEST_CHUNK = 64
WORKSPACE_STEP = 4096


@dataclass
class _Job:
    """One reading in progress."""

    ids: Tensor
    rows: dict[int, Tensor]
    """By layer, the attention of the last token."""
    depth: int
    pieces: list[tuple[int, int]]
    keys: list[bytes]
    lasting: int
    """How many of the pieces are worth caching."""
    log_probs: Tensor | None
    states: dict[int, Tensor] = field(default_factory=dict)
    """Final states, each [1, hidden size], by the position of the token that they predict."""


class Engine:
    def __init__(self, name: str, model: Any, encoder: Encoder, settings: Settings) -> None:
        self.encoder = encoder
        self.counters = Counters()
        self._network = network = Network(model)
        limits = default_limits(network.device, network.kv_bytes_per_token)
        self._longest: int = network.config.max_position_embeddings
        if (settings.scoring_context or 0) > self._longest:
            raise SettingsError(f"setting scoring_context is too large: {name} reads at most {self._longest} tokens")
        budget = limits.kv_bytes if settings.kv_budget_mb is None else settings.kv_budget_mb * 2**20
        self._prefixes = Prefixes(budget if settings.reuse else 0)
        self._chunk = limits.chunk
        # Kernels want a prompt's keys and values side by side, so cached pieces are copied here.
        self._workspace = network.empty_kv(0)
        self._resident: list[bytes] = []
        self._lock = Lock()
        context = settings.scoring_context or min(limits.context, self._longest)
        speed = None
        if network.device.type == "cpu":
            speed = cpu_operations_per_second(network.dtype) / network.operations_per_token(context)
        self.info = ModelInfo(
            name=name,
            device=str(network.device),
            dtype=str(network.dtype).removeprefix("torch."),
            layers=network.layers,
            global_layers=network.global_layers,
            context=context,
            opening_overhead=encoder.opening_overhead,
            passage_overhead=encoder.passage_overhead,
            kv_bytes_per_token=network.kv_bytes_per_token,
            kv_budget_bytes=self._prefixes.budget,
            tokens_per_second=speed,
        )

    def read(self, prompt: Prompt) -> Reading:
        encoded = self.encoder.encode(prompt.passages)
        if len(encoded.ids) > self._longest:
            raise ModelError(f"{self.info.name} reads at most {self._longest} tokens at once, not {len(encoded.ids)}")
        with self._lock, torch.inference_mode():
            chunk = min(self._chunk, len(encoded.ids))
            while True:
                try:
                    return self._read(prompt, encoded, chunk)
                except RuntimeError as error:
                    if not _is_out_of_memory(error):
                        raise
                # Outside the handler, whose traceback would keep the failed attempt's tensors alive.
                chunk = self._make_room(chunk)

    def _read(self, prompt: Prompt, encoded: Encoded, chunk: int) -> Reading:
        job, total = self._prepare(prompt, encoded), len(encoded.ids)
        reused = self._restore(job)
        # Equal chunks: a short last one would pay for a whole pass over the weights.
        count = -(-(total - reused) // chunk)
        for start, end in pairwise(reused + (total - reused) * step // count for step in range(count + 1)):
            self._run(job, start, end)
        self._keep(job)
        log_probs = None if job.log_probs is None else job.log_probs.cpu().numpy()
        attention = torch.stack([job.rows[layer] for layer in self.info.layer_numbers(prompt.layers)])
        reading = Reading(encoded.bounds, encoded.starts, attention.cpu().numpy(), log_probs, total - reused)
        before = self.counters
        self.counters = replace(
            before,
            readings=before.readings + 1,
            hits=before.hits + (reused > 0),
            model_tokens=before.model_tokens + total - reused,
            reused_tokens=before.reused_tokens + reused,
            kv_bytes=self._prefixes.nbytes,
        )
        return reading

    def _prepare(self, prompt: Prompt, encoded: Encoded) -> _Job:
        device, total = self._network.device, len(encoded.ids)
        layers = self.info.layer_numbers(prompt.layers)
        depth = self.info.layers if prompt.log_probs else max(layers) + 1
        lasting = next((encoded.bounds[i, 0] for i, passage in enumerate(prompt.passages) if passage.fleeting), total)
        # Pieces of different depths never mix, and conversations cannot learn of each other from a hit.
        scope = repr((prompt.conversation, depth, prompt.log_probs))
        return _Job(
            ids=torch.from_numpy(encoded.ids).to(device, torch.long),
            rows={layer: torch.empty(total, dtype=torch.float32, device=device) for layer in layers},
            depth=depth,
            pieces=encoded.pieces,
            keys=chain_keys(scope, (encoded.ids[start:end] for start, end in encoded.pieces)),
            lasting=sum(end <= lasting for _, end in encoded.pieces),
            log_probs=torch.zeros(total, dtype=torch.float32, device=device) if prompt.log_probs else None,
        )

    def _restore(self, job: _Job) -> int:
        """Put the longest cached prefix in the workspace, and return its length."""
        if len(job.ids) > self._workspace.shape[3]:
            self._release_workspace()
            self._workspace = self._network.empty_kv(-(-len(job.ids) // WORKSPACE_STEP) * WORKSPACE_STEP)
        found = self._prefixes.longest(job.keys)
        resident, self._resident = set(self._resident), []
        reused = 0
        for key, piece in zip(job.keys, found, strict=False):
            start, reused = reused, reused + piece.kv.shape[3]
            if key not in resident:
                self._workspace[: job.depth, :, :, start:reused] = piece.kv
        if job.log_probs is not None and found and found[-1].last_state is not None:
            job.log_probs[:reused] = torch.cat([piece.log_probs for piece in found if piece.log_probs is not None])
            job.states[reused] = found[-1].last_state
        return reused

    def _run(self, job: _Job, start: int, end: int) -> None:
        exit_layer = job.depth - 1 if job.log_probs is None else None
        rows = job.rows if end == len(job.ids) else {}
        states = self._network.forward(job.ids[start:end], Chunk(start, self._workspace, rows, exit_layer))
        if job.log_probs is None or states is None:
            return
        for edge in {end, *(edge for _, edge in job.pieces if start < edge < end)}:
            job.states[edge] = states[edge - start - 1, None].clone()
        predicting = torch.cat([job.states[start], states[:-1]]) if start else states[:-1]
        first = end - len(predicting)
        job.log_probs[first:end] = self._network.log_probs(predicting, job.ids[first:end])

    def _keep(self, job: _Job) -> None:
        def view(index: int) -> Piece:
            start, end = job.pieces[index]
            log_probs = None if job.log_probs is None else job.log_probs[start:end]
            return Piece(self._workspace[: job.depth, :, :, start:end], log_probs, job.states.get(end))

        self._prefixes.keep(job.keys[: job.lasting], view)
        self._resident = job.keys

    def _make_room(self, chunk: int) -> int:
        """Give up half of the cache, and return the chunk size to try next."""
        held = self._prefixes.nbytes
        self._release_workspace()
        self.counters = replace(self.counters, out_of_memory=self.counters.out_of_memory + 1)
        if chunk <= SMALLEST_CHUNK and not held:
            raise ModelError(f"{self.info.device} is out of memory; lower scoring_context or use a smaller model")
        self._prefixes.shrink_to(held // 2 if chunk > SMALLEST_CHUNK else 0)
        torch.cuda.empty_cache()
        return max(chunk // 2, SMALLEST_CHUNK)

    def _release_workspace(self) -> None:
        self._workspace, self._resident = self._network.empty_kv(0), []


def _is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has an exception class for it."""
    return isinstance(error, torch.OutOfMemoryError) or any(
        words in str(error) for words in ("out of memory", "can't allocate memory")
    )
