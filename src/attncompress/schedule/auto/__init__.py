"""The default method: cut very large logs on arrival, and edit old outputs in batches, when that pays."""

from attncompress.reading import Reader
from attncompress.schedule.auto.planner import Planner
from attncompress.schedule.base import Schedule
from attncompress.scoring.model_signal import ModelSignal
from attncompress.settings import Settings


def build(settings: Settings, reader: Reader | None) -> Schedule:
    return Planner(settings, ModelSignal(settings, reader))
