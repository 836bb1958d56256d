"""Original: nothing is cut."""

from attncompress.schedule.base import Decision, Schedule
from attncompress.settings import Settings


def build(settings: Settings, reader: object) -> Schedule:
    return lambda situation: Decision()
