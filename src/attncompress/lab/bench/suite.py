"""Measure every method on every run: in parallel where no model is needed, and never twice."""

import json
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

import attncompress
from attncompress.engine import LocalReader
from attncompress.history.text import digest
from attncompress.lab.bench.disk_cache import DiskCache
from attncompress.lab.bench.measure import Measurement, measure
from attncompress.lab.bench.readings import CachedReader
from attncompress.lab.bench.variant import Variant
from attncompress.logs import Log
from attncompress.reading import Reader
from attncompress.replay.run import Run
from attncompress.settings import MODEL_SETTINGS, Settings

_MEASUREMENT = TypeAdapter(Measurement)


@dataclass(frozen=True)
class _Job:
    run: int
    variant: int
    settings: Settings
    name: str
    """Of its result on disk."""


class Suite:
    """`advance` is told each step of progress, in measurements: one is a whole run through one method."""

    def __init__(self, disk: DiskCache, *, processes: int = 1, wide: bool = False, details: bool = True) -> None:
        self._disk, self._processes, self._wide, self.details = disk, processes, wide, details
        self._readers: dict[str, Reader] = {}

    def measure(
        self, logs: Sequence[Log], variants: Sequence[Variant], advance: Callable[[float], None] = lambda _: None
    ) -> list[list[Measurement]]:
        """By variant, then by run."""
        jobs = [job for index, log in enumerate(logs) for job in self._jobs(index, log, variants)]
        found = {job.name: kept for job in jobs if (kept := self._kept(job.name))}
        advance(sum(job.name in found for job in jobs))
        waiting = [job for job in jobs if job.name not in found]
        found |= self._in_parallel(logs, [job for job in waiting if not _loads_model(job.settings)], advance)
        # Model by model, then run by run, while each is in memory.
        slow = (job for job in waiting if _loads_model(job.settings))
        for job in sorted(slow, key=lambda job: job.settings.scoring_model):
            found[job.name] = self._with_model(logs[job.run], job, advance)
        return [[found[job.name] for job in jobs if job.variant == index] for index in range(len(variants))]

    def reader(self, settings: Settings) -> CachedReader:
        # Methods that share a reader share its KV cache, which is quicker but blurs what each costs.
        key = settings.model_dump_json(include=None if self._disk.fresh else MODEL_SETTINGS)
        if key not in self._readers:
            # One model in memory at a time.
            self._readers = {key: LocalReader(settings)}
        return CachedReader(self._readers[key], self._disk, f"reuse={settings.reuse}", wide=self._wide)

    def _jobs(self, index: int, log: Log, variants: Sequence[Variant]) -> list[_Job]:
        run = digest(
            _code_version(), json.dumps(vars(log) | {"name": ""}, default=vars), f"{self._wide} {self.details}"
        )
        names = (f"run-{digest(run, one.settings.model_dump_json(exclude={'store'}))}.json" for one in variants)
        return [_Job(index, position, variants[position].settings, name) for position, name in enumerate(names)]

    def _kept(self, name: str) -> Measurement | None:
        try:
            return _MEASUREMENT.validate_json(self._disk.get(name) or b"")
        except ValidationError:
            return None

    def _with_model(self, log: Log, job: _Job, advance: Callable[[float], None]) -> Measurement:
        run = Run.of(log)
        step = 1 / len(run.history.turns)
        reader = self.reader(job.settings) if job.settings.uses_model else None
        found = measure(run, log.model, job.settings, reader, lambda: advance(step), details=self.details)
        self._disk.put(job.name, _MEASUREMENT.dump_json(found))
        return found

    def _in_parallel(
        self, logs: Sequence[Log], jobs: list[_Job], advance: Callable[[float], None]
    ) -> dict[str, Measurement]:
        batches: dict[int, list[_Job]] = {}
        for job in jobs:
            batches.setdefault(job.run, []).append(job)
        found: dict[str, Measurement] = {}
        if min(self._processes, len(batches)) < 2:
            for run, batch in batches.items():
                found |= _measure_batch(logs[run], batch, self._disk, self.details)
                advance(len(batch))
            return found
        pool = ProcessPoolExecutor(min(self._processes, len(batches)), multiprocessing.get_context("spawn"))
        try:
            futures = {
                pool.submit(_measure_batch, logs[run], batch, self._disk, self.details): batch
                for run, batch in batches.items()
            }
            for future in as_completed(futures):
                found |= future.result()
                advance(len(futures[future]))
        finally:
            pool.shutdown(cancel_futures=True)
        return found


def _measure_batch(log: Log, jobs: list[_Job], disk: DiskCache, details: bool) -> dict[str, Measurement]:
    run, found = Run.of(log), {}
    for job in jobs:
        found[job.name] = measure(run, log.model, job.settings, None, details=details)
        disk.put(job.name, _MEASUREMENT.dump_json(found[job.name]))
    return found


def _loads_model(settings: Settings) -> bool:
    return settings.uses_model or settings.method == "lingua"


@cache
def _code_version() -> str:
    """Results are void once the code or the prices change. Readings depend on the model alone, and stay."""
    files = sorted(path for path in Path(attncompress.__file__).parent.rglob("*") if path.suffix in (".py", ".json"))
    return digest(version("genai-prices"), *(file.read_text(encoding="utf-8") for file in files))
