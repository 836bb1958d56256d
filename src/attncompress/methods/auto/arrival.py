"""Cuts that are made before an output is first sent, and so never disturb a cache or bound reasoning.

They are a pure function of the history, by text signals alone, so that they come out the same if the store is
lost. Any change to what they keep, the text weights included, is a new VERSION: tests/auto/test_arrival.py holds
its fingerprint. Conversations that the store knows are not affected, because it keeps what was sent.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from attncompress.cuts.render import Cut, Recall, render
from attncompress.history.turns import History, Output, Slot
from attncompress.methods.auto.outlines import landmarks
from attncompress.methods.auto.protect import is_recalled, may_cut
from attncompress.methods.auto.references import find_references
from attncompress.methods.auto.scorers.text import score_lines
from attncompress.methods.auto.selection import LEAST_SAVING, Candidate, price_to_fit
from attncompress.methods.base import Terms
from attncompress.settings import Settings

VERSION = 2

LOG_TOKENS, LOG_SHARE = 1500, 0.15
FILE_TOKENS, FILE_SHARE = 3500, 0.3
"""An output over this size is cut down to it, or to this share if that is more."""
QUERY_TURNS = 3
LOOK_BACK = 80
"""Outputs that are searched for repeats."""


def cut_on_arrival(
    history: History, outputs: Iterable[Output], cuts: Mapping[Slot, Cut], terms: Terms, settings: Settings
) -> dict[Slot, Cut]:
    """`cuts`, with those of these outputs made anew."""
    result, recall = dict(cuts), terms.recall
    for output in outputs:
        result.pop(output.slot, None)
        if not recall or settings.arrival == "none" or not may_cut(output, settings.protect):
            continue
        position = bisect_left(history.outputs, output.slot, key=lambda one: one.slot)
        earlier = history.outputs[max(position - LOOK_BACK, 0) : position]
        if is_recalled(output, recall) or _asked_again(output, earlier, result):
            continue
        sources = earlier if terms.references else []
        options = [_with_references(output, sources, result, recall), _if_very_large(history, output, recall, settings)]
        if cut := min(filter(None, options), key=lambda cut: len(cut.text), default=None):
            result[output.slot] = cut
    return result


def _asked_again(output: Output, earlier: Sequence[Output], cuts: Mapping[Slot, Cut]) -> bool:
    """An agent that repeats a call wants to see it all, unless it has changed a file and so expects news."""
    changed = False
    for before in reversed([one for one in earlier if one.turn < output.turn]):
        same_call, was_cut = before.call == output.call, before.slot in cuts
        if (before.id == output.id and (same_call or was_cut)) or (same_call and was_cut and not changed):
            return True
        changed = changed or bool(before.call.purpose.writes)
    return False


def _with_references(output: Output, earlier: Sequence[Output], cuts: Mapping[Slot, Cut], recall: Recall) -> Cut | None:
    references = find_references(output, earlier, cuts)
    borders = [0, *(border for span in references for border in span), len(output.text)]
    cut = render(output, zip(borders[::2], borders[1::2], strict=True), recall, references=references)
    return cut if cut and len(cut.text) <= (1 - LEAST_SAVING) * len(output.text) else None


def _if_very_large(history: History, output: Output, recall: Recall, settings: Settings) -> Cut | None:
    is_file = output.call.purpose.kind in ("read", "diff", "edit")
    least, share = (FILE_TOKENS, FILE_SHARE) if is_file else (LOG_TOKENS, LOG_SHARE)
    if output.tokens <= least or (is_file and settings.arrival != "all"):
        return None
    tokens = max(least, share * output.tokens)
    # Only the task and the latest actions take part: other outputs may be cleared by the client later on.
    turns = [
        replace(turn, outputs=[]) for turn in history.turns[max(output.turn + 1 - QUERY_TURNS, 0) : output.turn + 1]
    ]
    alone = replace(output, slot=(len(turns) - 1, 0))
    turns[-1] = replace(turns[-1], outputs=[alone], user_texts=[])
    context = History("", history.task, turns)
    candidate = Candidate(output, score_lines(context, [alone])[0], recall, landmarks(context, [alone])[0])
    return candidate.cut(price_to_fit([candidate], tokens))
