"""A reply that took several runs of a model costs what they would as separate requests."""

import pytest

from tests.logs.clients import write
from tests.spend.logs import MODEL, OUTPUT, READ, WRITE, session, spend

OTHER_MODEL, OTHER_INPUT, OTHER_OUTPUT = "claude-opus-4-5", 5e-6, 25e-6
INPUT = 3e-6
FIRST = {"type": "message", "cache_creation_input_tokens": 10_000, "output_tokens": 100}
SECOND = {"type": "message", "cache_read_input_tokens": 10_000, "input_tokens": 500, "output_tokens": 200}
FIRST_USD = 10_000 * WRITE + 100 * OUTPUT
SECOND_USD = 10_000 * READ + 500 * INPUT + 200 * OUTPUT
SIDE = {"input_tokens": 60_000, "output_tokens": 3000}
ADVISOR = {"type": "advisor_message", "model": OTHER_MODEL, **SIDE}
COMPACTION = {"type": "compaction", **SIDE}
FALLBACK = {"type": "fallback_message", "model": OTHER_MODEL, **SIDE}
SIDE_USD = 60_000 * INPUT + 3000 * OUTPUT
OTHER_USD = 60_000 * OTHER_INPUT + 3000 * OTHER_OUTPUT


def summed(*iterations):
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    return {name: sum(iteration.get(name, 0) for iteration in iterations) for name in names}


@pytest.mark.parametrize(
    ("top_level", "iterations", "by_model", "on_the_side"),
    [
        ([FIRST, SECOND], [FIRST, ADVISOR, SECOND], {MODEL: FIRST_USD + SECOND_USD, OTHER_MODEL: OTHER_USD}, OTHER_USD),
        ([FIRST], [COMPACTION, FIRST], {MODEL: SIDE_USD + FIRST_USD}, SIDE_USD),
        ([FIRST], [COMPACTION, COMPACTION, FIRST], {MODEL: 2 * SIDE_USD + FIRST_USD}, 2 * SIDE_USD),
        ([], [COMPACTION], {MODEL: SIDE_USD}, SIDE_USD),
        ([FALLBACK], [FIRST, FALLBACK], {MODEL: FIRST_USD, OTHER_MODEL: OTHER_USD}, 0),
        ([FIRST], [FIRST], {MODEL: FIRST_USD}, 0),
        ([FIRST], [], {MODEL: FIRST_USD}, 0),
        ([FIRST], None, {MODEL: FIRST_USD}, 0),
    ],
    ids=["advisor", "compaction", "two alike", "compaction alone", "fallback", "one", "empty", "null"],
)
def test_each_iteration_is_billed_once_at_its_own_price(tmp_path, top_level, iterations, by_model, on_the_side):
    entries = session(requests=1)
    entries[1]["message"]["usage"] = summed(*top_level) | {"iterations": iterations}
    for name in ("session.jsonl", "copy.jsonl"):
        write(tmp_path / name, entries)
    figures = spend(tmp_path, sample=1)
    assert {model: sums["usd"] for model, sums in figures["models"].items()} == pytest.approx(by_model)
    assert figures["parts"].get("other_requests", 0) == pytest.approx(on_the_side)
    assert sum(figures["parts"].values()) == pytest.approx(figures["total_usd"])
