"""Recorded runs, turn by turn. benchmarks/engine_runs.py does all of them."""

import json

import pytest

from attncompress import Compressor, formats
from tests.engine.tiny import FASTEST, needs_attention, tiny_model
from tests.paper.checks import replay_checked


def requests_of(recorded, name):
    messages = json.loads((recorded / "runs" / "dev" / f"{name}.json").read_text(encoding="utf-8"))["messages"]
    return [messages[: turn.start] for turn in formats.parse(messages, None).history.turns]


def replay(requests, **settings):
    return list(replay_checked(Compressor(method="paper", **settings), requests))


@pytest.mark.parametrize("name", ["swesmith-moto", "codex-git-sync-3ab5c1"])
def test_runs_with_huge_outputs_and_long_lines(recorded, name):
    last = replay(requests_of(recorded, name), scoring_model=tiny_model(**FASTEST), scoring_context=2048)[-1].stats
    assert last.sent_tokens < 0.6 * last.raw_tokens


@pytest.mark.parametrize("context", [1024, 32_768])
def test_reuse_selects_the_same_blocks(recorded, context, full_precision):
    requests = requests_of(recorded, "sweagent-pandas-53652")[:15]
    settings = {"scoring_model": tiny_model(**FASTEST), "scoring_context": context, "window": 5}
    reusing, rereading = (replay(requests, reuse=reuse, **settings) for reuse in (True, False))
    assert reusing[-1].cuts
    assert reusing[-1].stats.windowed == (context == 1024)
    assert [result.messages for result in reusing] == [result.messages for result in rereading]
    assert 2 * sum(r.stats.model_tokens for r in reusing) < sum(r.stats.model_tokens for r in rereading)


@pytest.mark.parametrize("ablation", [{"segmenter": "tokens"}, {"scorer": "random"}, {"schedule": "once"}])
def test_each_ablation_compresses_and_changes_the_selection(recorded, ablation):
    requests = requests_of(recorded, "swesmith-dataset")[:9]
    settings = {"scoring_model": tiny_model(**FASTEST), "scoring_context": 2048}
    full, ablated = replay(requests, **settings)[-1], replay(requests, **settings | ablation, window=11)[-1]
    assert ablated.messages != full.messages
    assert ablated.stats.raw_tokens - ablated.stats.sent_tokens > 0.5 * (full.stats.raw_tokens - full.stats.sent_tokens)


def test_a_short_run_with_the_real_model(recorded):
    needs_attention()
    results = replay(requests_of(recorded, "openhands-gpt4o-mypy-15976-0"), device="cpu", scoring_context=1024)
    last = results[-1].stats
    assert last.sent_tokens < 0.7 * last.raw_tokens
    assert sum(result.stats.model_tokens for result in results) < 2 * last.raw_tokens
