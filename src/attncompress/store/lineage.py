"""Recognise a conversation by its content. Clients lack, share and reuse session ids and call ids.

Two hash chains run over the turns. The *exact* chain covers all text. The *spine* covers only the task and what
the agent said and did, so it survives a new system prompt and outputs that the client cleared. Neither covers
thinking, ids or cache breakpoints.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from attncompress.cuts.render import REFERENCE, Cut, applied
from attncompress.history.stored_ids import stored_ids, with_common_secrets
from attncompress.history.text import digest
from attncompress.history.turns import History, Output, Slot, Turn
from attncompress.store.plan import Plan

_PLACEHOLDER_CHARS = 400
_PLACEHOLDER = re.compile(
    r"clear|omit|remov|truncat|prun|elid|compact|mask|\A\s*(?:\[.*\]|\.\.\.)?\s*\Z", re.IGNORECASE
)
_REMINDER = re.compile(r"<system-reminder>(?:[^<]++|<(?!/?system-reminder>))*+</system-reminder>\s*")


@dataclass(frozen=True)
class Lineage:
    """The keys of one request and of every request that may have come before it."""

    history: History
    owner: str
    policy: str

    @property
    def spines(self) -> list[str]:
        """Indexed by the number of turns, as `exacts` is."""
        return self._chains[0]

    @property
    def exacts(self) -> list[str]:
        return self._chains[1]

    @cached_property
    def _chains(self) -> tuple[list[str], list[str]]:
        history = self.history
        spines, exacts = [digest(_REMINDER.sub("", history.task).strip())], [digest(history.system, history.task)]
        for turn in history.turns:
            before, spine, exact = turn.chain
            if before != exacts[-1]:
                spine = digest(spines[-1], turn.action, *(call.name for call in turn.calls))
                received = (*(output.digest for output in turn.outputs), "", *turn.user_texts, *turn.instructions)
                turn.chain = exacts[-1], spine, (exact := digest(exacts[-1], spine, *received))
            spines.append(spine)
            exacts.append(exact)
        return spines, exacts

    @cached_property
    def stem(self) -> str:
        """Shared by siblings: requests that differ only in the user and system messages at their end."""
        turns = self.history.turns
        if not turns:
            return ""
        return digest(self.exacts[-2], self.spines[-1], *(output.digest for output in turns[-1].outputs))

    def conversation(self, previous: Plan | None) -> str:
        return (previous and previous.conversation) or self.exacts[min(1, len(self.history.turns))]

    def is_retry_of(self, plan: Plan) -> bool:
        return (plan.exact, plan.policy) == (self.exacts[-1], self.policy)

    def is_sibling_of(self, plan: Plan) -> bool:
        """Whether the plan's request differs from this one in its last message, and in nothing else."""
        return plan.stem == self.stem and plan.policy == self.policy and not self.is_exact(plan)

    def repeats(self, plan: Plan) -> bool:
        """Whether this request has to go as the plan's did, since that is what the provider has cached."""
        return self.is_retry_of(plan) or self.is_sibling_of(plan)

    def extends(self, plan: Plan) -> bool:
        """Whether the client has left all that the plan's request held as it was, its last message aside."""
        return self.is_exact(plan) or self.is_sibling_of(plan)

    def is_exact(self, plan: Plan) -> bool:
        return plan.exact == self.exacts[plan.turns]

    def directly_follows(self, plan: Plan) -> bool:
        return plan.turns >= len(self.history.turns) - 1 and self.is_exact(plan)

    def ranked(self, plans: Iterable[Plan]) -> list[Plan]:
        """Those of these plans, all on our spine, that this request may continue: the likeliest first."""
        # The same request under other settings is decided anew: no reply has been built on the old decision.
        usable = [plan for plan in plans if plan.turns < len(self.history.turns) or plan.policy == self.policy]
        return sorted(
            usable,
            key=lambda p: (self.directly_follows(p), p.turns, self.is_exact(p), p.policy == self.policy, p.sent_at),
            reverse=True,
        )

    def fits(self, output_ids: Sequence[list[str]]) -> bool:
        """An output that differs, and is no placeholder, shows another conversation with the same actions."""
        return all(map(_same_or_cleared, self.history.turns, output_ids))

    def aligned(self, plan: Plan, dropped: int = 0) -> Plan:
        """The plan with its cuts in their present slots, after the client has dropped this many turns.

        The cuts of outputs that the client has cleared go, and so do those that refer to such outputs.
        """
        by_text = {(turn, plan.output_ids[turn][index]): cut for (turn, index), cut in plan.decision.cuts.items()}
        present = self.history.outputs_in(-dropped, plan.turns - dropped)
        is_whole = sum(_is_among(o, plan.output_ids[o.turn + dropped]) for o in present) == sum(
            map(len, plan.output_ids)
        )
        cuts: dict[Slot, Cut] = {}
        for output in present:
            turn, index = output.turn + dropped, output.slot[1]
            if _is_among(output, plan.output_ids[turn][index : index + 1]):
                cut = plan.decision.cuts.get((turn, index))
            else:
                cut = next((by_text[turn, id] for id in stored_ids(output) if (turn, id) in by_text), None)
            # Format 1 did not record what a reference points to.
            if cut and (is_whole or cut.sources or f" cut: {REFERENCE} " not in cut.text):
                cuts.update({output.slot: found} if (found := applied(cut, output, self.history)) else {})
        return replace(plan, decision=replace(plan.decision, cuts=cuts))

    def after_compaction(self, plan: Plan, last: int) -> Plan | None:
        """What a plan holds for the turns that a compaction has kept, of which `last` was its own last one."""
        dropped, turns = plan.turns - 1 - last, self.history.turns
        first = next(index for index, turn in enumerate(turns) if turn.outputs)
        kept = plan.output_ids[max(first + dropped, 0) :]
        same = len(kept) == last + 1 - first and all(map(_same_or_cleared, turns[first:], kept))
        if not (same and any(plan.output_ids[: first + dropped])):
            return None
        before, cuts = plan.decision, self.aligned(plan, dropped).decision.cuts
        thinking_from = max(before.thinking_from - dropped, 0)
        decision = replace(before, cuts=cuts, memo={}, anchors=(), dropped_turns=0, thinking_from=thinking_from)
        restored = len(cuts) < sum(turn >= first + dropped for turn, _ in before.cuts)
        ids = [turn.output_ids for turn in turns[: last + 1]]
        return Plan("", "", "", "", last + 1, plan.sent_at, decision, ids, restored=restored)


def turn_key(turn: Turn) -> str:
    """Names a turn without its predecessors."""
    # These ids are the same in every release.
    ids = (with_common_secrets(output).id for output in turn.outputs)
    return digest(turn.action, *turn.call_ids, "", *ids)


def _is_among(output: Output, ids: list[str]) -> bool:
    return any(id in ids for id in stored_ids(output))


def _same_or_cleared(turn: Turn, ids: list[str]) -> bool:
    return all(
        _is_among(output, ids) or (len(output.text) <= _PLACEHOLDER_CHARS and _PLACEHOLDER.search(output.text))
        for output in turn.outputs
    )
