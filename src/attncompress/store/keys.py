"""Recognise a conversation by its content, since clients lack, share and reuse session ids and call ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from attncompress.cuts.decision import AskProviderToDrop, Change, Cut, Decision, DropThinking
from attncompress.cuts.folds import with_note
from attncompress.cuts.render import applied
from attncompress.history.stored_ids import stored_ids, with_common_secrets
from attncompress.history.text import digest
from attncompress.history.turns import History, Output, Slot, Turn
from attncompress.store.sent import Header, SentRequest

_PLACEHOLDER_CHARS = 400
_PLACEHOLDER = re.compile(
    r"clear|omit|remov|truncat|prun|elid|compact|mask|\A\s*(?:\[.*\]|\.\.\.)?\s*\Z", re.IGNORECASE
)
_REMINDER = re.compile(r"<system-reminder>(?:[^<]++|<(?!/?system-reminder>))*+</system-reminder>\s*")


@dataclass(frozen=True, kw_only=True)
class ConversationKeys:
    """The hashes of one request, and of every request that may have come before it.

    Two chains of hashes run over the turns, and entry N of each stands for the request that had N turns. Neither covers
    thinking, ids or cache breakpoints.

    - A *content hash* covers all text.
    - An *action hash* covers only the task and what the agent said and did. It survives a new system prompt, and
      outputs that the client has cleared.
    """

    history: History
    owner: str
    settings_hash: str

    @property
    def action_hashes(self) -> list[str]:
        return self._chains[0]

    @property
    def content_hashes(self) -> list[str]:
        return self._chains[1]

    @cached_property
    def stem_hash(self) -> str:
        """Shared by *siblings*: requests that differ only in the user and system messages at their end."""
        if not self.history.turns:
            return ""
        outputs = (output.digest for output in self.history.turns[-1].outputs)
        return digest(self.content_hashes[-2], self.action_hashes[-1], *outputs)

    @cached_property
    def _chains(self) -> tuple[list[str], list[str]]:
        history = self.history
        actions = [digest(_REMINDER.sub("", history.task).strip())]
        contents = [digest(history.system, history.task)]
        for turn in history.turns:
            # A turn lives from request to request, so it is hashed again only if what precedes it has changed.
            preceding, action, content = turn.chain
            if preceding != contents[-1]:
                action = digest(actions[-1], turn.action, *(call.name for call in turn.calls))
                outputs = (output.digest for output in turn.outputs)
                content = digest(contents[-1], action, *outputs, "", *turn.user_texts, *turn.instructions)
                turn.chain = contents[-1], action, content
            actions.append(action)
            contents.append(content)
        return actions, contents

    def conversation(self, previous: Header | None) -> str:
        """The conversation's id. A new conversation is named after its first turn."""
        if previous and previous.conversation:
            return previous.conversation
        return self.content_hashes[min(1, len(self.history.turns))]

    def starts_with(self, earlier: Header) -> bool:
        """Whether this request holds all that the earlier one did, unchanged."""
        return earlier.content_hash == self.content_hashes[earlier.turns]

    def is_retry_of(self, earlier: Header) -> bool:
        return earlier.content_hash == self.content_hashes[-1] and earlier.settings_hash == self.settings_hash

    def is_sibling_of(self, earlier: Header) -> bool:
        is_alike = earlier.stem_hash == self.stem_hash and earlier.settings_hash == self.settings_hash
        return is_alike and not self.starts_with(earlier)

    def repeats(self, earlier: Header) -> bool:
        """Whether this request has to go as the earlier one did, since that is what the provider has cached."""
        return self.is_retry_of(earlier) or self.is_sibling_of(earlier)

    def extends(self, earlier: Header) -> bool:
        """Whether the client has left all that the earlier request held as it was, its last message aside."""
        return self.starts_with(earlier) or self.is_sibling_of(earlier)

    def may_continue(self, earlier: Header) -> bool:
        """False for the same request under other settings. No reply rests on that decision, so it is made anew."""
        return earlier.turns < len(self.history.turns) or earlier.settings_hash == self.settings_hash

    def directly_follows(self, earlier: Header) -> bool:
        return earlier.turns >= len(self.history.turns) - 1 and self.starts_with(earlier)

    def likelihood(self, earlier: Header) -> tuple[bool, int, bool, bool, float]:
        """Ranks the requests that share an action hash with this one: the highest is likeliest to be its parent."""
        return (
            self.directly_follows(earlier),
            earlier.turns,
            self.starts_with(earlier),
            earlier.settings_hash == self.settings_hash,
            earlier.sent_at,
        )

    def has_outputs(self, output_ids: Sequence[list[str]]) -> bool:
        """Whether an earlier request's outputs are ours. If one differs, and is no placeholder, it is another's."""
        return all(map(_same_or_cleared, self.history.turns, output_ids))


