"""The default method: cut very large logs on arrival, and edit old outputs in batches, when that pays."""

from attncompress.methods.auto.planner import Planner
from attncompress.methods.auto.scorers.attention import ModelSignal
from attncompress.methods.base import Schedule
from attncompress.reading import Reader
from attncompress.settings import Settings


def build(settings: Settings, reader: Reader | None) -> Schedule:
    return Planner(settings, ModelSignal(settings, reader))
