"""An edit: old outputs shrink to what tells the agent what they held, and the blocks that it is likely to use."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from attncompress.cuts.decision import Work
from attncompress.cuts.render import Cut, sent_tokens
from attncompress.cuts.select import lowest_price, worth_keeping
from attncompress.history.turns import Output, Slot
from attncompress.methods.auto.arrival import cut_on_arrival, noise_in
from attncompress.methods.auto.gaps import cut_without
from attncompress.methods.auto.lines import Lines, names_in
from attncompress.methods.base import Situation
from attncompress.methods.scorer import Scored, Scorer
from attncompress.settings import Settings

GAP_TOKENS = 30
"""What a gap costs: its marker, and a break in what the agent reads."""
OUTLINE_SHARE = 0.03
"""Of an output, this much may go to the lines that define its likeliest names. They tell more than a bare name."""
MOST_NAMES = 60
"""In one marker."""


@dataclass(frozen=True)
class Edit:
    """Selects these outputs, all from turn `start` on, afresh from their raw text."""

    situation: Situation
    settings: Settings
    scorer: Scorer
    work: Work
    start: int
    outputs: Sequence[Output]

    def at_price(self, price: float) -> dict[Slot, Cut]:
        """All cuts of the request. A token stays if it is expected to save this many look-ups."""
        history, shrunk = self.situation.history, self._shrunk(price)
        cuts = {**self._staying, **shrunk}
        # What these refer to may be gone now, and an output that is in use again comes back.
        others = (o for o in history.outputs_in(self.start, len(history.turns)) if o.slot not in self._slots)
        stale = [o for o in others if (cut := cuts.get(o.slot)) and (cut.sources or self._was_edited(o))]
        return cut_on_arrival(history, stale, cuts, self.situation.terms, self.settings)

    def price_to_fit(self, tokens: float) -> float:
        """At which the outputs come to this many tokens together, or as close as what is always kept allows."""
        return lowest_price(lambda price: self._size(self._shrunk(price)) <= tokens, steps=10)

    def _size(self, cuts: Mapping[Slot, Cut]) -> int:
        return sum(sent_tokens(output, cuts) for output in self.outputs)

    def _was_edited(self, output: Output) -> bool:
        return bool(self.outputs) and output.turn <= self.outputs[-1].turn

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

    def _shrunk(self, price: float) -> dict[Slot, Cut]:
        blocks = [_worthwhile_blocks(scored, price) for scored in self._scored]
        pairs = zip(self.outputs, blocks, strict=True)
        shown = {name for output, kept in pairs for n in kept for name in output.derived(Lines).block_names[n]}
        homes = _homes(self._scored, shown, price)
        cuts = map(self._cut, self.outputs, self._scored, blocks, homes)
        return {cut.slot: cut for cut in cuts if cut}

    def _cut(self, output: Output, scored: Scored, blocks: list[int], names: list[str]) -> Cut | None:
        lines = output.derived(Lines)
        kept = {n for block in blocks for n in lines.blocks[block]}
        kept.update(_outline(lines, names, OUTLINE_SHARE * len(output.text)))
        waiting = dict.fromkeys(names)
        for name in names_in("\n".join(lines.whole[n] for n in kept)):
            waiting.pop(name, None)
        dropped = set(range(len(lines))) - kept
        describe = partial(_names_in_gap, output, waiting)
        return cut_without(output, dropped, self.situation.terms.recall, describe, scores=scored.by_line(output))


def _worthwhile_blocks(scored: Scored, price: float) -> list[int]:
    gains = [math.exp(min(score, 0)) / price - size for score, size in zip(scored.scores, scored.sizes, strict=True)]
    return [index for index, keep in enumerate(worth_keeping(gains, GAP_TOKENS)) if keep]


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
    lines, noise = output.derived(Lines), output.derived(noise_in)
    held = dict.fromkeys(names_in("\n".join(lines.whole[n] for n in gap if n not in noise))) if waiting else {}
    chosen = set([name for name in waiting if name in held][:MOST_NAMES])
    for name in chosen:
        del waiting[name]
    return f"mentions {', '.join(name for name in held if name in chosen)}" if chosen else ""
