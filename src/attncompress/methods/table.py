"""The table of methods. Each is imported only when it is chosen, so that unused ones cost no start-up time."""

from importlib import import_module

from attncompress.methods.base import Schedule
from attncompress.reading import Reader
from attncompress.settings import Method, Settings

# Each module has `build(settings, reader) -> Schedule`.
_MODULES: dict[Method, str] = {
    "auto": "auto",
    "paper": "paper.schedule",
    "original": "baselines.original",
    "random": "baselines.random",
    "slidingwindow": "baselines.sliding_window",
    "obsmask": "baselines.obsmask",
    "lingua": "baselines.lingua",
    "llmsummary": "baselines.llm_summary",
    "agentdiet": "baselines.agent_diet",
    "cliff": "baselines.cliff",
}


def build_schedule(settings: Settings, reader: Reader | None = None) -> Schedule:
    """`reader` stands in for the local scoring model, which is otherwise loaded when it is first needed."""
    schedule: Schedule = import_module(f"attncompress.methods.{_MODULES[settings.method]}").build(settings, reader)
    return schedule
