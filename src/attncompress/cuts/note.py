"""The note that stands for folded turns.

It is sent in the user's role, so it quotes no output: a file or a web page must not gain the user's voice. It holds
only the agent's own paths and commands, and numbers and statuses that are parsed from their results.

A note is not stored, but written again from each request. Any change to what it says therefore costs running sessions
their cache once, and a bound model its thinking. tests/core/test_note.py holds its text.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from attncompress.cuts.render import Recall
from attncompress.history.deeds import deed_of
from attncompress.history.outcomes import Outcome, outcome_of, polled_process
from attncompress.history.text import ID_LENGTH
from attncompress.history.turns import Output

TAG = "automatic-record"
NOTE = re.compile(rf'<{TAG} id="(?P<id>[a-z2-7]{{{ID_LENGTH}}})">')
"""Matches the line that opens a note."""

USUAL_CHARS = 1600
"""Files that were only read are named until the note is this long."""
MOST_COMMANDS = 16
"""Beyond this many, the oldest commands that went well are only counted."""
LONGEST_PATH = 200

_ODD_CHARACTERS = re.compile(r"[\s\x00-\x1f]+")
_TAG_OPENING = re.compile(r"<(?=/?[A-Za-z][\w-]*[ >])")


@dataclass(frozen=True, kw_only=True)
class _Run:
    """The last time that one command or tool was run."""

    name: str
    number: int
    """Of the call that brought its outcome, counted from 1."""
    outcome: Outcome
    is_check: bool
    earlier_failures: int

    @property
    def went_well(self) -> bool:
        return not (self.outcome.is_doubtful or self.outcome.process or self.earlier_failures)


def note_for(results: Sequence[Output], id: str, recall: Recall) -> str:
    """The note for the calls that had these results."""
    runs = _runs(results)
    calls = "1 tool call" if len(results) == 1 else f"{len(results)} tool calls"
    lines = [f'<{TAG} id="{id}">', f"Not from the user. You made {calls} here, since removed to save space."]
    lines += _changed_files(results)
    lines += _listed("Ran", [run for run in runs if not run.is_check])
    lines += _listed("Last result of each check", [run for run in runs if run.is_check])
    ending = [
        f"For the output of call #N, {recall.request(f'{id}.N')}. Without .N that lists or searches them all.",
        f"</{TAG}>",
    ]
    lines += _read_files(results, room=USUAL_CHARS - sum(map(len, lines + ending)))
    return "\n".join(lines + ending)


def _changed_files(results: Sequence[Output]) -> list[str]:
    """One line for the files that were changed, and one for those whose last change failed."""
    changed: dict[str, int] = {}
    failed: dict[str, int] = {}
    for number, result in enumerate(results, 1):
        deed = result.analysis(deed_of)
        for path in deed.changed:
            # Where a script also ran something, its exit code does not tell whether the file was written.
            if not deed.command and result.analysis(outcome_of).failed:
                failed[path] = number
            else:
                changed[path] = number
                failed.pop(path, None)
    headed = (("Changed", changed), ("Failed to change", failed))
    return [f"{heading}: {', '.join(_numbered(paths))}" for heading, paths in headed if paths]


def _read_files(results: Sequence[Output], room: int) -> list[str]:
    """A line for the files that were read, the latest ones if not all fit in `room` characters."""
    read: dict[str, int] = {}
    for number, result in enumerate(results, 1):
        if not result.analysis(outcome_of).is_error:
            for path in result.call.purpose.reads:
                read.pop(path, None)
                read[path] = number
    named = _numbered(read)
    while named and sum(map(len, named)) > room:
        del named[0]
    if not named:
        return []
    others = len(read) - len(named)
    return [f"Read: {', '.join(named)}" + (f", and {others} more" if others else "")]


def _numbered(paths: dict[str, int]) -> list[str]:
    return [f"{_as_text(path[-LONGEST_PATH:])} (#{number})" for path, number in paths.items()]


def _runs(results: Sequence[Output]) -> list[_Run]:
    """The last run of each command, and of each tool that is not known to only look, in their order."""
    runs: dict[str, _Run] = {}
    by_process: dict[str, str] = {}
    for number, result in enumerate(results, 1):
        deed = result.analysis(deed_of)
        call = result.call
        is_other_tool = call.purpose.kind == "run" and not (call.command or call.purpose.reads)
        process = polled_process(call) if call.purpose.kind == "run" and not deed.command else ""
        polled = by_process.get(process)
        if polled:
            run = replace(runs[polled], number=number, outcome=result.analysis(outcome_of))
        elif deed.command or process or is_other_tool:
            name = _name(deed.command, process=process, tool=call.name)
            before = runs.get(name)
            failures = before.earlier_failures + before.outcome.is_doubtful if before else 0
            outcome = result.analysis(outcome_of)
            run = _Run(name=name, number=number, outcome=outcome, is_check=deed.is_check, earlier_failures=failures)
        else:
            continue
        runs[run.name] = run
        if run.outcome.process:
            by_process[run.outcome.process] = run.name
    return sorted(runs.values(), key=lambda run: run.number)


def _name(command: str, *, process: str, tool: str) -> str:
    if command:
        return f"`{_as_text(command)}`"
    return f"the process {process[:20]}, started earlier" if process else f"the tool {_as_text(tool)}"


def _listed(heading: str, runs: Sequence[_Run]) -> list[str]:
    named = [run for position, run in enumerate(runs) if len(runs) - position <= MOST_COMMANDS or not run.went_well]
    if not named:
        return []
    lines = [f"{heading}:", *(f"- {run.name} (#{run.number}){_ending(run)}" for run in named)]
    if len(named) < len(runs):
        lines.append(f"- {len(runs) - len(named)} earlier ones, none of which reported an error")
    return lines


def _ending(run: _Run) -> str:
    """How a run ended, in words that claim no more than its result shows."""
    outcome = run.outcome
    words = [f"{count} {name}" for name, count in outcome.totals]
    if outcome.process:
        words.append(f"was still running, with id {outcome.process}")
    elif outcome.exit_code is not None:
        words.append(f"exit code {outcome.exit_code}")
    elif outcome.is_error:
        words.append("failed")
    elif outcome.is_silent and run.is_check:
        words.append("no output")
    if outcome.shows_error and not (outcome.failed or outcome.totals):
        words.append("printed an error")
    if run.earlier_failures:
        words.append(f"after {run.earlier_failures} earlier {'failure' if run.earlier_failures == 1 else 'failures'}")
    return f": {', '.join(words)}" if words else ""


def _as_text(quoted: str) -> str:
    """A path or a command on one line, and unable to close the note or to open a tag of the client's."""
    return _TAG_OPENING.sub("< ", _ODD_CHARACTERS.sub(" ", quoted))
