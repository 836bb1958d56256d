"""An edit: old outputs shrink to what tells the agent what they held, and the blocks that it is likely to use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from attncompress.cuts.decision import Work
from attncompress.cuts.render import Cut, sent_tokens
from attncompress.cuts.select import greedy, worth_keeping
from attncompress.history.turns import Output, Slot
from attncompress.methods.auto.arrival import cut_on_arrival, noise_in
from attncompress.methods.auto.gaps import cut_without
from attncompress.methods.auto.lines import Lines, names_in
from attncompress.methods.base import Situation
from attncompress.methods.scorer import Scored, Scorer
from attncompress.settings import Settings

GAP_TOKENS = 30
"""What a gap costs: its marker, and a break in what the agent reads."""
MOST_KEPT = 1 / 3
"""Of the outputs together. A shallow edit would not repay its rewrite."""
OUTLINE_SHARE = 0.03
"""Of an output, this much may go to the lines that define its likeliest names. They tell more than a bare name."""
MOST_NAMES = 25
"""In one marker."""
MOST_FILES = 12
"""Of an output that shows no more than these, each keeps its opening line."""


@dataclass(frozen=True)
class Edit:
    """Selects these outputs, which lie in these turns, afresh from their raw text. Gives all cuts of the request."""

    situation: Situation
    settings: Settings
    scorer: Scorer
    work: Work
    turns: range
    outputs: Sequence[Output]
    price: float
    """A token stays if it is expected to save this many look-ups."""

    def by_worth(self) -> dict[Slot, Cut]:
        best = self._best_blocks(MOST_KEPT * sum(output.tokens for output in self.outputs))
        worthwhile = (_worthwhile_blocks(scored, self.price) for scored in self._scored)
        return self._all_cuts(self._shrunk([some & others for some, others in zip(best, worthwhile, strict=True)]))

    def within(self, tokens: float) -> dict[Slot, Cut]:
        """The outputs come to about this many tokens, or as close as what is always kept allows."""
        none = self._best_blocks(0)
        least = self._shrunk(none)
        if (room := tokens - sum(sent_tokens(output, least) for output in self.outputs)) < 0:
            return self._all_cuts(self._shrunk(none, names=False))
        return self._all_cuts(self._shrunk(self._best_blocks(room)))

    def _all_cuts(self, shrunk: dict[Slot, Cut]) -> dict[Slot, Cut]:
        history, cuts = self.situation.history, {**self._staying, **shrunk}
        others = (o for o in history.outputs_in(self.turns.start, len(history.turns)) if o.slot not in self._slots)
        # What these refer to may be gone now, and an output that is in use again comes back.
        stale = [o for o in others if (cut := cuts.get(o.slot)) and (cut.sources or o.turn in self.turns)]
        return cut_on_arrival(history, stale, cuts, self.situation.terms, self.settings)

    def _best_blocks(self, tokens: float) -> list[set[int]]:
        """For each output, its blocks among those that are worth most for their size."""
        sizes = [size + GAP_TOKENS // 3 for scored in self._scored for size in scored.sizes]
        scores = (score for scored in self._scored for score in scored.scores)
        worth = [round(score - math.log(size), 4) for score, size in zip(scores, sizes, strict=True)]
        taken = iter(greedy(worth, sizes, tokens))
        return [{index for index in range(len(scored.sizes)) if next(taken)} for scored in self._scored]

    @cached_property
    def _slots(self) -> set[Slot]:
        return {output.slot for output in self.outputs}

    @cached_property
    def _staying(self) -> dict[Slot, Cut]:
        return {slot: cut for slot, cut in self.situation.cuts.items() if slot not in self._slots}

    @cached_property
    def _scored(self) -> list[Scored]:
        self.work.scored_tokens += sum(output.tokens for output in self.outputs)
        return self.scorer(replace(self.situation, cuts=self._staying), self.outputs, self.work)

    def _shrunk(self, blocks: list[set[int]], names: bool = True) -> dict[Slot, Cut]:
        pairs = zip(self.outputs, blocks, strict=True)
        shown = {name for output, kept in pairs for n in kept for name in output.analysis(Lines).block_names[n]}
        homes = _homes(self._scored, shown, self.price if names else math.inf)
        cuts = map(self._cut, self.outputs, self._scored, blocks, homes)
        return {cut.slot: cut for cut in cuts if cut}

    def _cut(self, output: Output, scored: Scored, blocks: set[int], names: list[str]) -> Cut | None:
        lines = output.analysis(Lines)
        kept = {n for block in blocks for n in lines.blocks[block]}
        kept.update(lines.separators if len(lines.separators) <= MOST_FILES else ())
        kept.update(_outline(lines, names, OUTLINE_SHARE * len(output.text)))
        waiting = dict.fromkeys(names)
        for name in names_in("\n".join(lines.whole[n] for n in kept)):
            waiting.pop(name, None)
        dropped = set(range(len(lines))) - kept
        describe = partial(_names_in_gap, output, waiting)
        return cut_without(output, dropped, self.situation.terms.recall, describe, scores=scored.by_line(output))


def _worthwhile_blocks(scored: Scored, price: float) -> set[int]:
    gains = [math.exp(min(score, 0)) / price - size for score, size in zip(scored.scores, scored.sizes, strict=True)]
    return {index for index, keep in enumerate(worth_keeping(gains, GAP_TOKENS)) if keep}


def _homes(scored: Sequence[Scored], shown: set[str], price: float) -> list[list[str]]:
    """For each output, the names that are worth listing and that it is the best place for, the likeliest first."""
    best: dict[str, tuple[float, int]] = {}
    for index, one in enumerate(scored):
        for name, score in one.names.items():
            if name not in shown:
                best[name] = max(best.get(name, (score, index)), (score, index))
    homes: list[list[str]] = [[] for _ in scored]
    for name, (score, index) in sorted(best.items(), key=lambda item: (-item[1][0], item[0])):
        if math.exp(min(score, 0)) > price * (len(name) + 2) / 4:
            homes[index].append(name)
    return homes


def _outline(lines: Lines, names: list[str], chars: float) -> list[int]:
    defining = {name: n for n in reversed(lines.definitions) for name in names_in(lines.rows[n])[:1]}
    outline = []
    for n in (defining[name] for name in names if name in defining):
        if (chars := chars - lines.size(n) - 4 * GAP_TOKENS / 3) < 0:
            break
        outline.append(n)
    return outline


def _names_in_gap(output: Output, waiting: dict[str, None], gap: range) -> str:
    lines, noise = output.analysis(Lines), output.analysis(noise_in)
    held = dict.fromkeys(names_in("\n".join(lines.whole[n] for n in gap if n not in noise))) if waiting else {}
    chosen = set([name for name in waiting if name in held][:MOST_NAMES])
    for name in chosen:
        del waiting[name]
    return f"mentions {', '.join(name for name in held if name in chosen)}" if chosen else ""
