"""Record the history that `attncompress demo` compresses.

The agent's turns are scripted below. The outputs are real: each command runs in a copy of this package, in which
one bug has been planted.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "src" / "attncompress"
RIGHT, WRONG = "_line_start(text, last + 1))", "_line_start(text, last))"

TASK = "`attncompress expand ID --lines 3-5` prints only lines 3 and 4. The last line of a range is lost. Fix it."
TURNS = [
    ("I will start with the layout of the package.", "wc -l attncompress/*.py attncompress/cli/*.py"),
    ("Now, the code that handles the end of a range.", "cd attncompress; grep -nw -e last -e end cuts/*.py | head -32"),
    ("The bound `high` in excerpt.py looks odd. First, how it is called.", "cat attncompress/compressor.py"),
    (
        "`expand` passes the range on as it is, and `excerpt` stops at the start of `last`. To reproduce:",
        r"""python -c 'from attncompress.cuts.excerpt import excerpt; print(repr(excerpt("a\nb\nc\nd\ne\n", 3, 5)))'""",
    ),
    (
        "Line 5 is lost. Before I fix `high`: who else calls `excerpt`?",
        "grep -rn 'excerpt(' attncompress",
    ),
]


def record(folder: Path) -> Iterator[dict[str, object]]:
    copy = shutil.copytree(PACKAGE, folder / "attncompress", ignore=shutil.ignore_patterns("__pycache__", "demo.*"))
    source = (copy / "cuts/excerpt.py").read_text(encoding="utf-8")
    assert RIGHT in source, "excerpt.py has changed: plant another bug"
    (copy / "cuts/excerpt.py").write_text(source.replace(RIGHT, WRONG), encoding="utf-8")
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}", "PYTHONDONTWRITEBYTECODE": "1"}
    yield {"role": "user", "content": TASK}
    for number, (said, command) in enumerate(TURNS):
        output = subprocess.check_output(["bash", "-c", command], cwd=folder, env=env, text=True)
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        yield {"role": "assistant", "content": said, "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": call["id"], "content": output}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        messages = list(record(Path(temporary)))
    (PACKAGE / "cli" / "demo.json").write_text(json.dumps(messages, indent=1) + "\n", encoding="utf-8")
