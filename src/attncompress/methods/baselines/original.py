"""Original: nothing is cut."""

from attncompress.cuts.decision import Decision
from attncompress.methods.base import Schedule
from attncompress.settings import Settings


def build(settings: Settings, reader: object) -> Schedule:
    return lambda situation: Decision()
