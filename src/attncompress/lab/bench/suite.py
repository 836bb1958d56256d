"""Measure every method on every session: in parallel where no model is needed, and never twice."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

import attncompress
from attncompress.engine import LocalReader
from attncompress.formats.parser import history_in
from attncompress.history.text import digest
from attncompress.lab.bench.disk_cache import DiskCache
from attncompress.lab.bench.measure import Measurement, measure
from attncompress.lab.bench.readings import CachedReader
from attncompress.lab.bench.variant import Variant
from attncompress.logs.whole_sessions import WholeSession
from attncompress.methods.paper.duration import seconds_for, tokens_to_replay
from attncompress.reading import Reader
from attncompress.replay.parallel import in_parallel
from attncompress.replay.run import Run
from attncompress.settings import MODEL_SETTINGS, Settings

_MEASUREMENT = TypeAdapter(Measurement)
_UNUSED_FIELDS = dict.fromkeys(("name", "extras", "extras_used"))
"""The fields of a log that have no bearing on its measurement."""


@dataclass(frozen=True, kw_only=True)
class _Job:
    """One session through one method."""

    session: WholeSession
    settings: Settings
    name: str
    """The name of its result on disk."""


class Suite:
    """Measures sessions, and keeps each result on disk."""

    def __init__(self, disk: DiskCache, *, processes: int = 1, wide: bool = False, details: bool = True) -> None:
        self.details = details
        self._disk = disk
        self._processes = processes
        self._wide = wide
        self._readers: dict[str, Reader] = {}

    def measure(
        self,
        sessions: Sequence[WholeSession],
        variants: Sequence[Variant],
        advance: Callable[[float], None] = lambda _: None,
        forewarn: Callable[[str, float], None] = lambda *_: None,
    ) -> list[list[Measurement]]:
        """The measurements by variant, then by session.

        `advance` is told each step of progress, in measurements. Before a scoring model starts, `forewarn` is told its
        name and about how many seconds it will take.
        """
        by_session = [self._jobs(session, variants) for session in sessions]
        found = {job.name: kept for jobs in by_session for job in jobs if (kept := self._kept(job.name))}
        waiting = [[job for job in jobs if job.name not in found] for jobs in by_session]
        advance(sum(map(len, by_session)) - sum(map(len, waiting)))

        batches = [[job for job in jobs if not _loads_model(job.settings)] for jobs in waiting]
        longest_first = sorted(filter(None, batches), key=lambda batch: -_messages(batch[0].session))
        work = partial(_measure_batch, disk=self._disk, details=self.details)
        for batch, measured in in_parallel(work, longest_first, processes=self._processes):
            found |= measured
            advance(len(batch))
        # Model by model, then session by session, while each is in memory.
        slow = [job for jobs in waiting for job in jobs if _loads_model(job.settings)]
        for model in sorted({job.settings.scoring_model for job in slow}):
            of_model = [job for job in slow if job.settings.scoring_model == model]
            self._forewarn([job for job in of_model if job.settings.uses_model], forewarn)
            for job in of_model:
                found[job.name] = self._with_model(job, advance)
        return [[found[jobs[index].name] for jobs in by_session] for index in range(len(variants))]

    def reader(self, settings: Settings) -> CachedReader:
        # Methods that share a reader share its KV cache, which is quicker but blurs what each costs.
        key = settings.model_dump_json(include=None if self._disk.fresh else MODEL_SETTINGS)
        if key not in self._readers:
            # One model in memory at a time.
            self._readers = {key: LocalReader(settings)}
        return CachedReader(self._readers[key], self._disk, f"reuse={settings.reuse}", wide=self._wide)

    def _jobs(self, session: WholeSession, variants: Sequence[Variant]) -> list[_Job]:
        logs = json.dumps([vars(log) | _UNUSED_FIELDS for log in session.logs], default=vars)
        inputs = digest(_code_version(), logs, f"{self._wide} {self.details}")
        jobs = []
        for variant in variants:
            settings = variant.settings.model_dump_json(exclude={"store"})
            jobs.append(_Job(session=session, settings=variant.settings, name=f"run-{digest(inputs, settings)}.json"))
        return jobs

    def _kept(self, name: str) -> Measurement | None:
        try:
            return _MEASUREMENT.validate_json(self._disk.get(name) or b"")
        except ValidationError:
            return None

    def _forewarn(self, jobs: Sequence[_Job], forewarn: Callable[[str, float], None]) -> None:
        if not jobs:
            return
        info = self.reader(jobs[0].settings).model_info()
        tokens = 0.0
        for job in jobs:
            histories = (Run.of(*stretches).history for stretches in job.session.conversations)
            tokens += sum(tokens_to_replay(history, job.settings, info) for history in histories)
        forewarn(info.name, seconds_for(tokens, info))

    def _with_model(self, job: _Job, advance: Callable[[float], None]) -> Measurement:
        requests = sum(len(Run.of(*stretches).history.turns) for stretches in job.session.conversations)
        reader = self.reader(job.settings) if job.settings.uses_model else None
        found = measure(job.session, job.settings, reader, advance=lambda: advance(1 / requests), details=self.details)
        self._disk.put(job.name, _MEASUREMENT.dump_json(found))
        return found


def _measure_batch(jobs: list[_Job], *, disk: DiskCache, details: bool) -> dict[str, Measurement]:
    found = {}
    for job in jobs:
        found[job.name] = measure(job.session, job.settings, details=details)
        disk.put(job.name, _MEASUREMENT.dump_json(found[job.name]))
    return found


def _messages(session: WholeSession) -> int:
    return sum(len(history_in(log.payload)[1]) for log in session.logs)


def _loads_model(settings: Settings) -> bool:
    return settings.uses_model or settings.method == "lingua"


@cache
def _code_version() -> str:
    """Results are void once the code or the prices change. Readings depend on the model alone, and stay."""
    files = sorted(path for path in Path(attncompress.__file__).parent.rglob("*") if path.suffix in (".py", ".json"))
    return digest(version("genai-prices"), *(file.read_text(encoding="utf-8") for file in files))
