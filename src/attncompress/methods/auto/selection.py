"""What an edit keeps of old outputs: the blocks that the agent is likely to use, and the names that it may need."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from attncompress.cuts.decision import Cut, View
from attncompress.cuts.reasons import Reason
from attncompress.cuts.select import greedy, worth_keeping
from attncompress.history.text import wording
from attncompress.history.turns import Output, Slot
from attncompress.methods.auto.arrival import cut_on_arrival, noise_in
from attncompress.methods.auto.gaps import cut_without
from attncompress.methods.auto.lines import Lines, names_in
from attncompress.methods.auto.voices import reminders_in
from attncompress.methods.base import Scored, Scorer
from attncompress.methods.context import Context

GAP_TOKENS = 30
"""What a gap costs: its marker, and a break in what the agent reads."""
MOST_KEPT_SHARE = 1 / 3
"""The most that an edit keeps of its outputs together. A shallower edit would not repay its rewrite."""
OUTLINE_SHARE = 0.03
"""This much of an output may go to the lines that define its likeliest names, which tell more than a bare name."""
MOST_NAMES = 25
"""The most names that one marker lists."""
MOST_FILES = 12
"""In an output that shows no more files than this, each keeps its opening line."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Cuts some outputs afresh from their original text. Its two methods each return all the cuts of the request."""

    context: Context
    unedited: View
    """The request with the edit's folds, but not yet its cuts."""
    scorer: Scorer
    turns: range
    """The turns that the edit covers."""
    outputs: Sequence[Output]
    """The outputs in those turns that may be cut."""
    token_price: float
    """A token stays if it is expected to save this many look-ups."""
    reason: Reason

    def by_worth(self) -> dict[Slot, Cut]:
        """Keep the blocks that are worth their price."""
        best = self._best_blocks(MOST_KEPT_SHARE * sum(output.tokens for output in self.outputs))
        kept = [
            blocks & _worthwhile_blocks(scored, self.token_price)
            for blocks, scored in zip(best, self._scored, strict=True)
        ]
        return self._with_other_cuts(self._cuts(kept))

    def within(self, tokens: float) -> dict[Slot, Cut]:
        """Keep the best blocks that fit in about this many tokens. The lines that always stay may take more."""
        no_blocks = self._best_blocks(0)
        smallest = View(self.context.history, self._cuts(no_blocks))
        room = tokens - sum(map(smallest.tokens_of, self.outputs))
        if room < 0:
            return self._with_other_cuts(self._cuts(no_blocks, lists_names=False))
        return self._with_other_cuts(self._cuts(self._best_blocks(room)))

    @cached_property
    def _slots(self) -> set[Slot]:
        return {output.slot for output in self.outputs}

    @cached_property
    def _other_cuts(self) -> dict[Slot, Cut]:
        return {slot: cut for slot, cut in self.unedited.cuts.items() if slot not in self._slots}

    @cached_property
    def _scored(self) -> list[Scored]:
        self.context.stats.scored_tokens += sum(output.tokens for output in self.outputs)
        return self.scorer(self.context, self.outputs, replace(self.unedited, cuts=self._other_cuts))

    @cached_property
    def _latest_reminders(self) -> dict[str, Slot]:
        """For the wording of each of the client's reminders, the latest output that has it."""
        outputs = self.unedited.outputs_in(self.turns.start, len(self.context.history.turns))
        return {wording(text): output.slot for output in outputs for text in output.analysis(reminders_in)}

    def _with_other_cuts(self, new_cuts: dict[Slot, Cut]) -> dict[Slot, Cut]:
        history = self.context.history
        cuts = self._other_cuts | new_cuts
        # What a reference points to may be gone now, and an output that is in use again has to come back.
        stale = []
        for output in self.unedited.outputs_in(self.turns.start, len(history.turns)):
            cut = self._other_cuts.get(output.slot)
            if cut and (cut.has_reference or output.turn in self.turns):
                stale.append(output)
        return cut_on_arrival(self.context, stale, replace(self.unedited, cuts=cuts))

    def _best_blocks(self, tokens: float) -> list[set[int]]:
        """For each output, its share of the blocks that are worth most for their size and fit in this many tokens."""
        sizes = [size + GAP_TOKENS // 3 for scored in self._scored for size in scored.sizes]
        scores = (score for scored in self._scored for score in scored.scores)
        # Scores are logarithms. Rounding keeps their last bits, which vary with the platform, out of the choice.
        worth = [round(score - math.log(size), 4) for score, size in zip(scores, sizes, strict=True)]
        is_taken = iter(greedy(worth, sizes, tokens))
        return [{block for block in range(len(scored.sizes)) if next(is_taken)} for scored in self._scored]

    def _cuts(self, kept_blocks: list[set[int]], *, lists_names: bool = True) -> dict[Slot, Cut]:
        """The cuts of this selection's outputs, given the blocks that each keeps."""
        shown_names: set[str] = set()
        for output, blocks in zip(self.outputs, kept_blocks, strict=True):
            for block in blocks:
                shown_names.update(output.analysis(Lines).block_names[block])
        names = _names_to_list(self._scored, shown_names, self.token_price if lists_names else math.inf)
        cuts = map(self._cut, self.outputs, self._scored, kept_blocks, names)
        return {cut.slot: cut for cut in cuts if cut}

    def _cut(self, output: Output, scored: Scored, blocks: set[int], names: list[str]) -> Cut | None:
        lines = output.analysis(Lines)
        kept = dict.fromkeys(_outline(lines, names, OUTLINE_SHARE * len(output.text)), "it defines a likely name")
        if len(lines.separators) <= MOST_FILES:
            kept |= dict.fromkeys(lines.separators, "it opens a file")
        for block in blocks:
            kept |= dict.fromkeys(lines.blocks[block], "scored as likely to be used")
        unlisted = dict.fromkeys(names)
        for name in names_in("\n".join(lines.whole[line] for line in kept)):
            unlisted.pop(name, None)
        dropped = dict.fromkeys(set(range(len(lines))) - kept.keys(), "old, and not worth its size")
        reminders = output.analysis(reminders_in)
        return cut_without(
            output,
            dropped,
            recall=self.context.recall,
            reason=self.reason,
            why_shown=kept,
            describe=partial(_names_in_gap, output, unlisted),
            scores=scored.by_line(output),
            repeated_reminders=[text for text in reminders if self._latest_reminders[wording(text)] > output.slot],
        )


def _worthwhile_blocks(scored: Scored, token_price: float) -> set[int]:
    """The blocks that are expected to save more than they cost, counting the markers around them."""
    gains = [_look_ups(score) / token_price - size for score, size in zip(scored.scores, scored.sizes, strict=True)]
    return {block for block, is_kept in enumerate(worth_keeping(gains, GAP_TOKENS)) if is_kept}


def _look_ups(score: float) -> float:
    """The look-ups that something with this score is expected to save. Nothing saves more than one."""
    return math.exp(min(score, 0))


def _names_to_list(scored: Sequence[Scored], shown: set[str], token_price: float) -> list[list[str]]:
    """For each output, the names that are worth listing and that it is the best place for, the likeliest first."""
    best: dict[str, tuple[float, int]] = {}
    for index, one in enumerate(scored):
        for name, score in one.names.items():
            if name not in shown:
                best[name] = max(best.get(name, (score, index)), (score, index))
    names: list[list[str]] = [[] for _ in scored]
    for name, (score, index) in sorted(best.items(), key=lambda item: (-item[1][0], item[0])):
        if _look_ups(score) > token_price * len(f"{name}, ") / 4:
            names[index].append(name)
    return names


def _outline(lines: Lines, names: list[str], chars: float) -> list[int]:
    """The lines that define these names, in their order, as far as they and their gaps fit in `chars` characters."""
    defining = {name: line for line in reversed(lines.definitions) for name in names_in(lines.rows[line])[:1]}
    outline = []
    for name in names:
        if name not in defining:
            continue
        chars = chars - lines.size(defining[name]) - 4 * GAP_TOKENS / 3
        if chars < 0:
            break
        outline.append(defining[name])
    return outline


def _names_in_gap(output: Output, unlisted: dict[str, None], gap: range) -> str:
    """The words of a gap's marker. The names that they list are taken out of `unlisted`, so that none comes twice."""
    if not unlisted:
        return ""
    lines = output.analysis(Lines)
    noise = output.analysis(noise_in)
    in_gap = dict.fromkeys(names_in("\n".join(lines.whole[line] for line in gap if line not in noise)))
    chosen = set([name for name in unlisted if name in in_gap][:MOST_NAMES])
    if not chosen:
        return ""
    for name in chosen:
        del unlisted[name]
    return f"mentions {', '.join(name for name in in_gap if name in chosen)}"
