import random

from attncompress import Compressor
from attncompress.store.base import Record
from tests import histories

LOG = histories.log(600)


def record(name, conversation=None, body=b"body"):
    return Record(f"spine-{name}", "variant", conversation or name, body)


def filler(name, kilobytes):
    return {f"text:{name}": random.Random(name).randbytes(kilobytes * 1024)}


def alive(store, *names):
    return [name for name in names if store.records("", [f"spine-{name}"])]


def compressor(store, **settings):
    return Compressor(store=store, scoring_model="none", recall="tool", **settings)


def request(*logs):
    """A history whose logs are large enough to be cut on arrival."""
    return histories.build([histories.run(f"make check{n}", log) for n, log in enumerate(logs)])
