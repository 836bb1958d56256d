"""Cuts that are made before an output is first sent, and so never disturb a cache or bound reasoning.

They are a pure function of the history, so they come out the same if the store is lost. Any change to what they keep
is a new VERSION: tests/auto/test_arrival.py holds its fingerprint. Conversations that the store knows are not affected.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, takewhile

from attncompress.cuts.render import Cut
from attncompress.history.turns import History, Output, Slot
from attncompress.methods.auto.always_kept import TROUBLE
from attncompress.methods.auto.gaps import cut_without
from attncompress.methods.auto.lines import Lines
from attncompress.methods.auto.protection import is_recalled, may_cut
from attncompress.methods.auto.shapers import SHAPERS
from attncompress.methods.auto.shapers.repeats import repeated
from attncompress.methods.base import Terms
from attncompress.settings import Settings

VERSION = 2

FLOOD_TOKENS, FLOOD_KEPT_TOKENS = 50_000, 8000
"""Clients stop an output well before this, so it is far more than an agent reads."""
LARGE_TOKENS, LARGE_SHARE = 3500, 0.3
"""With `arrival="all"`, any output over this size is cut down to it, or to this share if that is more."""
LOOK_BACK = 80
"""Outputs that are searched for repeats."""


def cut_on_arrival(
    history: History, outputs: Iterable[Output], cuts: Mapping[Slot, Cut], terms: Terms, settings: Settings
) -> dict[Slot, Cut]:
    """`cuts`, with those of these outputs made anew."""
    result = dict(cuts)
    for output in outputs:
        result.pop(output.slot, None)
        if not terms.recall or settings.arrival == "none" or not may_cut(output, settings.protect):
            continue
        if is_recalled(output, terms.recall):
            continue
        position = bisect_left(history.outputs, output.slot, key=lambda one: one.slot)
        earlier = history.outputs[max(position - LOOK_BACK, 0) : position]
        if cut := _cut(output, earlier, result, terms, settings):
            result[output.slot] = cut
    return result


def _cut(
    output: Output, earlier: Sequence[Output], cuts: Mapping[Slot, Cut], terms: Terms, settings: Settings
) -> Cut | None:
    lines, noise, sources = output.derived(Lines), dict[int, str](), {}
    wants_all = _asked_again(output, earlier, cuts)
    if not wants_all:
        noise = noise_in(output)
        sources = repeated(output, earlier, cuts) if terms.references and not output.secrets else {}
    dropped = {*noise, *sources}
    if output.tokens > FLOOD_TOKENS:
        dropped |= _middle(lines, dropped, FLOOD_KEPT_TOKENS)
    elif settings.arrival == "all" and not wants_all:
        dropped |= _middle(lines, dropped, max(LARGE_TOKENS, LARGE_SHARE * output.tokens))
    if not dropped and (wants_all or "\x1b" not in output.text):
        return None

    def describe(gap: range) -> str:
        return " and ".join(dict.fromkeys(map(noise.__getitem__, gap))) if all(n in noise for n in gap) else ""

    return cut_without(output, dropped, terms.recall, describe, sources)


def noise_in(output: Output) -> dict[int, str]:
    """The lines that are known to be noise, and of which kind."""
    if output.call.purpose.kind != "run" or _shows_a_file(lines := output.derived(Lines)):
        return {}
    return {n: name for name, shaper in SHAPERS.items() for n in shaper(lines)}


def _shows_a_file(lines: Lines) -> bool:
    """Whatever command printed it. Code and diffs may quote logs."""
    hunks = any(row.startswith("@@ -") for row in lines.rows)
    return hunks or 2 * lines.numbered > len(lines) or 20 * len(lines.definitions) > len(lines)


def _middle(lines: Lines, dropped: set[int], tokens: float) -> set[int]:
    """All but the opening, the definitions and the end, which share this room."""
    left = [n for n in range(len(lines)) if n not in dropped]
    if sum(map(lines.size, left)) <= 4 * tokens:
        return set()
    middle = set(left)
    for wanted, share in ((left, 0.5), (lines.definitions, 0.2), (left[::-1], 0.3)):
        totals = accumulate(map(lines.size, wanted))
        middle.difference_update(wanted[: len(list(takewhile((4 * tokens * share).__ge__, totals)))])
    return middle


def _asked_again(output: Output, earlier: Sequence[Output], cuts: Mapping[Slot, Cut]) -> bool:
    """An agent that repeats a call wants to see it all, unless it has changed a file or is waiting for news."""
    runs = output.derived(Lines).runs
    for before in reversed([one for one in earlier if one.turn < output.turn]):
        same_call, was_cut = before.call == output.call, before.slot in cuts
        if before.text == output.text and (same_call or was_cut):
            return True
        if same_call and was_cut and 2 * len(runs & before.derived(Lines).runs) > len(runs):
            return True
        if before.call.purpose.writes:
            # After an edit that failed, it needs the exact text in front of it.
            failed = before.failed or bool(TROUBLE.search(before.text[:100]))
            return failed and before.turn >= output.turn - 2 and output.call.purpose.kind == "read"
    return False
