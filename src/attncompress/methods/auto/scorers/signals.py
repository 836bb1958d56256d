"""Text signals: for each line of each output, hints of whether the agent will come back to it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from attncompress.history.turns import History, Slot
from attncompress.methods.auto.lines import Floats, Ints
from attncompress.methods.auto.scorers.line_table import LineTable, last_seen
from attncompress.methods.auto.scorers.repeats import superseded

_QUOTABLE_CHARS = 12


@dataclass(frozen=True)
class Signals:
    table: LineTable
    """All the history's outputs."""
    values: dict[str, Floats]
    """By name, one number for each line of the table."""
    names: Ints
    """Each occurrence of an identifier that only the open outputs show."""
    name_lines: Ints


def read_signals(history: History, open_slots: Collection[Slot], shown: Mapping[Slot, str]) -> Signals:
    """The open outputs are about to be selected from. The others count as they are sent: as `shown`, or whole."""
    settled = [output.slot not in open_slots for output in history.outputs]
    table = LineTable([o.text if o.slot in open_slots else shown.get(o.slot, o.text) for o in history.outputs])
    spoken = LineTable([history.task, *("\n".join([turn.action, *turn.user_texts]) for turn in history.turns)])
    values = {
        **_of_outputs(history, table),
        **_of_shape(table),
        **_of_shared_words(table, spoken),
        "superseded": np.concatenate(superseded(table.parts, settled)).astype(np.float64),
    }
    in_view = np.concatenate([spoken.words, table.words[table.spread(settled)[table.word_line] > 0]])
    at_risk = table.column("word_is_identifier") & ~np.isin(table.words, in_view)
    return Signals(table, values, table.words[at_risk], table.word_line[at_risk])


def _of_outputs(history: History, table: LineTable) -> dict[str, Floats]:
    outputs = history.outputs
    purposes = [output.call.purpose for output in outputs]
    files = [{path.rpartition("/")[2] for path in purpose.reads + purpose.writes} for purpose in purposes]
    last_touch = {name: output.turn for output, names in zip(outputs, files, strict=True) for name in names}
    recent = "\n".join(turn.action for turn in history.turns[-3:])
    revisited = [any(last_touch[name] > o.turn for name in names) for o, names in zip(outputs, files, strict=True)]
    return {
        "file_read": table.spread([purpose.kind == "read" for purpose in purposes]),
        "edit_result": table.spread([purpose.kind == "edit" for purpose in purposes]),
        "search_result": table.spread([purpose.kind == "search" for purpose in purposes]),
        "age": table.spread(np.log([len(history.turns) - output.turn for output in outputs])),
        "file_revisited": table.spread(revisited),
        "file_named_lately": table.spread([any(name in recent for name in names) for names in files]),
    }


def _of_shape(table: LineTable) -> dict[str, Floats]:
    return {
        "length": np.log1p(np.minimum(table.column("lengths"), 100)),
        "numbered": (table.column("numbers") > 0).astype(np.float64),
        "among_comments": table.near(table.column("comment"), 3),
        "near_start": 1 / (1 + (table.index - table.first) / 10),
        "near_end": 1 / (1 + (table.end - 1 - table.index) / 10),
    }


def _of_shared_words(table: LineTable, spoken: LineTable) -> dict[str, Floats]:
    """`spoken` holds the task, then one text for each turn."""
    vocabulary, word_ids = np.unique(table.words, return_inverse=True)
    _, distinct = np.unique(table.words * 31 + table.keys[table.word_line], return_index=True)
    rarity = 1 / np.sqrt(np.bincount(word_ids[distinct])[word_ids])
    identifier = table.column("word_is_identifier")
    times = spoken.text[spoken.word_line]
    turns_ago = len(spoken.parts) - 1 - last_seen(vocabulary, spoken.words[times > 0], times[times > 0])
    lately = rarity / (1 + turns_ago[word_ids] / 4)
    in_task = np.isin(vocabulary, spoken.parts[0].words)[word_ids]
    said = np.log1p(table.total(lately))
    named = np.log1p(table.total(lately * identifier))
    definition = table.column("definition")
    heading = np.maximum.accumulate(np.where(definition | (table.index == table.first), table.index, 0))
    quoted = np.isin(table.keys, spoken.keys[spoken.text > 0]) & (table.column("lengths") >= _QUOTABLE_CHARS)
    return {
        "agent_words_close": table.near(said, 3),
        "agent_words_around": table.near(said, 12),
        "task_names_around": table.near(np.log1p(table.total(rarity * identifier * in_task)), 12),
        "in_named_definition": (named * definition)[heading] / (1 + (table.index - heading) / 15),
        "already_quoted": table.near(quoted, 1),
    }
