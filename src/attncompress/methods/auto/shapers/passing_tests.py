"""Tests that passed, in a run long enough that nobody reads them one by one."""

import re

from attncompress.methods.auto.lines import Lines

FEWEST_PASSES = 150

_PASSED = re.compile(
    r"\s*(?:[✓✔√] \S|--- PASS: |=== (?:RUN|PAUSE|CONT) |PASS(?:ED)?(?: +[\[\w./]|$)|\(pass\) |\[ +(?:OK|RUN) +\] )"
    r"|ok +(?:\d+ (?!.*# (?:SKIP|TODO))|\S+\s+(?:[\d.]+s|\(cached\))$)|\? +\S+\s+\[no test files\]"
    r"|(?:test )?\S+(?: \(\S+\))? \.\.\. ok$|\S+::.* PASSED\b|\S+\.py \.+ *(?:\[ *\d+%\])?$|\.+ *\[ *\d+%\]$"
)


def noise(lines: Lines) -> list[int]:
    passed = [n for n in range(len(lines)) if _PASSED.match(lines.whole[n])]
    # What a test prints follows the line that starts it.
    quiet = set(passed)
    return [n for n in passed if n + 1 in quiet or "RUN " not in lines.rows[n]] if len(passed) >= FEWEST_PASSES else []
