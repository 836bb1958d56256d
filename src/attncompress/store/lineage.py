"""Recognise a conversation by its content. Clients lack, share and reuse session ids and call ids.

Two hash chains run over the turns. The *exact* chain covers all text. The *spine* covers only the task and what
the agent said and did, so it survives a new system prompt and outputs that the client cleared. Neither covers
thinking, ids or cache breakpoints.
"""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from attncompress.history import History, Turn
from attncompress.render import Cut
from attncompress.schedule.base import Decision
from attncompress.text import digest

_PLACEHOLDER_CHARS = 400
_PLACEHOLDER = re.compile(
    r"clear|omit|remov|truncat|prun|elid|compact|mask|\A\s*(?:\[.*\]|\.\.\.)?\s*\Z", re.IGNORECASE
)
_REMINDER = re.compile(r"<system-reminder>(?:(?!<system-reminder>).)*?</system-reminder>\s*", re.DOTALL)


@dataclass(frozen=True)
class Plan:
    """What was sent for one request."""

    conversation: str
    exact: str
    policy: str
    """A digest of the settings and terms that it was decided under."""
    output_ids: list[list[str]]
    """By turn."""
    sent_at: float
    decision: Decision

    @property
    def turns(self) -> int:
        return len(self.output_ids)


@dataclass(frozen=True)
class Lineage:
    """The keys of one request and of every request that may have come before it."""

    history: History
    owner: str
    policy: str

    @cached_property
    def spines(self) -> list[str]:
        """Indexed by the number of turns, as `exacts` is."""
        chain = [digest(_REMINDER.sub("", self.history.task).strip())]
        for turn in self.history.turns:
            chain.append(digest(chain[-1], turn.action, *(call.name for call in turn.calls)))
        return chain

    @cached_property
    def exacts(self) -> list[str]:
        chain = [digest(self.history.system, self.history.task)]
        for spine, turn in zip(self.spines[1:], self.history.turns, strict=True):
            chain.append(digest(chain[-1], spine, *(output.id for output in turn.outputs), "", *turn.notes))
        return chain

    def conversation(self, previous: Plan | None) -> str:
        return previous.conversation if previous else self.exacts[min(1, len(self.history.turns))]

    def plan(self, decision: Decision, previous: Plan | None) -> Plan:
        ids = [[output.id for output in turn.outputs] for turn in self.history.turns]
        return Plan(self.conversation(previous), self.exacts[-1], self.policy, ids, time.time(), decision)

    def is_retry_of(self, plan: Plan) -> bool:
        return (plan.exact, plan.policy) == (self.exacts[-1], self.policy)

    def directly_follows(self, plan: Plan) -> bool:
        return plan.turns >= len(self.history.turns) - 1 and self._is_exact(plan)

    def choose(self, plans: Iterable[Plan]) -> Plan | None:
        """Which of these plans, all on our spine, this request continues."""
        # The same request under other settings is decided anew: no reply has been built on the old decision.
        usable = [plan for plan in plans if plan.turns < len(self.history.turns) or plan.policy == self.policy]
        usable.sort(
            key=lambda p: (self.directly_follows(p), p.turns, self._is_exact(p), p.policy == self.policy, p.sent_at),
            reverse=True,
        )
        return next(filter(self._fits, usable), None)

    def aligned(self, plan: Plan) -> Plan:
        """The plan without the cuts of outputs that the client has cleared, the others in their present slots."""
        if self._is_exact(plan):
            return plan
        by_text = {(slot[0], cut.id): cut for slot, cut in plan.decision.cuts.items()}
        cuts: dict[tuple[int, int], Cut] = {}
        for output in self.history.outputs_in(0, plan.turns):
            before = plan.output_ids[output.turn]
            unmoved = before[output.slot[1] : output.slot[1] + 1] == [output.id]
            if cut := plan.decision.cuts.get(output.slot) if unmoved else by_text.get((output.turn, output.id)):
                cuts[output.slot] = replace(cut, slot=output.slot)
        return replace(plan, decision=replace(plan.decision, cuts=cuts))

    def _is_exact(self, plan: Plan) -> bool:
        return plan.exact == self.exacts[plan.turns]

    def _fits(self, plan: Plan) -> bool:
        """An output that differs, and is no placeholder, shows another conversation with the same actions."""
        return self._is_exact(plan) or all(map(_same_or_cleared, self.history.turns, plan.output_ids))


def _same_or_cleared(turn: Turn, ids: list[str]) -> bool:
    return all(
        output.id in ids or (len(output.text) <= _PLACEHOLDER_CHARS and _PLACEHOLDER.search(output.text))
        for output in turn.outputs
    )
