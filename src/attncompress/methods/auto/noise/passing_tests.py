"""Tests that passed, in a run long enough that nobody reads them one by one."""

import re
from collections.abc import Sequence

from attncompress.methods.auto.like_lines import outliers
from attncompress.methods.auto.lines import Lines

FEWEST_PASSES = 40
"""An output with fewer lines of passing tests than this is left alone."""
SLOW_MILLISECONDS = 1000
"""A test stays in view if it took this long and is an outlier."""

_PASSED = re.compile(
    r"\s*(?:--- PASS: |=== (?:RUN|PAUSE|CONT) |\(pass\) |\[ +(?:OK|RUN) +\] \w[\w/]*\.\w)"
    r"|ok +\S+\s+(?:[\d.]+s|\(cached\))$|\? +\S+\s+\[no test files\]"
    r"|test\S* (?:\S+ )?\.\.\. ok$|\S+::.* PASSED(?: +\[ *\d+%\])?$|\S+\.py \.+ *(?:\[ *\d+%\])?$|\.+ *\[ *\d+%\]$"
)
# Health checks and deployments print these too, so they count only in the output of a test runner.
_TICKED = re.compile(r"\s*(?:[✓✔√] \S|PASS(?:ED)?(?: +[\[\w./]|$))|ok +\d+ (?!.*# (?:SKIP|TODO))")
_TEST_RUNNER = re.compile(r"^\W*(?:[Tt]ests?(?: Files| Suites)?:? +\d|\d+ passing\b|TAP version)|\.(?:test|spec)\.\w")
_DURATION = re.compile(r"[ (](\d{1,9}(?:\.\d{1,9})?) ?(ms|s)\)?$")
# What a test reports beside its name: a figure, or that it did not simply pass.
_REMARK = re.compile(
    r"\d ?(?:%(?!\])|[nµm]?s\b|[kKMG]i?B\b|\w{1,9}/s)|[:=] ?\d+(?:\.\d+)?$|[(\[](?:retr|flak|skip|slow)"
)


def noise(lines: Lines) -> list[int]:
    """The lines that only say that a test passed. Those with a remark, and those of unusually slow tests, stay."""
    is_test_run = any(map(_TEST_RUNNER.search, lines.whole))
    passed = [n for n, line in enumerate(lines.whole) if _PASSED.match(line) or (is_test_run and _TICKED.match(line))]
    if len(passed) < FEWEST_PASSES:
        return []
    quiet = {n for n in passed if not _REMARK.search(_DURATION.sub("", lines.whole[n]))}
    times = [_milliseconds(lines.whole[n]) or 0 for n in passed]
    quiet -= {passed[position] for position in outliers(times) if times[position] >= SLOW_MILLISECONDS}
    # A line that starts a test stays if the test printed something, to show whose output follows.
    return [n for n in sorted(quiet) if n + 1 in quiet or "RUN " not in lines.rows[n]]


def describe(rows: Sequence[str]) -> str:
    """The words of the marker for these lines, with the range of the tests' durations if they give any."""
    times = [time for time in map(_milliseconds, rows) if time is not None]
    if not times:
        return "passing tests"
    return f"passing tests, {min(times):.0f} to {max(times):.0f} ms"


def _milliseconds(line: str) -> float | None:
    duration = _DURATION.search(line)
    if not duration:
        return None
    amount, unit = duration.groups()
    return float(amount) * 1000 if unit == "s" else float(amount)
