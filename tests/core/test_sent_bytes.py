"""What `auto` and `paper` send for fixed conversations, under the constants that ship.

A change to the code's structure must leave these fingerprints as they are. A change of behaviour replaces them.
"""

import hashlib
import json
import random

import pytest

from attncompress import Compressor
from tests.core.scenarios import long_conversation
from tests.engine.tiny import FASTEST, reader_for, tiny_model
from tests.histories import Step, build, run, source

CACHED = {"type": "ephemeral"}


def request(steps, format, model):
    if format == "anthropic":
        return {"model": model, "messages": build(steps, format), "cache_control": CACHED}
    return {"model": model, "input" if format == "responses" else "messages": build(steps, format)}


def fingerprint(start, steps, format, model):
    """Play the steps with usage, pauses, retries, side requests, fall-backs, restarts and a refusal as too long."""
    pick, sent, compressor, now, cached = random.Random(0), hashlib.sha256(), start(), 0, 0
    for count in range(1, len(steps) + 1):
        body = request(steps[:count], format, model)
        now += pick.choices([20, 1000, 9000], weights=[95, 4, 1])[0]
        event = pick.choices(["none", "retry", "side", "hold", "restart"], weights=[80, 5, 6, 3, 6])[0]
        if event == "restart":
            compressor = start()
        if event == "retry":
            compressor.compress(body, at=now - 1)
        if event == "side":
            asked = Step(steps[count - 1].uses, steps[count - 1].said, steps[count - 1].thinking, "[SUGGESTION MODE]")
            side = compressor.compress(request([*steps[: count - 1], asked], format, model), at=now - 1)
            sent.update(json.dumps(side.body).encode())
        result = (compressor.hold if event == "hold" else compressor.compress)(body, at=now)
        if count == len(steps) - 5:
            result = compressor.compress(body, at=now, too_long=2)
        text = json.dumps(result.body)
        sent.update(text.encode())
        size = 3000 + round(1.2 * result.stats.sent_tokens) + 400 * (text.count('"sig"') + text.count('"opaque"'))
        read = max(min(cached, size) - result.stats.rewritten_tokens, 3000)
        usage = {"cache_read_tokens": read, "cache_write_tokens": size - read, "output_tokens": 450}
        compressor.observe(result, input_tokens=size, **usage)
        cached = size
    return sent.hexdigest()[:12]


AUTO = [
    ("anthropic", "claude-opus-4-6", {}, "87481dfce192"),
    ("anthropic", "claude-opus-5-5", {}, "4b38e0e3e532"),
    ("responses", "gpt-5.5", {}, "970a757bd40e"),
    ("responses", "gpt-6.2-astra", {"recall": "none"}, "0277c8d27878"),
    ("chat", "deepseek-chat", {"max_context": 30_000}, "7b1fb893ef47"),
    ("chat", "claude-opus-5-5", {"max_context": 40_000, "ratio": 0.2}, "be11507bc214"),
    ("anthropic", "claude-opus-5-5", {"thinking": "keep", "arrival": "all"}, "c97133ab083e"),
    ("chat", "claude-opus-5-5", {"edits": "always", "tail": 20}, "e5f84bcf7023"),
    ("anthropic", "claude-sonnet-4-5", {"fold": "never"}, "c30a8a0e5b00"),
]


@pytest.mark.parametrize("case", range(len(AUTO)))
def test_auto(case):
    format, model, settings, expected = AUTO[case]
    steps = long_conversation(case, 40 if "edits" in settings else 130)
    assert fingerprint(lambda: Compressor(**{"recall": "tool", **settings}), steps, format, model) == expected


def test_paper():
    settings = {"method": "paper", "scoring_model": tiny_model(**FASTEST), "scoring_context": 1024, "window": 3}
    reader = reader_for(settings["scoring_model"], scoring_context=1024)
    steps = [run(f"cat part{n}.py", source(4, f"part{n}"), thinking=True) for n in range(10)]
    assert (
        fingerprint(lambda: Compressor(reader=reader, **settings), steps, "anthropic", "claude-opus-5-5")
        == "a44e81aaf595"
    )
