"""What `auto` does with one request: cut the outputs that have just arrived, and make an edit if one is due."""

from collections import defaultdict
from dataclasses import dataclass, replace

from attncompress.billing.prices import compaction_window
from attncompress.cuts.decision import Breakpoint, Change, Decision, DropThinking, View
from attncompress.cuts.reasons import Reason
from attncompress.history.turns import Output, Slot
from attncompress.methods.auto.arrival import cut_on_arrival, obstacle_on_arrival
from attncompress.methods.auto.dropping import Dropping
from attncompress.methods.auto.folding import Folded, Folding
from attncompress.methods.auto.policy import EditPolicy
from attncompress.methods.auto.protection import in_use, may_cut, pointed_to
from attncompress.methods.auto.selection import Selection
from attncompress.methods.auto.state import State
from attncompress.methods.auto.timing import Costs, Edit, OldThinking
from attncompress.methods.base import Scorer
from attncompress.methods.context import Context

DEPTHS = 4
"""How many ever deeper edits there are for a history that does not fit."""
MOST_BREAKPOINTS = 2


@dataclass(frozen=True, kw_only=True)
class _Plan:
    """All the cuts and folds of a request, with either the edit that led to them or the reason why there was none."""

    sent: View
    folded_turns: frozenset[int] = frozenset()
    """The turns that the edit has folded."""
    look_ups: float = 0.0
    """The look-ups that those folds are expected to cause."""
    edit: Edit | None = None
    obstacle: Reason | None = None
    scored_in_vain: bool = False


def decide(context: Context, *, policy: EditPolicy, scorer: Scorer) -> Decision:
    before = View(context.history, context.inherited.cuts, folds=context.inherited.folds)
    view = replace(before, cuts=cut_on_arrival(context, _arriving(context, policy), before))
    stored = State.from_json(context.inherited.state)
    state = replace(stored, calibration=stored.calibration.updated(context, view), cache=stored.cache.updated(context))
    costs = Costs(context=context, view=view, state=state, policy=policy)
    return _Planner(costs, scorer).decision()


def _arriving(context: Context, policy: EditPolicy) -> list[Output]:
    """The outputs that no request has held yet."""
    history = context.history
    turns = len(history.turns)
    if context.previous is None and context.may_fold and history.tokens > 2 * compaction_window(context.model):
        # Only edits can have made this fit, so there is no repeating what was sent, and most of it is about to go.
        return history.outputs_in(turns - policy.working_turns, turns)
    if context.previous is None:
        # The store may have been lost. Cuts on arrival depend on the history alone, so they come out as they did.
        return history.outputs
    # Outputs that the agent has answered without us went whole, and are cached that way.
    return history.outputs_in(max(context.previous.turns, turns - 1), turns)


