from attncompress import Compressor
from tests.histories import Step, Use, requests

MODEL = "claude-sonnet-4-5"


def auto(**settings):
    return Compressor(scoring_model="none", **settings)


def replay(steps, format="chat", model=MODEL, **settings):
    compressor = auto(**settings)
    return [compressor.compress(request, model=model) for request in requests(steps, format)]


def read(path, text, **rest):
    return Step([Use(text, {"path": path}, "read")], **rest)


def write(path):
    return Step([Use("Done.", {"path": path, "old": "a", "new": "b"}, "edit")])


def cut_turns(result):
    return [cut.slot[0] for cut in result.cuts]


def edited_at(results):
    return [turns for turns, result in enumerate(results, 1) if result.stats.edited]
