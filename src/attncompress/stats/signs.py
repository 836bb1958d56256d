"""Signs of harm: what the agent does about text that was cut from its view, or in shadow would have been.

All are read from the requests themselves, by the same rules for real requests and those in shadow.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from attncompress.cuts.decision import Decision
from attncompress.cuts.note import NOTE
from attncompress.cuts.refusals import REFUSAL
from attncompress.cuts.render import GAP
from attncompress.history.calls import same_file
from attncompress.history.deeds import deed_of
from attncompress.history.outcomes import outcome_of
from attncompress.history.quotes import lines_in
from attncompress.history.turns import Output
from attncompress.methods.auto.protection import is_recalled
from attncompress.methods.auto.voices import names_speaker
from attncompress.methods.context import Context
from attncompress.stats.counts import Counts

FEWEST_LINES = 3
"""A reread brings back at least this many lines that were out of view."""
LEAST_SHARE = 0.25
"""And those are at least this share of its lines. The rest may be new, or have stayed in view."""
UNCHANGED_SHARE = 0.9
"""If the agent had been shown this share of a reread's lines before, it has learned nothing new from it."""


class Reread(NamedTuple):
    """An output that brings back lines which the agent had been shown, and could no longer see."""

    output: Output
    is_plain: bool
    """It holds next to nothing new, and follows no change to the file. After a real cut, we take the blame for it."""


class Signs:
    """The signs in the turns that one request is the first to hold."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._history = context.history
        # The conversation's own next request holds the same turns as a side request does.
        self._new_turns = [] if context.kind == "side" else self._history.turns[context.seen_turns :]
        self._seen = (Decision() if context.missed_requests else context.inherited).view(self._history)
        """What the agent saw when it made the new turns' calls. A request that went past us was not cut."""

    def counts(self) -> Counts:
        calls = [call for turn in self._new_turns for call in turn.calls]
        recalled = [output for output in self._new_outputs if is_recalled(output, self._context.recall)]
        results = [result for turn in self._new_turns for result in turn.results]
        return Counts(
            # One call is one recall, however many parts it returns. Two calls with equal arguments are two.
            recalls=len({id(output.call) for output in recalled}),
            rereads=len({id(reread.output.call) for reread in self.rereads}),
            plain_rereads=len({id(reread.output.call) for reread in self.rereads if reread.is_plain}),
            failed_edits=sum(map(self._is_failed_edit, results)),
            guard_refusals=sum(map(_is_guards_refusal, results)),
            markers_written=sum(bool(GAP.search(call.text) or NOTE.search(call.text)) for call in calls),
        )

    @cached_property
    def rereads(self) -> list[Reread]:
        if not (self._seen.cuts or self._seen.folds):
            return []
        return [reread for reread in map(self._as_reread, self._new_outputs) if reread]

    @property
    def _new_outputs(self) -> list[Output]:
        return [output for turn in self._new_turns for output in turn.outputs]

    @cached_property
    def _earlier_outputs(self) -> list[Output]:
        return self._history.outputs_in(0, self._context.seen_turns)

    def _as_reread(self, output: Output) -> Reread | None:
        purpose = output.call.purpose
        if purpose.writes or is_recalled(output, self._context.recall):
            return None
        views = self._views_of(purpose.reads) or list(self._same_calls(output))
        changes = self._changes_to(purpose.reads)
        if not any(map(self._is_hidden, views + changes)):
            return None
        lines = output.analysis(_lines_of_text)
        known: set[str] = set()
        in_view: set[str] = set()
        for view in views:
            shared = lines & view.analysis(_lines_of_text)
            known |= shared
            if shared and not self._seen.is_left_out(view.turn):
                in_view |= shared & lines_in(self._seen.text_of(view))
        for change in changes:
            shared = lines & change.analysis(_lines_of_call)
            known |= shared
            if not self._seen.is_left_out(change.turn):
                in_view |= shared
        if len(known - in_view) < max(FEWEST_LINES, LEAST_SHARE * len(lines)):
            return None
        shows_nothing_new = len(known) >= UNCHANGED_SHARE * len(lines)
        return Reread(output, is_plain=shows_nothing_new and not self._checks_own_change(views, changes))

    def _checks_own_change(self, views: Sequence[Output], changes: Sequence[Output]) -> bool:
        """Whether the agent can see that it has changed the file since its last view. Agents look again anyway then."""
        last_view = views[-1].slot if views else (0, -1)
        later = (change for change in changes if change.slot > last_view and not self._seen.is_left_out(change.turn))
        return not all(outcome_of(change).is_error for change in later)

    def _is_failed_edit(self, result: Output) -> bool:
        """Whether a call that only edits has failed, on a file whose latest view the agent did not have whole."""
        paths = result.call.purpose.writes
        if not paths or result.analysis(deed_of).command or not outcome_of(result).failed:
            return False
        if _is_guards_refusal(result) or names_speaker(result.text):
            return False  # The guard or the user has stopped it.
        views = self._views_of(paths) or self._changes_to(paths)
        return bool(views) and self._is_hidden(views[-1])

    def _is_hidden(self, output: Output) -> bool:
        return output.slot in self._seen.cuts or self._seen.is_left_out(output.turn)

    def _views_of(self, paths: Sequence[str]) -> list[Output]:
        return [output for output in self._earlier_outputs if _share_a_file(paths, output.call.purpose.reads)]

    def _changes_to(self, paths: Sequence[str]) -> list[Output]:
        return [output for output in self._earlier_outputs if _share_a_file(paths, output.call.purpose.writes)]

    def _same_calls(self, output: Output) -> Iterator[Output]:
        """The outputs of the same call since a file was last changed. After a change, repeating a call is work."""
        for earlier in reversed(self._earlier_outputs):
            if earlier.call.purpose.writes:
                return
            if earlier.call == output.call:
                yield earlier


def _is_guards_refusal(result: Output) -> bool:
    return result.failed and bool(REFUSAL.search(result.text))


def _share_a_file(paths: Iterable[str], others: Sequence[str]) -> bool:
    return any(same_file(path, other) for path in paths for other in others)


def _lines_of_text(output: Output) -> frozenset[str]:
    return lines_in(output.text)


def _lines_of_call(output: Output) -> frozenset[str]:
    """The lines that a call wrote, whether it gave them as they are or in a patch."""
    return lines_in(output.call.text.replace("\n+", "\n"))
