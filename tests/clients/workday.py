"""Five prompts in a client's terminal interface, with and without all that a live client asks on the side."""

import json
import re
from dataclasses import dataclass, field
from itertools import pairwise

from tests.histories import source
from tests.mock_provider import Reply
from tests.mock_provider.provider import OUTPUT_PRICE
from tests.mock_provider.script import blocks_of

TASKS = 5
STEPS = 24
SMALL_WRITE = 3000
"""Tokens. One step, or one question on the side, writes less than this to the cache."""

_PROMPT = re.compile(r"Work on part (\d)")


def prompt(task):
    return f"Work on part {task}"


@dataclass
class Model:
    """Plays the agent: it reads files for each prompt, and thinks before each step."""

    shell: object
    is_side: object
    """Tells a side request, by what the client is known to write."""
    answer_side: object = lambda seen: "Run the tests"
    special: dict = field(default_factory=dict)
    """Calls to make in place of the usual one, by task and step."""
    main: list = field(default_factory=list)
    side: list = field(default_factory=list)
    thoughts: list = field(default_factory=list)
    """Of the task in hand."""
    lost: list = field(default_factory=list)
    """Thoughts of the task in hand that a request lacked."""
    task: int = -1
    finished: int = 0

    def __call__(self, seen):
        if self.is_side(seen):
            self.side.append(seen)
            return self.answer_side(seen)
        self.main.append(seen)
        asked = _PROMPT.findall(last_user_message(seen))
        if asked and int(asked[-1]) > self.task:
            self.task, self.thoughts = int(asked[-1]), []
        self.lost += [thought for thought in self.thoughts if thought.encode() not in seen.raw]
        step = len(self.thoughts)
        self.thoughts.append(f"Step {step} of part {self.task}.")
        thinking = self.thoughts[-1] + " Let me think it over." * 20
        if step >= STEPS:
            self.finished = self.task + 1
            return Reply("That part is done.", thinking=thinking)
        command = f"cat part{self.task}_{step}.py" if step % 3 else f"echo checked {self.task} {step}"
        return Reply(calls=[self.special.get((self.task, step)) or self.shell(command)], thinking=thinking)


def last_user_message(seen):
    return json.dumps(blocks_of([message for message in seen.messages if message.get("role") == "user"][-1]))


def write_project(stage):
    for task in range(TASKS):
        for step in range(STEPS):
            stage.write(f"project/part{task}_{step}.py", source(14, f"part{task}_{step}"))


def work_on(terminal, model, task):
    terminal.enter(prompt(task))
    terminal.wait_until(lambda: model.finished > task)
    terminal.settle()


def bill(requests):
    return sum(seen.cost + OUTPUT_PRICE * seen.output_tokens for seen in requests)


def count_edits(model):
    """Check that nothing but an edit rewrote the cache, and count the edits."""
    edits = 0
    for before, after in pairwise(model.main):
        is_edit = after.results[: len(before.results)] != before.results or thinking_in(after) < thinking_in(before)
        edits += is_edit
        assert is_edit or after.usage.total - after.usage.read < SMALL_WRITE
    with_history = [seen for seen in model.side if seen.results]
    assert all(seen.usage.total - seen.usage.read < SMALL_WRITE for seen in with_history)
    return edits


def thinking_in(seen):
    return len(re.findall(rb"Step \d+ of part", seen.raw))


def check_held_out(stage, play):
    """A lively session that is held out goes uncut, and counts once, with each of its prompts."""
    model = play(stage.command(options=["--holdout=1"]), True)
    assert not count_edits(model)
    [session] = stage.report("stats", "--holdout")["sessions"]
    assert session["held_out"] and session["prompts"] == TASKS
    # A request for a title may come before the session is known.
    assert 0 <= len(model.main + model.side) - session["requests"] <= 2
    assert stage.report("show")["edits"]


def compare(stage, play):
    """`play(command, lively)` works through the prompts, with side requests if `lively`, and returns its model."""
    savings = {}
    for lively in (False, True):
        direct = play([stage.program], lively)
        wrapped = play(stage.command(options=[f"--store=../{lively}.db"]), lively)
        assert not wrapped.lost and not any(seen.dropped or seen.error for seen in wrapped.main + wrapped.side)
        savings[lively] = 1 - bill(wrapped.main + wrapped.side) / bill(direct.main + direct.side)
        edits = count_edits(wrapped)
        assert edits
        print(f"lively={lively}: {edits} edits, {len(wrapped.side)} side requests, saved {savings[lively]:.1%}")
    assert savings[True] > savings[False] - 0.01 and savings[False] > 0
