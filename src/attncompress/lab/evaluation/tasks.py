"""What a task is, and how a list of them is read and narrowed."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from attncompress.lab.evaluation import programs
from attncompress.lab.evaluation.errors import EvalError

GRADING_SECONDS = 3600

_PLAIN_ID = re.compile(r"\w[\w.-]*")


@dataclass(frozen=True)
class Task:
    id: str
    statement: str
    image: str | None
    """None if the commands run on the host."""
    workdir: str
    """Where the repository is."""
    language: str = ""
    setup: str = ""
    """A shell command for the agent's container, before the agent starts."""


class TaskSet(Protocol):
    name: str
    tasks: list[Task]

    def staged(self, task: Task, log: Path) -> AbstractContextManager[Task]:
        """The task, ready for one attempt."""
        ...

    def grade(self, task: Task, patch: str, folder: Path) -> bool:
        """Whether the patch solves the task. The folder is empty, and the grader's own."""
        ...


class Benchmark:
    """A published task set: a row of its data set, and a public image, for each task."""

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        try:
            self.tasks = [self._task(row) for row in rows]
        except (KeyError, TypeError, AttributeError) as error:
            raise EvalError(f"a row of the data set has a missing or wrong field: {error}") from None
        if odd := [task.id for task in self.tasks if not _PLAIN_ID.fullmatch(str(task.id))]:
            raise EvalError(f"the task id {odd[0]!r} cannot name a folder")
        self._rows = {task.id: row for task, row in zip(self.tasks, rows, strict=True)}

    @contextmanager
    def staged(self, task: Task, log: Path) -> Iterator[Task]:
        programs.pull(str(task.image), log)
        yield task

    def _task(self, row: dict[str, Any]) -> Task:
        raise NotImplementedError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise EvalError(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}") from None


def read_rows(path: Path) -> list[Any]:
    """A JSON list, or one JSON value to a line."""
    text = read_text(path)
    try:
        if text.lstrip().startswith("["):
            return list(json.loads(text))
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    except (ValueError, RecursionError) as error:
        raise EvalError(f"cannot read {path}: it is neither a JSON list nor JSON Lines ({error})") from None


def select(tasks: Sequence[Task], ids: Path | None, limit: int | None) -> list[Task]:
    """The tasks that the file names, in its order. It is a JSON list, or has one id to a line."""
    by_id = {task.id: task for task in tasks}
    wanted = list(dict.fromkeys(_read_ids(ids) if ids else by_id))
    if unknown := [name for name in wanted if name not in by_id]:
        raise EvalError(f"{len(unknown)} of the ids in {ids} are not in the task set, such as {unknown[0][:80]!r}")
    if not wanted:
        raise EvalError("there is no task to run")
    return [by_id[name] for name in wanted[:limit]]


def _read_ids(path: Path) -> list[str]:
    text = read_text(path)
    lines = read_rows(path) if text.lstrip().startswith("[") else text.splitlines()
    return [name for line in lines if (name := str(line).strip())]
