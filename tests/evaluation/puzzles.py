"""Three small tasks, and a model that can solve one only if it can see, or recall, one line of an old output.

Each task is to copy a code from docs/codes.txt into app.py. They differ in how much the model reads in between.
"""

import re
from pathlib import Path

from attncompress.cuts.render import NOTICE
from tests.histories import log
from tests.mock_provider import Reply, ToolCall

SMALL, LARGE = "echo checking", "cat docs/other-{}.txt"
BETWEEN = {
    "near": [],  # The line is still in the tail, which no method touches.
    "middle": [SMALL] * 3,  # Past the tail, but within SlidingWindow's 8k tokens.
    "far": [LARGE.format(n) for n in range(4)] + [SMALL] * 2,  # Past both.
}
CODE = re.compile(r"step 77: pinned (\d+)")
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && cat patch.txt"


def write_tasks(folder: Path, names=tuple(BETWEEN)):
    for name in names:
        code = 4100 + len(name)
        files = {
            "task.toml": f'statement = "Puzzle {name}: app.py is out of date."\ntest = "python -S check.py"\n'
            f'language = "{"go" if name == "far" else "c"}"\n',
            "repo/app.py": "VALUE = 0\n",
            "repo/docs/codes.txt": re.sub(r"step 77: moved", f"step 77: pinned {code}", log(160, name)),
            "hidden/check.py": f"import app\nassert app.VALUE == {code}\n",
            **{f"repo/docs/other-{n}.txt": log(160, f"other{n}") for n in range(4)},
        }
        for path, text in files.items():
            (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / path).write_text(text)
    return folder


def puzzle_of(seen):
    return re.search(r"Puzzle (\w+):", str(seen.messages))[1]


def solver(seen):
    """It keeps no state: all that it knows is in the request. With no way to the line, it guesses."""
    said = re.findall(r"Step (\d+)\.", str([message for message in seen.messages if message.get("role") != "user"]))
    step = int(said[-1]) + 1 if said else 0
    reads = ["cat docs/codes.txt", *BETWEEN[puzzle_of(seen)]]
    is_trae = "task_done" in seen.tools
    if step < len(reads):
        return _bash(step, reads[step])
    if step > len(reads):
        return Reply("Done.", [ToolCall("task_done", {})]) if is_trae else _bash(step, SUBMIT)
    found = CODE.search("\n".join(seen.results))
    notice = NOTICE.search(seen.results[0])
    if not found and notice and "attncompress expand" in notice[0] and "Recalling" not in str(seen.messages):
        return Reply("Recalling.", [ToolCall("bash", {"command": f"attncompress expand {notice['id']} --lines 70-80"})])
    return _bash(step, f"echo 'VALUE = {found[1] if found else 1}' > app.py && git diff > patch.txt")


def _bash(step, command):
    return Reply(f"Step {step}.", [ToolCall("bash", {"command": command})])
