"""Which turns may be folded, and how they group into folds. What folding them is worth is left to `folding.py`."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import takewhile

from attncompress.cuts.decision import View
from attncompress.cuts.numbering import without_header
from attncompress.history.prompts import is_typed
from attncompress.history.text import wording
from attncompress.history.turns import Output, Turn
from attncompress.methods.auto.protection import is_named
from attncompress.methods.auto.voices import holds_instructions, names_speaker, reminders_in, spoken_texts
from attncompress.methods.context import Context

MOST_TURNS = 50
"""The most turns in one fold, so that its note can name all that they changed."""
ANSWER_CHARS = 400
"""Words beside a call that are this long are an answer or a finding, and not a remark on the next step."""
SHORT_ANSWER_CHARS = 100
"""The same, for the words that follow a person's question."""


class Foldable:
    """The rules of one request."""

    def __init__(self, context: Context, view: View) -> None:
        self._context = context
        self._view = view
        self._turns = context.history.turns

    def allows(self, position: int, thinking_from: int) -> bool:
        """Whether this turn may be folded, in a request that sends the thinking from turn `thinking_from` on."""
        turn = self._turns[position]
        patterns = self._context.settings.protect
        if not turn.analysis(_is_only_work) or not self._context.thinking.may_fold(position, thinking_from):
            return False
        if not all(self._is_read_again(output, position) for output in turn.analysis(_instructions)):
            return False
        if patterns and any(is_named(call, patterns) for call in turn.calls):
            return False
        if self._answers_question(position) or not self._answered_late.isdisjoint(turn.call_ids):
            return False
        # A reminder may hold rules, so the latest turn that has it stays.
        return all(self._last_said.get(wording(text), 0) > position for text in turn.analysis(_spoken_in_outputs))

    def grouped(self, positions: Collection[int]) -> Iterator[range]:
        """The runs of these turns that can each be one fold. A turn that fits in none stays."""
        run = range(0)
        for position in sorted(positions):
            if run and not self._may_extend(run, position, positions):
                yield self._trimmed(run)
                run = range(0)
            if run:
                run = range(run.start, position + 1)
            elif self._may_start(position, positions):
                run = range(position, position + 1)
        yield self._trimmed(run)

    def _may_start(self, position: int, folded: Collection[int]) -> bool:
        """A note goes before the system messages that precede its turns, so those must be mere reminders."""
        if self._context.request.follows_system_message(position):
            before = self._turns[position - 1]
            if not (position and before.is_plain and all(map(self._is_stock, before.instructions))):
                return False
        return not (self._turns[position].user_texts and self._awaits_reply(position, folded))

    def _may_extend(self, run: range, position: int, folded: Collection[int]) -> bool:
        last = self._turns[run[-1]]
        if position != run.stop or len(run) == MOST_TURNS:
            return False
        # A note that spanned a message with anything to say would put later work before it.
        if not all(map(self._is_stock, last.user_texts + last.instructions)):
            return False
        return not (self._turns[position].user_texts and self._awaits_reply(position, folded))

    def _awaits_reply(self, position: int, folded: Collection[int]) -> bool:
        """Whether a system message comes last before this turn, once those turns are folded too.

        Only a reply may follow a system message, so a user's message of this turn could not stay in its place.
        """
        for earlier in reversed(range(position)):
            if self._turns[earlier].instructions:
                return True
            if earlier not in folded and not self._view.is_left_out(earlier):
                break
        return False

    def _trimmed(self, turns: range) -> range:
        """The longest start of a run that the turn after it can follow."""
        while turns and not self._may_end_with(turns):
            turns = turns[:-1]
        return turns

    def _may_end_with(self, turns: range) -> bool:
        following = turns.stop
        if self._view.is_left_out(following):
            later = takewhile(self._view.is_left_out, range(following, len(self._turns)))
            has_user_text = any(self._turns[position].user_texts for position in later)
            return not (has_user_text and self._awaits_reply(following, turns))
        if following > self._context.history.task_start and not self._turns[following].has_signed_thinking:
            # A note opens a new turn of the model's, which Claude wants to begin with thinking if the task has any.
            return not any(self._turns[position].has_signed_thinking for position in turns)
        return self._context.request.may_follow_fold(following)

    def _answers_question(self, position: int) -> bool:
        if len(self._turns[position].assistant_text) < SHORT_ANSWER_CHARS:
            return False
        asked = self._turns[position - 1].user_texts if position else [self._context.history.task]
        return any("?" in text or "\uff1f" in text for text in asked)

    def _is_read_again(self, instructions: Output, position: int) -> bool:
        """Whether a turn after this one holds these same instructions. The latest reading of them always stays."""
        later = (output for turn, output in self._shown_instructions if turn > position)
        rows = instructions.analysis(_rows_of_file)
        return bool(rows) and any(rows <= output.analysis(_rows_of_file) for output in later)

    @cached_property
    def _shown_instructions(self) -> list[tuple[int, Output]]:
        """Each with the position of its turn, which a result of several parts does not know."""
        shown = self._view.shown_turns
        return [(turn, output) for turn in shown for output in self._turns[turn].analysis(_instructions)]

    def _is_stock(self, text: str) -> bool:
        """Whether a text is a standing reminder of the client's: it recurs, numbers aside, and quotes nobody."""
        return self._times_said[wording(text)] > 1

    @cached_property
    def _times_said(self) -> Counter[str]:
        return Counter(text for turn in self._turns for text in turn.analysis(_reminders))

    @cached_property
    def _last_said(self) -> dict[str, int]:
        return {text: position for position, turn in enumerate(self._turns) for text in turn.analysis(_reminders)}

    @cached_property
    def _answered_late(self) -> set[str]:
        return {call_id for position in self._view.shown_turns for call_id in self._turns[position].late_answers}


def _is_only_work(turn: Turn) -> bool:
    """Whether a turn is calls with their results, all of which can be recalled, and nothing that anyone relies on."""
    answered = {call_id for call_id, _ in turn.returned}
    if not turn.calls or not turn.is_plain or sorted(turn.call_ids) != sorted(answered):
        return False
    # A fold sends its user messages before its system messages, which may not be their order within a turn.
    if turn.user_texts and turn.instructions:
        return False
    if len(turn.assistant_text) >= ANSWER_CHARS or any(map(is_typed, turn.user_texts)):
        return False
    # The store keeps no secret, so it could not give one back.
    return not any(output.secrets for output in turn.outputs + turn.results)


def _instructions(turn: Turn) -> list[Output]:
    """The results that hold instructions, a report or a person's answer, as a whole or in one of their parts."""
    calls = [output.call for output in turn.outputs if output.analysis(holds_instructions)]
    return [result for result in turn.results if result.call in calls]


def _rows_of_file(instructions: Output) -> frozenset[str]:
    """The lines that a result shows of files, without the client's header. Empty if it is not a read of any."""
    if not instructions.call.purpose.reads:
        return frozenset()
    return frozenset(without_header(instructions.text).splitlines())


def _spoken_in_outputs(turn: Turn) -> list[str]:
    return [text for output in turn.outputs for text in output.analysis(spoken_texts)]


def _reminders(turn: Turn) -> list[str]:
    """The wording of each text of a turn that may be one of the client's reminders."""
    in_messages = [text for text in turn.user_texts + turn.instructions if not names_speaker(text)]
    tagged = [output for output in turn.outputs if "<system-reminder>" in output.text]
    in_outputs = [text for output in tagged for text in output.analysis(reminders_in)]
    return list(map(wording, in_messages + in_outputs))