def aligned(history: History, earlier: SentRequest, dropped_turns: int = 0) -> SentRequest:
    """An earlier request with its cuts in the slots that their outputs have in `history`.

    The client has dropped `dropped_turns` turns from the front since. The cuts of outputs that it has cleared go, and
    so do those that point to such outputs. The folds get their notes, which the store does not keep.
    """
    old_cuts = earlier.decision.cuts
    by_id = {(turn, earlier.output_ids[turn][index]): cut for (turn, index), cut in old_cuts.items()}
    outputs = history.outputs_in(-dropped_turns, earlier.turns - dropped_turns)
    still_there = sum(_is_among(output, earlier.output_ids[output.turn + dropped_turns]) for output in outputs)
    nothing_is_gone = still_there == sum(map(len, earlier.output_ids))
    cuts: dict[Slot, Cut] = {}
    for output in outputs:
        turn = output.turn + dropped_turns
        index = output.slot[1]
        if _is_among(output, earlier.output_ids[turn][index : index + 1]):
            cut = old_cuts.get((turn, index))
        else:
            cut = next((by_id[turn, id] for id in stored_ids(output) if (turn, id) in by_id), None)
        if cut is None:
            continue
        # Store format 1 did not record what a reference points to, so any output that is gone may be its source.
        may_dangle = cut.has_reference and not cut.sources and not nothing_is_gone
        if not may_dangle and (moved := applied(cut, output, history)):
            cuts[output.slot] = moved
    old_folds = earlier.decision.folds
    folds = [with_note(fold, history, dropped_turns) for fold in old_folds]
    notes_differ = [fold.note_hash for fold in folds] != [fold.note_hash for fold in old_folds]
    decision = earlier.decision.with_cuts(cuts).with_folds(folds)
    return replace(earlier, decision=decision, cannot_be_repeated=notes_differ)


def after_compaction(history: History, earlier: SentRequest, last_kept: int) -> SentRequest | None:
    """What an earlier request sent of the turns that the client's compaction has kept. None if it kept no such turns.

    `last_kept` is the position that the earlier request's last turn now has in `history`.
    """
    turns = history.turns
    dropped_turns = earlier.turns - 1 - last_kept
    first_kept = next(index for index, turn in enumerate(turns) if turn.outputs)
    old_first = first_kept + dropped_turns
    kept_ids = earlier.output_ids[max(old_first, 0) :]
    if len(kept_ids) != last_kept + 1 - first_kept or not all(map(_same_or_cleared, turns[first_kept:], kept_ids)):
        return None
    if not any(earlier.output_ids[:old_first]):
        return None
    before = earlier.decision
    # The turns before `first_kept` are the client's summary, whatever stood in their place before.
    whole_folds = [fold for fold in before.folds if fold.start >= old_first]
    splits_fold = any(fold.start < old_first < fold.end for fold in before.folds)
    moved = aligned(history, replace(earlier, decision=before.with_folds(whole_folds)), dropped_turns)
    cuts = moved.decision.cuts
    lost_reference = len(cuts) < sum(turn >= old_first for turn, _ in before.cuts)
    changes: list[Change] = [*cuts.values(), *moved.decision.folds]
    if (thinking := before.find(DropThinking)) and thinking.until_turn > dropped_turns:
        changes.append(DropThinking(until_turn=thinking.until_turn - dropped_turns, reason=thinking.reason))
    if asking := before.find(AskProviderToDrop):
        changes.append(asking)
    # With no hashes, it belongs to no conversation: the compacted history begins a new one.
    return SentRequest(
        conversation="",
        action_hash="",
        content_hash="",
        stem_hash="",
        settings_hash="",
        turns=last_kept + 1,
        sent_at=earlier.sent_at,
        decision=Decision(changes),
        output_ids=[turn.output_ids for turn in turns[: last_kept + 1]],
        cannot_be_repeated=lost_reference or splits_fold or moved.cannot_be_repeated,
    )


def turn_key(turn: Turn) -> str:
    """A hash of one turn without those before it, by which it is found again after a compaction."""
    # These ids are the same in every release.
    ids = (with_common_secrets(output).id for output in turn.outputs)
    return digest(turn.action, *turn.call_ids, "", *ids)


def _is_among(output: Output, ids: list[str]) -> bool:
    return any(id in ids for id in stored_ids(output))


def _same_or_cleared(turn: Turn, ids: list[str]) -> bool:
    return all(_is_among(output, ids) or _is_placeholder(output) for output in turn.outputs)


def _is_placeholder(output: Output) -> bool:
    return len(output.text) <= _PLACEHOLDER_CHARS and bool(_PLACEHOLDER.search(output.text))
