"""What the experiment asks of an agent."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from attncompress.lab.evaluation.errors import EvalError
from attncompress.lab.evaluation.meter import Meter
from attncompress.lab.evaluation.tasks import Task


@dataclass(frozen=True)
class AgentOptions:
    model: str
    """As `provider/name`."""
    base_url: str | None = None
    max_steps: int = 100
    overrides: Sequence[str] = ()
    """`key=value` entries for the agent's own configuration."""

    def __post_init__(self) -> None:
        if wrong := [entry for entry in self.overrides if "=" not in entry.strip("=")]:
            raise EvalError(f"write the agent option {wrong[0]!r} as key=value")
        if any("api_key" in entry.lower() for entry in self.overrides):
            raise EvalError("agent options are saved with the results, so give the key in its environment variable")

    def parsed_overrides(self) -> dict[str, Any]:
        return {key: _value(text) for key, _, text in (entry.partition("=") for entry in self.overrides)}


@dataclass(frozen=True)
class Solution:
    patch: str = ""
    status: str = ""
    """How the agent says that it ended."""
    error: str = ""
    """Why it crashed, if it did."""
    trajectory: Path | None = None


class Agent(Protocol):
    """Making one checks that it is installed and has a key."""

    def solve(self, task: Task, meter: Meter, folder: Path) -> Solution:
        """Called from several threads at once. The folder is empty, and this attempt's own."""
        ...


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
