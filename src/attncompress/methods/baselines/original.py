"""Original: nothing is cut."""

from attncompress.cuts.decision import Decision
from attncompress.methods.base import Method
from attncompress.settings import Settings


def build(settings: Settings, reader: object) -> Method:
    return lambda context: Decision()
