from attncompress import Compressor
from attncompress.methods.auto import build
from attncompress.methods.auto.policy import EditPolicy
from attncompress.settings import load_settings
from tests.histories import Step, Use, requests, source

MODEL, BOUND = "claude-sonnet-4-5", "claude-opus-5-5"


FOLDS_ALL = EditPolicy(fold_from_tokens=0, fold_look_up_weight=0, crowded_look_up_weight=0, least_fold_tokens=0)
"""Folds every old turn that the rules allow, whatever look-ups that may cause."""


def auto(policy=None, **settings):
    return Compressor(method=build(load_settings(**settings), policy=policy), scoring_model="none", **settings)


def replay(steps, format="chat", model=MODEL, **settings):
    compressor = auto(**settings)
    return [compressor.compress(request, model=model) for request in requests(steps, format)]


def read(path, text, **rest):
    return Step([Use(text, {"path": path}, "read")], **rest)


def write(path):
    return Step([Use("Done.", {"path": path, "old": "a", "new": "b"}, "edit")])


def reading(count, name="mod", functions=25, **rest):
    """Turns of about 1,800 tokens, none of which can be cut on arrival."""
    return [read(f"{name}{n}.py", source(functions, f"{name}{n}"), **rest) for n in range(count)]


def numbered(text, first=1):
    return "".join(f"{n:6}\t{line}" for n, line in enumerate(text.splitlines(True), first))


def cut_turns(result):
    return [cut.slot[0] for cut in result.cuts]


def edited_at(results):
    return [turns for turns, result in enumerate(results, 1) if result.stats.edited]
