"""Make a fold of some turns, and say what has to be stored so that its outputs can be recalled."""

from collections.abc import Sequence
from dataclasses import replace

from attncompress.cuts.decision import Fold
from attncompress.cuts.folded_outputs import index_of
from attncompress.cuts.note import note_for
from attncompress.cuts.numbering import PLAIN, numbering_of
from attncompress.cuts.reasons import Reason
from attncompress.cuts.render import Recall
from attncompress.history.text import digest
from attncompress.history.turns import History, Output


def fold_of(history: History, turns: range, recall: Recall, reason: Reason) -> Fold:
    results = results_in(history, turns)
    id = digest(_index(results))
    note = note_for(results, id, recall)
    return Fold(
        id=id,
        start=turns.start,
        end=turns.stop,
        note=note,
        note_hash=digest(note),
        recall=(recall.kind, recall.name),
        reason=reason,
    )


def with_note(fold: Fold, history: History, dropped_turns: int) -> Fold:
    """An earlier request's fold, with its note written from a history that has lost `dropped_turns` turns since."""
    turns = range(fold.start - dropped_turns, fold.end - dropped_turns)
    note = note_for(results_in(history, turns), fold.id, Recall(*fold.recall))
    return replace(fold, start=turns.start, end=turns.stop, note=note, note_hash=digest(note))


def stored_texts(fold: Fold, history: History) -> dict[str, str]:
    """The fold's index and its outputs, by their keys in the store. Empty if the client has since cleared any."""
    results = results_in(history, fold.turns)
    index = _index(results)
    if digest(index) != fold.id:
        return {}
    originals = {f"text:{result.analysis(_stored_id)}": _stored(result) for result in results}
    return {f"fold:{fold.id}": index, **originals}


def results_in(history: History, turns: range) -> list[Output]:
    """The result of each call in these turns. A note numbers them in this order, from 1."""
    return [result for turn in history.turns[turns.start : turns.stop] for result in turn.results]


def _index(results: Sequence[Output]) -> str:
    return index_of([(result.call.name, result.analysis(_stored_id)) for result in results])


def _stored(result: Output) -> str:
    """The text as a cut of it would be stored, so that a view of a file is recalled by the file's own line numbers."""
    numbering = result.analysis(numbering_of) if result.path else None
    return (numbering or PLAIN).stored_with(result.masked)


def _stored_id(result: Output) -> str:
    return digest(_stored(result))