class _Planner:
    """Chooses one request's edit. It only reads its inputs, so its methods may be called in any order."""

    def __init__(self, costs: Costs, scorer: Scorer) -> None:
        self._costs = costs
        self._scorer = scorer
        self._context = costs.context
        self._policy = costs.policy
        self._state = costs.state
        self._unedited = costs.view
        self._history = costs.context.history
        self._turns = len(self._history.turns)
        self._folding = Folding(costs)
        self._dropping = Dropping(costs)
        self._earliest_turn = self._dropping.earliest_turn

    def decision(self) -> Decision:
        context = self._context
        plan = self._plan_after_refusal() if context.too_long else self._within_max_context(self._usual_plan())
        sent = plan.sent
        if context.settings.max_context:
            context.stats.over_context = self._provider_tokens(sent) > context.settings.max_context

        thinking = self._dropping.change_after(plan.edit, plan.folded_turns)
        state = self._state_after(plan, thinking)
        changes: list[Change] = [*sent.cuts.values(), *sent.folds]
        if thinking:
            changes.append(thinking)
        changes += [Breakpoint(turn=turn) for turn in state.cache.breakpoints]
        obstacles = [reason for reason in (plan.obstacle, obstacle_on_arrival(context)) if reason]
        return Decision(changes, obstacles=obstacles, state=state.to_json(), token_ratio=state.calibration.token_ratio)

    # Whether to edit.

    def _usual_plan(self) -> _Plan:
        """An edit if one is free, pays, or has to bring a view back. Otherwise the reason why there is none."""
        context = self._context
        if context.edits == "never":
            return self._no_edit(Reason.EDITS_OFF if context.settings.edits == "never" else Reason.EDITS_STOPPED)
        # Edits are timed by how long people's sessions go on. A subagent ends sooner, and may share its parent's cache.
        if context.kind == "subagent" and context.edits != "always":
            return self._no_edit(Reason.SUBAGENT)

        # A short history keeps its thinking, so that a lost store does it no harm.
        is_short = self._history.tokens - self._history.opening_tokens <= self._policy.boundary_tokens
        thinking = None if is_short else self._dropping.old_thinking
        if thinking is None and self._earliest_turn >= self._costs.working_set_start:
            return self._no_edit(self._why_nothing_is_editable())

        start = 0 if thinking else self._earliest_turn
        if context.edits == "always":
            return self._edited(Edit(start=start, thinking=thinking, reason=Reason.ALWAYS_EDITS))
        if self._dropping.rests_on_lost_edit:
            # Dropping all thinking loses the cache, which makes an edit free.
            return self._edited(Edit(start=start, thinking=thinking, reason=Reason.LOST_RECORD))
        if self._costs.cache_is_lost:
            return self._edited(Edit(start=start, thinking=thinking, reason=Reason.CACHE_LOST))
        if not context.recall:
            # The client may tell the agent to look at a view that we have cut, and that it cannot get back.
            hidden = pointed_to(self._history) & self._unedited.cuts.keys()
            turns = [turn for turn, _ in hidden if turn >= self._earliest_turn]
            if turns:
                return self._edited(Edit(start=min(turns), thinking=None, reason=Reason.POINTED_TO))
        return self._edit_if_it_pays(start, thinking)

    def _edit_if_it_pays(self, start: int, thinking: OldThinking | None) -> _Plan:
        """Judge an edit by a guess at its size first. Only one that passes is scored, and then judged again."""
        costs = self._costs
        if costs.is_mid_task and self._turns < self._state.scored_at + self._policy.scoring_interval:
            return self._no_edit(Reason.EDIT_TOO_DEAR)
        removable: dict[int, float] = defaultdict(float)
        for output in self._unedited.outputs_in(start, costs.working_set_start):
            if tokens := self._guess_removable(output):
                removable[output.turn] += tokens
        for turn, tokens in self._folding.guess(start, self._dropping.sent_from(thinking)).items():
            removable[turn] = tokens + self._dropping.in_folded([turn], thinking) / self._state.calibration.token_ratio
        guessed = costs.best_edit(removable, self._earliest_turn, thinking)
        if guessed is None and self._averts_compaction(sum(removable.values())):
            guessed = Edit(start=start, thinking=thinking, reason=Reason.NEARLY_FULL)
        if guessed is None:
            return self._no_edit(Reason.EDIT_TOO_DEAR)

        plan = self._edited(guessed)
        removed = self._removed_by(plan)
        edit = costs.best_edit({guessed.start: removed}, self._earliest_turn, guessed.thinking, plan.look_ups)
        if edit is None and self._averts_compaction(removed):
            return replace(plan, edit=replace(guessed, reason=Reason.NEARLY_FULL))
        if edit is None:
            return replace(self._no_edit(Reason.EDIT_TOO_DEAR), scored_in_vain=True)
        if edit.start == guessed.start:
            return replace(plan, edit=edit)
        # The better edit now starts at the old thinking, so it covers other outputs than those that were scored.
        return self._edited(edit)

    def _guess_removable(self, output: Output) -> float:
        """About the tokens that an edit would take out of this output, worked out with no scoring."""
        tokens = self._unedited.tokens_of(output)
        if output.turn < self._state.edited_until and (self._costs.edits_are_free or 2 * tokens < output.tokens):
            return 0
        if not may_cut(output, self._context.settings.protect):
            return 0
        return tokens - min(tokens, self._policy.guess_cut_tokens(output.tokens, self._context.settings.ratio))

    def _removed_by(self, plan: _Plan) -> float:
        """The estimated tokens that a plan's edit removes, apart from the old thinking that it drops."""
        turns = plan.folded_turns
        thinking = self._dropping.in_folded(turns, plan.edit.thinking if plan.edit else None)
        unseen = sum(map(self._costs.markup_tokens, turns)) + thinking / self._state.calibration.token_ratio
        return self._unedited.tokens - plan.sent.tokens + unseen

    def _averts_compaction(self, removed: float) -> bool:
        """Whether the client is about to compact, and removing these estimated tokens would put that off."""
        if not self._context.may_fold or self._folding.fullness <= self._policy.full_share:
            return False
        return self._state.calibration.token_ratio * removed > self._policy.least_full_gain * self._costs.request_tokens

    def _no_edit(self, obstacle: Reason) -> _Plan:
        return _Plan(sent=self._unedited, obstacle=obstacle)

    def _why_nothing_is_editable(self) -> Reason:
        rules = self._context.thinking
        if not rules.is_bound or self._context.edits == "always":
            return Reason.NOTHING_OLD
        if not rules.may_drop:
            return Reason.THINKING_KEPT
        return Reason.THINKING_BOUND if self._costs.is_mid_task else Reason.NOTHING_OLD

    # Edits that are made whatever they cost.

    def _within_max_context(self, plan: _Plan) -> _Plan:
        """The plan, or one that cuts ever deeper if that leaves the history too close to `max_context`."""
        most = self._context.settings.max_context
        if not most:
            return plan
        limit = self._policy.context_limit * most
        start = 0 if self._dropping.old_thinking else self._earliest_turn
        if start >= self._turns or self._provider_tokens(plan.sent) <= limit:
            return plan
        thinking = self._dropping.old_thinking if start < self._earliest_turn else None
        edit = Edit(start=start, thinking=thinking, reason=Reason.MAX_CONTEXT)
        folded = self._folded(edit, self._costs.working_set_start)
        for end, protected in self._depths():
            selection = self._selection(edit, folded, end, protected)
            sent = replace(folded.view, cuts=selection.by_worth())
            # The newest outputs lose no more than they must.
            aim = limit if end == self._turns else self._policy.context_aim * most
            excess = (self._provider_tokens(sent) - aim) / self._state.calibration.token_ratio
            if excess > 0:
                room = sum(map(sent.tokens_of, selection.outputs)) - excess
                sent = replace(folded.view, cuts=selection.within(room))
            if self._provider_tokens(sent) <= limit:
                break
        return _Plan(sent=sent, folded_turns=folded.turns, edit=edit, scored_in_vain=plan.scored_in_vain)

    def _plan_after_refusal(self) -> _Plan:
        """The edit for a request that the provider has refused as too long. Each refusal makes it deeper."""
        thinking = self._dropping.before(self._context.thinking.droppable_until_refused(self._costs.working_set_start))
        edit = Edit(start=0 if thinking else self._earliest_turn, thinking=thinking, reason=Reason.TOO_LONG)
        depth = min(self._context.too_long, DEPTHS)
        end, protected = self._depths()[depth - 1]
        folded = self._folded(edit, self._costs.working_set_start)
        selection = self._selection(edit, folded, end, protected)
        cuts = selection.by_worth() if depth < DEPTHS else selection.within(0)
        return _Plan(sent=replace(folded.view, cuts=cuts), folded_turns=folded.turns, edit=edit)

    def _depths(self) -> list[tuple[int, set[Slot]]]:
        """Ever deeper edits, each as the turn before which it ends and the outputs that it leaves whole.

        The first is the usual edit. The others give up the working set, then the outputs in use, then the tail.
        """
        used = in_use(self._history, self._context.recall)
        tail_start = self._turns - self._context.settings.tail
        return [(self._costs.working_set_start, used), (tail_start, used), (tail_start, set()), (self._turns, set())]

    def _provider_tokens(self, view: View) -> float:
        return self._state.calibration.token_ratio * view.tokens

    # What an edit cuts.

    def _edited(self, edit: Edit) -> _Plan:
        """The usual edit: it ends at the working set, and leaves the outputs that are in use whole."""
        used = in_use(self._history, self._context.recall)
        folded = self._folded(edit, self._folding.end)
        selection = self._selection(edit, folded, self._costs.working_set_start, used)
        ratio = self._context.settings.ratio
        if ratio:
            cuts = selection.within(ratio * sum(output.tokens for output in selection.outputs))
        else:
            cuts = selection.by_worth()
        sent = replace(folded.view, cuts=cuts)
        return _Plan(sent=sent, folded_turns=folded.turns, look_ups=folded.look_ups, edit=edit)

    def _folded(self, edit: Edit, end: int) -> Folded:
        return self._folding.folded(edit.start, end, self._dropping.sent_from(edit.thinking), edit.reason)

    def _selection(self, edit: Edit, folded: Folded, end: int, protected: set[Slot]) -> Selection:
        patterns = self._context.settings.protect
        old = folded.view.outputs_in(edit.start, end)
        return Selection(
            context=self._context,
            unedited=folded.view,
            scorer=self._scorer,
            turns=range(edit.start, end),
            outputs=[output for output in old if may_cut(output, patterns) and output.slot not in protected],
            token_price=self._costs.token_price,
            reason=edit.reason,
        )

    # What the next request is told.

    def _state_after(self, plan: _Plan, thinking: DropThinking | None) -> State:
        state = self._state
        edit = plan.edit
        calibration = state.calibration
        edited_until = state.edited_until
        folded_until = state.folded_until
        if edit:
            calibration = calibration.after_edit(self._dropping.removed_by(edit, plan.folded_turns))
            edited_until = self._costs.working_set_start
            folded_until = max(folded_until, self._folding.end)
        cache = replace(
            state.cache,
            breakpoints=self._breakpoints(plan, edited_until, folded_until, thinking.until_turn if thinking else 0),
            prefix_hash=self._context.prefix_hash,
            prefix_changed=state.cache.has_new_prefix(self._context),
            expected_read=self._costs.expected_read(edit),
        )
        return State(
            calibration=calibration,
            cache=cache,
            balance=self._costs.balance_after(edit, plan.sent, thinking.tokens if thinking else 0),
            edited_until=edited_until,
            folded_until=folded_until,
            scored_at=self._turns if plan.scored_in_vain else state.scored_at,
        )

    def _breakpoints(self, plan: _Plan, next_edit: int, next_fold: int, thinking_from: int) -> list[int]:
        """The turns before which to cache, so that the next edit, from turn `next_edit` on, keeps what precedes it."""
        context = self._context
        free = min(context.caching.free_breakpoints, MOST_BREAKPOINTS)
        never_edits = context.edits == "never" or (context.thinking.is_bound and not context.thinking.may_drop)
        if never_edits or not free or not self._turns:
            return []
        # An edit that drops thinking starts at the first turn that has any.
        earlier: list[int] = []
        if context.thinking.may_drop:
            thinking = self._dropping.turns_with_thinking(thinking_from, min(next_edit, self._turns))
            earlier = [turn for turn in thinking if not plan.sent.is_left_out(turn)][:1]
        if context.may_fold and 0 < next_fold < next_edit:
            earlier = [min([next_fold, *earlier])]
        for_next_edit = [*earlier, next_edit]
        cached = sorted(self._state.cache.breakpoints, reverse=True)
        if edit := plan.edit:
            # This request edits, so it must first find the cache entry before the edit.
            reusable = [turn for turn in cached if turn <= edit.start]
            by_priority = reusable[:1] + for_next_edit
        else:
            by_priority = for_next_edit + cached
        return list(dict.fromkeys(by_priority))[:free]
