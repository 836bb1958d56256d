"""The dollars are the recorded tokens at list prices, and each lands in the part that caused it."""

import pytest
from pytest import approx

from attncompress.history.turns import Call
from attncompress.spend.labels import label
from tests.logs.clients import entry, write
from tests.spend.logs import LONG_WRITE, OUTPUT, PREFIX, READ, RETURNED, SAID, STEP, WRITE, session, spend


@pytest.fixture
def split(tmp_path):
    def read(entries):
        found = spend(write(tmp_path / "a.jsonl", entries))
        assert sum(found["parts"].values()) == approx(found["total_usd"])
        assert min(found["parts"].values()) >= 0
        return found

    return read


@pytest.mark.parametrize(("long", "price"), [(False, WRITE), (True, LONG_WRITE)])
def test_a_part_pays_for_its_writing_and_for_each_request_that_carries_it(split, long, price):
    found = split(session(long=long))
    assert found["tokens"] == {"input": 0, "cache_read": 36_300, "cache_write": 16_300, "output": 400}
    carried = 3 * price + (2 + 1) * READ
    assert {part: usd for part, usd in found["parts"].items() if usd > 1e-9} == {
        "fixed_prefix": approx(PREFIX * (price + 3 * READ)),
        "tool_output": approx(RETURNED * carried),
        "calls": approx(SAID * (4 * OUTPUT + carried)),
    }
    assert list(found["tool_output"]) == ["Bash: git diff"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"misses": {3: 600}}, "idle"),
        ({"misses": {3: 10}}, "other"),
        ({"misses": {3: 600}, "long": True}, "other"),
        ({"misses": {3: 10}, "models": {3: "claude-sonnet-4-20250514"}}, "model switched"),
    ],
)
def test_a_miss_costs_what_a_hit_would_have_saved(split, options, cause):
    price = LONG_WRITE if options.get("long") else WRITE
    assert split(session(**options))["cache_misses"] == {cause: approx((PREFIX + 2 * STEP) * (price - READ))}


def test_output_that_the_log_does_not_show_is_thinking(split):
    entries = session(requests=1)
    entries[1]["message"]["content"].insert(0, {"type": "thinking", "thinking": "", "signature": "s"})
    entries[1]["message"]["usage"]["output_tokens"] = 5000
    assert split(entries)["parts"]["thinking"] == approx(5000 * OUTPUT, rel=0.01)


def test_a_context_that_shrinks_loses_tool_output_and_keeps_its_prefix(split):
    entries = session(requests=5)
    entries[-2]["message"]["usage"] |= {"cache_read_input_tokens": PREFIX, "cache_creation_input_tokens": 2 * STEP}
    found = split(entries)
    assert found["parts"]["fixed_prefix"] == approx(PREFIX * (WRITE + 4 * READ))
    assert list(found["cache_misses"]) == ["history shortened"]


def test_a_rewound_reply_is_paid_for(split):
    found = split([*session(requests=2), entry("again", "a-0-out", "No, the other kiln.")])
    assert found["parts"]["other_requests"] == approx(PREFIX * READ + STEP * WRITE + SAID * OUTPUT)


@pytest.mark.parametrize(
    ("tool", "arguments", "name"),
    [
        ("Bash", {"command": "cd app && KEY=hunter2 sudo /bin/git -C x log -5 | head"}, "Bash: git log"),
        ("Bash", {"command": "mysql -phunter2 shop"}, "Bash: mysql"),
        ("Bash", {"command": "ghp_" + "a1B2" * 9}, "Bash"),
        ("shell", {"command": ["bash", "-lc", "cargo test -q"]}, "shell: cargo test"),
        ("exec", {"input": 'const r = await tools.exec_command({cmd: "rg kiln"}); text(r)'}, "exec: rg"),
        ("exec", {"input": "await tools.view_image({path: 'a.png'})"}, "exec: view_image"),
        ("apply_patch", {"input": "*** Begin Patch\nprivate words"}, "apply_patch"),
        ("Read", {"file_path": "/private/a.py"}, "Read"),
    ],
)
def test_a_label_names_the_program_and_no_argument(tool, arguments, name):
    assert label(Call(tool, arguments)) == name
