"""Outputs that `auto` leaves whole."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from attncompress.cuts.render import Recall
from attncompress.history.calls import same_file
from attncompress.history.turns import History, Output, Slot
from attncompress.methods.base import can_cut

SMALL_TOKENS = 120
"""Below this, the notice and the markers would eat most of the saving."""
EDITING_TURNS = 12
"""A file counts as being edited for this long after the last write."""

_UNCHANGED = re.compile(r"unchanged since|not (?:been )?(?:changed|modified) since", re.IGNORECASE)


def may_cut(output: Output, patterns: Sequence[str]) -> bool:
    """False for what not even `max_context` may cut: instructions, and what the user protects."""
    if output.tokens < SMALL_TOKENS:
        return False
    purpose = output.call.purpose
    names = [output.call.name, *purpose.reads, *purpose.writes]
    protected = any(fnmatchcase(name, glob) or fnmatchcase(name, f"*/{glob}") for name in names for glob in patterns)
    return not protected and purpose.kind != "instruction" and can_cut(output)


def is_recalled(output: Output, recall: Recall) -> bool:
    """Cutting recalled text would send the agent round in a circle."""
    call = output.call
    named = recall.name and (call.name == recall.name or (recall.kind == "command" and recall.name in call.text))
    return bool(named) or call.purpose.kind == "recall"


def views_in_use(history: History) -> set[Slot]:
    """The latest view of each file that the agent is editing."""
    written = [path for turn in history.turns[-EDITING_TURNS:] for call in turn.calls for path in call.purpose.writes]
    return _latest_views(history.outputs, set(written))


def views_pointed_to(history: History) -> set[Slot]:
    """The views that a client's "unchanged since last read" sends the agent back to."""
    pointed: set[Slot] = set()
    views: dict[str, dict[str, Slot]] = {}
    for output in history.outputs:
        for path in output.call.purpose.reads:
            of_file = views.setdefault(path, {})
            if not _is_pointer(output):
                of_file[output.call.text] = of_file[""] = output.slot
            elif slot := of_file.get(output.call.text) or of_file.get(""):
                pointed.add(slot)
    return pointed


def _latest_views(outputs: Sequence[Output], paths: set[str]) -> set[Slot]:
    latest = {}
    for output in outputs if paths else ():
        for read in () if _is_pointer(output) else output.call.purpose.reads:
            latest.update({path: output.slot for path in paths if same_file(path, read)})
    return set(latest.values())


def _is_pointer(output: Output) -> bool:
    return output.tokens < SMALL_TOKENS and bool(_UNCHANGED.search(output.text))
