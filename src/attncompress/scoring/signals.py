"""Text signals: for each line of each output, hints of whether the agent will come back to it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from attncompress.history import History, Slot
from attncompress.scoring.lines import Floats, Ints
from attncompress.scoring.repeats import superseded
from attncompress.scoring.sheet import Sheet, last_seen

_QUOTABLE_CHARS = 12


@dataclass(frozen=True)
class Signals:
    sheet: Sheet
    """All the history's outputs."""
    values: dict[str, Floats]
    """By name, one number for each line of the sheet."""
    names: Ints
    """Each occurrence of an identifier that only the open outputs show."""
    name_lines: Ints


def read_signals(history: History, open_slots: Collection[Slot], shown: Mapping[Slot, str]) -> Signals:
    """The open outputs are about to be selected from. The others count as they are sent: as `shown`, or whole."""
    settled = [output.slot not in open_slots for output in history.outputs]
    sheet = Sheet([o.text if o.slot in open_slots else shown.get(o.slot, o.text) for o in history.outputs])
    spoken = Sheet([history.task, *("\n".join([turn.action, *turn.notes]) for turn in history.turns)])
    values = {
        **_of_outputs(history, sheet),
        **_of_shape(sheet),
        **_of_shared_words(sheet, spoken),
        "superseded": np.concatenate(superseded(sheet.parts, settled)).astype(np.float64),
    }
    in_view = np.concatenate([spoken.words, sheet.words[sheet.spread(settled)[sheet.word_line] > 0]])
    at_risk = sheet.column("word_is_identifier") & ~np.isin(sheet.words, in_view)
    return Signals(sheet, values, sheet.words[at_risk], sheet.word_line[at_risk])


def _of_outputs(history: History, sheet: Sheet) -> dict[str, Floats]:
    outputs = history.outputs
    purposes = [output.call.purpose for output in outputs]
    files = [{path.rpartition("/")[2] for path in purpose.reads + purpose.writes} for purpose in purposes]
    last_touch = {name: output.turn for output, names in zip(outputs, files, strict=True) for name in names}
    recent = "\n".join(turn.action for turn in history.turns[-3:])
    revisited = [any(last_touch[name] > o.turn for name in names) for o, names in zip(outputs, files, strict=True)]
    return {
        "file_read": sheet.spread([purpose.kind == "read" for purpose in purposes]),
        "edit_result": sheet.spread([purpose.kind == "edit" for purpose in purposes]),
        "search_result": sheet.spread([purpose.kind == "search" for purpose in purposes]),
        "age": sheet.spread(np.log([len(history.turns) - output.turn for output in outputs])),
        "file_revisited": sheet.spread(revisited),
        "file_named_lately": sheet.spread([any(name in recent for name in names) for names in files]),
    }


def _of_shape(sheet: Sheet) -> dict[str, Floats]:
    return {
        "length": np.log1p(np.minimum(sheet.column("lengths"), 100)),
        "numbered": (sheet.column("numbers") > 0).astype(np.float64),
        "among_comments": sheet.near(sheet.column("comment"), 3),
        "near_start": 1 / (1 + (sheet.index - sheet.first) / 10),
        "near_end": 1 / (1 + (sheet.end - 1 - sheet.index) / 10),
    }


def _of_shared_words(sheet: Sheet, spoken: Sheet) -> dict[str, Floats]:
    """`spoken` holds the task, then one text for each turn."""
    vocabulary, word_ids = np.unique(sheet.words, return_inverse=True)
    _, distinct = np.unique(sheet.words * 31 + sheet.keys[sheet.word_line], return_index=True)
    rarity = 1 / np.sqrt(np.bincount(word_ids[distinct])[word_ids])
    identifier = sheet.column("word_is_identifier")
    times = spoken.text[spoken.word_line]
    turns_ago = len(spoken.parts) - 1 - last_seen(vocabulary, spoken.words[times > 0], times[times > 0])
    lately = rarity / (1 + turns_ago[word_ids] / 4)
    in_task = np.isin(vocabulary, spoken.parts[0].words)[word_ids]
    said = np.log1p(sheet.total(lately))
    named = np.log1p(sheet.total(lately * identifier))
    definition = sheet.column("definition")
    heading = np.maximum.accumulate(np.where(definition | (sheet.index == sheet.first), sheet.index, 0))
    quoted = np.isin(sheet.keys, spoken.keys[spoken.text > 0]) & (sheet.column("lengths") >= _QUOTABLE_CHARS)
    return {
        "agent_words_close": sheet.near(said, 3),
        "agent_words_around": sheet.near(said, 12),
        "task_names_around": sheet.near(np.log1p(sheet.total(rarity * identifier * in_task)), 12),
        "in_named_definition": (named * definition)[heading] / (1 + (sheet.index - heading) / 15),
        "already_quoted": sheet.near(quoted, 1),
    }
