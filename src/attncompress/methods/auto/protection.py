"""Outputs that `auto` leaves whole."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from attncompress.cuts.render import Recall
from attncompress.history.calls import same_file
from attncompress.history.turns import Call, History, Output, Slot
from attncompress.methods.auto.voices import holds_instructions
from attncompress.methods.base import can_cut

SMALL_TOKENS = 125
"""In a smaller output, the notice and a marker would eat most of the saving."""
EDITING_TURNS = 12
"""A file is in use for this many turns after the last write."""
CHANGED_TURNS = 100
"""How far back the changes to a file in use are looked for."""
RECALLED_TURNS = 30
"""Recalled text is in use for this many turns. Cutting it sooner would send the agent round in a circle."""
TASK_CHARS = 4000
"""Documents are looked for in this many characters at a task's end, since clients put their own rules first."""

_DOCUMENT = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.(?:md|txt|rst)\b")
_UNCHANGED = re.compile(r"unchanged since|not (?:been )?(?:changed|modified) since", re.IGNORECASE)


def why_never_cut(output: Output, patterns: Sequence[str]) -> str | None:
    """Why not even `max_context` may cut this output, if that is so. `patterns` are those of the setting `protect`."""
    if output.tokens < SMALL_TOKENS:
        return "too small to be worth a marker"
    if output.analysis(holds_instructions):
        return "it holds instructions or a report"
    if patterns and is_named(output.call, patterns):
        return "the setting protect names it"
    if not can_cut(output):
        return "a cut would break this JSON document"
    return None


def may_cut(output: Output, patterns: Sequence[str]) -> bool:
    return why_never_cut(output, patterns) is None


def is_recalled(output: Output, recall: Recall) -> bool:
    """Whether this output answers a recall, under our name for the tool or command or under the user's own."""
    call = output.call
    if call.purpose.kind == "recall":
        return True
    if not recall.name:
        return False
    return call.name == recall.name or (recall.kind == "command" and recall.name in call.command)


def in_use(history: History, recall: Recall) -> set[Slot]:
    """The outputs that the agent is working with, however old they are.

    These are the latest view of each file that it has just written or that the task names as a document, what it has
    just recalled, and the views that the client has sent it back to.
    """
    turns = history.turns
    files = _files_being_written(history)
    task = " ".join(history.task_texts)
    files.update(_DOCUMENT.findall(task[-TASK_CHARS:].replace("\\", "/")))
    latest_views: dict[str, Slot] = {}
    for output in history.outputs:
        for read in output.call.purpose.reads:
            for path in files:
                if same_file(path, read) and not _is_pointer(output):
                    latest_views[path] = output.slot
    recent = history.outputs_in(len(turns) - RECALLED_TURNS, len(turns))
    recalled = (output.slot for output in recent if is_recalled(output, recall))
    return {*latest_views.values(), *recalled, *pointed_to(history)}


def turns_in_use(history: History, recall: Recall) -> set[int]:
    """The turns that the agent is working with: those with an output in use, and the changes that its views lack."""
    used = {turn for turn, _ in in_use(history, recall)}
    unread = _files_being_written(history)
    for position in reversed(range(len(history.turns))[-CHANGED_TURNS:]):
        for call in reversed(history.turns[position].calls):
            if any(same_file(path, written) for path in unread for written in call.purpose.writes):
                used.add(position)
            unread = {path for path in unread if not any(same_file(path, read) for read in call.purpose.reads)}
    return used


def pointed_to(history: History) -> set[Slot]:
    """The views that a client's recent "unchanged since last read" sends the agent back to."""
    pointed: set[Slot] = set()
    latest_of_file: dict[str, Slot] = {}
    latest_of_call: dict[tuple[str, str], Slot] = {}
    for output in history.outputs:
        for path in output.call.purpose.reads:
            if not _is_pointer(output):
                latest_of_file[path] = output.slot
                latest_of_call[path, output.call.text] = output.slot
            elif output.turn >= len(history.turns) - RECALLED_TURNS and path in latest_of_file:
                pointed.add(latest_of_call.get((path, output.call.text), latest_of_file[path]))
    return pointed


def _files_being_written(history: History) -> set[str]:
    return {path for turn in history.turns[-EDITING_TURNS:] for call in turn.calls for path in call.purpose.writes}


def is_named(call: Call, patterns: Sequence[str]) -> bool:
    names = [call.name, *call.purpose.reads, *call.purpose.writes]
    return any(fnmatchcase(name, glob) or fnmatchcase(name, f"*/{glob}") for name in names for glob in patterns)


def _is_pointer(output: Output) -> bool:
    return output.tokens < SMALL_TOKENS and bool(_UNCHANGED.search(output.text))
