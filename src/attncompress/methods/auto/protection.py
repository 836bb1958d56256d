"""Outputs that `auto` leaves whole."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from attncompress.cuts.render import Recall
from attncompress.history.calls import same_file
from attncompress.history.turns import History, Output, Slot
from attncompress.methods.auto.voices import holds_instructions
from attncompress.methods.base import can_cut

SMALL_TOKENS = 125
"""Below this, the notice and a marker would eat most of the saving."""
EDITING_TURNS = 12
"""A file is in work for this long after the last write."""
RECALLED_TURNS = 30
"""Cutting recalled text any sooner would send the agent round in a circle."""
TASK_CHARS = 4000
"""Clients put their own rules before what the person wrote."""

_DOCUMENT = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.(?:md|txt|rst)\b")
_UNCHANGED = re.compile(r"unchanged since|not (?:been )?(?:changed|modified) since", re.IGNORECASE)


def may_cut(output: Output, patterns: Sequence[str]) -> bool:
    """False for what not even `max_context` may cut: instructions, and what the user protects."""
    if output.tokens < SMALL_TOKENS or output.analysis(holds_instructions):
        return False
    purpose = output.call.purpose
    names = [output.call.name, *purpose.reads, *purpose.writes] if patterns else []
    protected = any(fnmatchcase(name, glob) or fnmatchcase(name, f"*/{glob}") for name in names for glob in patterns)
    return not protected and can_cut(output)


def is_recalled(output: Output, recall: Recall) -> bool:
    """A user's own name for the recall tool or command counts too."""
    call = output.call
    named = recall.name and (call.name == recall.name or (recall.kind == "command" and recall.name in call.command))
    return bool(named) or call.purpose.kind == "recall"


def in_use(history: History, recall: Recall) -> set[Slot]:
    """The latest view of each file in work or named document, and what was just pointed to or recalled."""
    turns = history.turns
    written = {path for turn in turns[-EDITING_TURNS:] for call in turn.calls for path in call.purpose.writes}
    asked = next((" ".join(turn.user_texts) for turn in reversed(turns) if turn.ends_task), history.task)
    written.update(_DOCUMENT.findall(asked[-TASK_CHARS:].replace("\\", "/")))
    latest = {
        path: output.slot
        for output in (history.outputs if written else ())
        for read in output.call.purpose.reads
        for path in written
        if same_file(path, read) and not _is_pointer(output)
    }
    recalled = (o.slot for o in history.outputs_in(len(turns) - RECALLED_TURNS, len(turns)) if is_recalled(o, recall))
    return {*latest.values(), *recalled, *pointed_to(history)}


def pointed_to(history: History) -> set[Slot]:
    """The views that a recent "unchanged since last read" sends the agent back to."""
    pointed: set[Slot] = set()
    views: dict[str, dict[str, Slot]] = {}
    for output in history.outputs:
        for path in output.call.purpose.reads:
            of_file = views.setdefault(path, {})
            if not _is_pointer(output):
                of_file[output.call.text] = of_file[""] = output.slot
            elif output.turn >= len(history.turns) - RECALLED_TURNS:
                pointed.update(filter(None, [of_file.get(output.call.text) or of_file.get("")]))
    return pointed


def _is_pointer(output: Output) -> bool:
    return output.tokens < SMALL_TOKENS and bool(_UNCHANGED.search(output.text))
