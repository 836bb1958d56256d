"""What the engine's benchmarks share. Run each from the repository's root, as `python -m benchmarks.engine_...`."""

import resource
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from attncompress import Compressor
from attncompress.engine import LocalReader
from attncompress.engine.choice import DEMO_MODEL
from attncompress.formats import APIS, Request
from attncompress.lab.bench.corpus import load_runs
from attncompress.methods.context import Context
from attncompress.replay.run import Run
from attncompress.settings import load_settings
from attncompress.store.sent import SentRequest
from tests.engine.tiny import save_tiny_model, train_tokenizer

VOCABULARY = 4096


def runs_in(paths):
    logs = load_runs([Path(path) for path in paths], None, lambda why: print(why, file=sys.stderr))
    return {Path(log.name).stem: Run.of(log) for log in logs}


def context_of(history, settings, decision=None):
    """What a method is given for this history, after a request that was sent with this decision."""
    request = Request([], APIS["chat"], history, [])
    hashes = dict.fromkeys(["conversation", "action_hash", "content_hash", "stem_hash", "settings_hash"], "")
    previous = decision and SentRequest(**hashes, turns=0, sent_at=0, decision=decision, output_ids=[])
    return Context(request=request, settings=settings, previous=previous)


@contextmanager
def random_model(runs, architecture="llama", **config):
    """A folder with random weights. Its tokenizer is learnt from the runs, so token counts are close to real ones."""
    texts = [output.text for run in runs for output in run.history.outputs]
    texts += [turn.action for run in runs for turn in run.history.turns]
    with tempfile.TemporaryDirectory() as folder:
        yield save_tiny_model(folder, architecture, tokenizer=train_tokenizer(texts, VOCABULARY), **config)


@contextmanager
def paper(**settings):
    """A compressor with an empty store and KV cache, and its reader, already loaded."""
    settings = {"scoring_model": DEMO_MODEL} | settings
    reader = LocalReader(load_settings(**settings))
    reader.info()
    with (
        tempfile.TemporaryDirectory() as folder,
        Compressor(method="paper", store=f"{folder}/store.db", reader=reader, **settings) as compressor,
    ):
        yield compressor, reader


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
