"""Whole runs, turn by turn. benchmarks/engine_runs.py does the same on recorded ones."""

import pytest

from attncompress import Compressor
from attncompress.engine.choice import DEMO_MODEL
from tests.engine.tiny import FASTEST, needs_attention, tiny_model
from tests.histories import log, requests, run, small_steps, source
from tests.paper.checks import replay_checked


def requests_of(turns):
    """An agent that reads files and runs jobs by turns."""
    steps = [
        run(f"make job{n}", log(16, f"job{n}")) if n % 2 else run(f"cat part{n}.py", source(3, f"part{n}"))
        for n in range(turns)
    ]
    return requests(steps)


def replay(requests, **settings):
    return list(replay_checked(Compressor(method="paper", **settings), requests))


@pytest.mark.parametrize(
    "output", [source(150), log(400, newline=" ") + "\n" + log(300, "other")], ids=["huge", "long"]
)
def test_runs_with_huge_outputs_and_long_lines(output):
    run_of = requests([run("cat a.py", output), *small_steps(4)])
    last = replay(run_of, scoring_model=tiny_model(**FASTEST), scoring_context=2048)[-1].stats
    assert last.sent_tokens < 0.6 * last.raw_tokens


@pytest.mark.parametrize("context", [1024, 32_768])
def test_reuse_selects_the_same_blocks(context, full_precision):
    requests = requests_of(12)
    settings = {"scoring_model": tiny_model(**FASTEST), "scoring_context": context, "window": 5}
    reusing, rereading = (replay(requests, reuse=reuse, **settings) for reuse in (True, False))
    assert reusing[-1].cuts
    assert reusing[-1].stats.windowed == (context == 1024)
    assert [result.messages for result in reusing] == [result.messages for result in rereading]
    assert 2 * sum(r.stats.model_tokens for r in reusing) < sum(r.stats.model_tokens for r in rereading)


@pytest.mark.parametrize("ablation", [{"segmenter": "tokens"}, {"scorer": "random"}, {"schedule": "once"}])
def test_each_ablation_compresses_and_changes_the_selection(ablation):
    requests = requests_of(9)
    settings = {"scoring_model": tiny_model(**FASTEST), "scoring_context": 2048}
    full, ablated = replay(requests, **settings)[-1], replay(requests, **settings | ablation, window=11)[-1]
    assert ablated.messages != full.messages
    assert ablated.stats.raw_tokens - ablated.stats.sent_tokens > 0.5 * (full.stats.raw_tokens - full.stats.sent_tokens)


def test_a_short_run_with_the_real_model(needs_model):
    needs_attention()
    needs_model(DEMO_MODEL)
    results = replay(requests_of(6), scoring_model=DEMO_MODEL, scoring_context=1024)
    last = results[-1].stats
    assert last.sent_tokens < 0.7 * last.raw_tokens
    assert sum(result.stats.model_tokens for result in results) < 2 * last.raw_tokens
