"""What was done to one session: its edits and its cuts, or why there are none. `show` and the page both draw this."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

from attncompress.cuts.decision import Cut
from attncompress.cuts.numbering import Numbering
from attncompress.display.words import dollars, plural
from attncompress.errors import UnknownIdError
from attncompress.history.text import split_lines
from attncompress.stats.counts import SIGNS
from attncompress.stats.edits import KIND, Edit, edits_in
from attncompress.stats.names import shadow_of
from attncompress.stats.remedies import REMEDIES
from attncompress.stats.summary import Session
from attncompress.store.archive import Archive


class Obstacle(NamedTuple):
    """Why some of the user's own requests got no more cuts."""

    reason: str
    requests: int
    remedy: str
    """What would change that, or ""."""


@dataclass(frozen=True, kw_only=True)
class ListedCut:
    """A cut in the latest request of one of a session's conversations."""

    cut: Cut
    conversation: str
    place: str
    """Its turn, and its conversation if the session has several."""
    tool: str

    @property
    def kept_lines(self) -> int:
        return sum(last - first + 1 for first, last in self.cut.kept)


class SessionReport:
    """One session, with what the store still holds of it."""

    def __init__(self, archive: Archive, session: Session, *, owner: str) -> None:
        self.session = session
        self.counts = session.counts
        self.was = "would have been" if self.counts.is_shadow else "was"
        """The verb for what happened to a text. In shadow nothing really did."""
        self._archive = archive
        self._holder = shadow_of(owner) if self.counts.is_shadow else owner

    @cached_property
    def edits(self) -> list[Edit]:
        return edits_in(self.session.names.by_kind[KIND])

    @cached_property
    def cuts(self) -> list[ListedCut]:
        tools = self.session.tools_of_cuts
        listed = []
        for conversation in self.session.conversations:
            decision = self._archive.latest_decision(self._holder, conversation.id)
            for slot, cut in sorted(decision.cuts.items()):
                place = self.place(conversation.id, slot[0] + 1)
                listed.append(ListedCut(cut=cut, conversation=conversation.id, place=place, tool=tools.get(cut.id, "")))
        return listed

    @property
    def obstacles(self) -> list[Obstacle]:
        """The commonest first."""
        found = self.session.obstacles
        return [Obstacle(reason.value, requests, REMEDIES.get(reason, "")) for reason, requests in found]

    @property
    def notes(self) -> list[str]:
        """Sentences about what the lists of edits and cuts leave out, or about why they are empty."""
        counts = self.counts
        notes = []
        unlisted = len(self.session.tools_of_cuts.keys() - {listed.cut.id for listed in self.cuts})
        if unlisted:
            notes.append(
                f"Not listed: {plural(unlisted, 'cut output')}. The latest request does not hold them as cuts, as "
                "after a fold or a rewind, or their text has expired."
            )
        if counts["edits"] and not self.edits:
            notes.append(f"An earlier release made {plural(round(counts['edits']), 'edit')}, and kept no details.")
        if not counts.has_cuts:
            notes.append(f"Nothing {self.was} cut in this session.")
            if not self.session.obstacles:
                notes.append("No request that we could read has held any tool output. Go on working.")
        return notes

    @property
    def mode(self) -> str:
        """Why the session's requests went unchanged, and what would change that. Empty if they did not."""
        if not self.counts.is_shadow:
            return ""
        if self.counts["holdout_requests"]:
            return "This session is held out, so nothing was really cut. With `--holdout 0`, every session is cut."
        return "This session ran in shadow, so nothing was really cut. To cut, run `attncompress enable` or `wrap`."

    def place(self, conversation: str, turn: int) -> str:
        """Words for a turn, counted from 1, with its conversation if the session has several."""
        return f"{self._turn_labels.get(conversation, 'Turn')} {turn}"

    def original(self, cut: Cut) -> tuple[Numbering, str] | None:
        """The whole text of a cut output and its line numbers, unless it is no longer in the store."""
        try:
            return Numbering.split_from(self._archive.original(self._holder, cut.id))
        except UnknownIdError:
            return None

    def line_count(self, cut: Cut) -> int | None:
        original = self.original(cut)
        return len(split_lines(original[1])) if original else None

    def recalled(self, id: str) -> str:
        """What the agent gets if it recalls this id."""
        return self._archive.expand(self._holder, id, None, None, pattern=None, paged=False)

    def price(self, edit: Edit) -> str:
        """What an edit cost and what it saves, in words."""
        if not self.counts.is_priced:
            return "the model has no listed price"
        cost = f"cost {dollars(edit.usd)}" if edit.usd else "cost nothing extra"
        if not edit.usd_per_request:
            return cost
        return f"{cost}, saves ${edit.usd_per_request:,.3f} on each later request"

    def details(self, edit: Edit) -> list[str]:
        """A sentence for each thing that an edit did, and for its reason."""
        lines = [f"The request went from about {edit.tokens_before:,.0f} tokens to {edit.tokens_after:,.0f}."]
        if edit.outputs:
            lines.append(f"Cut {plural(round(edit.outputs), 'old output')}.")
        for fold in edit.folds:
            turns = f"turn {fold.first}" if fold.first == fold.last else f"turns {fold.first}-{fold.last}"
            lines.append(f"Folded {turns} into the note {fold.id}.")
        if edit.thinking_turns:
            size = f", about {edit.thinking_tokens:,.0f} tokens" if edit.thinking_tokens else ""
            lines.append(f"Dropped the thinking of {plural(round(edit.thinking_turns), 'turn')}{size}.")
        return [*lines, f"Why: {edit.reason.value}."]

    def as_json(self) -> dict[str, Any]:
        counts = self.counts
        return {
            "session": self.session.id,
            **self.session.labels(),
            "shadow": counts.is_shadow,
            "held_out": counts.is_shadow and bool(counts["holdout_requests"]),
            "counts": counts.with_saving(),
            "signs": {sign: counts[sign] for sign in SIGNS},
            "edits": list(map(_edit_as_json, self.edits)),
            "cuts": list(map(self.cut_as_json, self.cuts)),
            "obstacles": [obstacle._asdict() for obstacle in self.obstacles],
            "notes": self.notes,
        }

    def cut_as_json(self, listed: ListedCut) -> dict[str, Any]:
        return {
            "id": listed.cut.id,
            "conversation": listed.conversation,
            "turn": listed.cut.slot[0] + 1,
            "tool": listed.tool,
            "reason": listed.cut.reason.value,
            "lines": self.line_count(listed.cut),
            "kept_lines": listed.kept_lines,
        }

    @cached_property
    def _turn_labels(self) -> dict[str, str]:
        conversations = self.session.conversations
        subagents = [one.id for one in conversations if one.is_subagent]
        histories = [one.id for one in conversations if not one.is_subagent]
        labels = {id: f"Subagent {number}, turn" for number, id in enumerate(subagents, 1)}
        if len(histories) > 1:
            labels |= {id: f"History {number}, turn" for number, id in enumerate(histories, 1)}
        return labels


def _edit_as_json(edit: Edit) -> dict[str, Any]:
    return asdict(edit) | {"reason": edit.reason.value, "folds": [fold._asdict() for fold in edit.folds]}
