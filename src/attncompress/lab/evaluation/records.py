"""The experiment's folder. Each file is whole or absent, so an interruption at any point loses no finished work."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from attncompress.lab.evaluation.errors import EvalError
from attncompress.lab.evaluation.meter import Use


@dataclass
class Outcome:
    method: str
    task: str
    repeat: int
    language: str = ""
    use: Use = field(default_factory=Use)
    status: str = ""
    agent_error: str = ""
    grader_error: str = ""
    passed: bool | None = None
    """None until it is graded."""

    @property
    def error(self) -> str:
        return self.agent_error or self.grader_error


_OUTCOME = TypeAdapter(Outcome)


class Records:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def attempt(self, method: str, task: str, repeat: int) -> Path:
        return self.folder / "attempts" / slug(method) / task / str(repeat)

    def trajectory(self, outcome: Outcome) -> Path:
        """Apart from all else, so that `bench` can be given the folder."""
        return self.folder / "trajectories" / slug(outcome.method) / f"{outcome.task}.{outcome.repeat}.json"

    def load(self, method: str, task: str, repeat: int) -> Outcome | None:
        path = self.attempt(method, task, repeat) / "outcome.json"
        try:
            return _OUTCOME.validate_json(path.read_bytes()) if path.exists() else None
        except ValidationError:
            raise EvalError(f"{path} is damaged; delete it to run that attempt again") from None

    def save(self, outcome: Outcome) -> None:
        path = self.attempt(outcome.method, outcome.task, outcome.repeat) / "outcome.json"
        write_json(path, _OUTCOME.dump_python(outcome))

    def pin(self, name: str, conditions: dict[str, Any]) -> None:
        """Results obtained under other conditions must not share a table."""
        path = self.folder / "conditions" / f"{slug(name)}.json"
        now = json.loads(json.dumps(conditions))
        before = json.loads(path.read_text()) if path.exists() and self._has_outcomes() else now
        if changed := [key for key in now if key in before and now[key] != before[key]]:
            key = changed[0]
            raise EvalError(f"{self.folder} was run with {key}={before[key]!r}, not {now[key]!r}; choose another --out")
        write_json(path, now)

    def _has_outcomes(self) -> bool:
        return any(self.folder.glob("attempts/*/*/*/outcome.json"))


def slug(label: str) -> str:
    return re.sub(r"[^\w.=-]+", "_", label)


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value, indent=1) + "\n")
    partial.replace(path)
