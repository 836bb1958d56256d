"""ObsMask: a placeholder stands for each old output."""

from attncompress.methods.base import Method
from attncompress.methods.baselines.rewriting import rewriting
from attncompress.settings import Settings

PLACEHOLDER = "[Old output omitted]"


def build(settings: Settings, reader: object) -> Method:
    return rewriting(settings, lambda *_: PLACEHOLDER)
