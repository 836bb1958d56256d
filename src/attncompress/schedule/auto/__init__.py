"""The default method."""

from attncompress.binding import first_editable_turn
from attncompress.render import render
from attncompress.schedule.base import Decision, Schedule, Situation
from attncompress.settings import Settings
from attncompress.text import split_lines


def build(settings: Settings, reader: object) -> Schedule:
    def decide(situation: Situation) -> Decision:
        cuts, terms, turns = dict(situation.cuts), situation.terms, len(situation.history.turns)
        due = []
        if terms.recall and settings.arrival != "none":
            due += [o for o in situation.cuttable(0 if situation.seen is None else turns - 1, turns) if o.tokens > 1500]
        if terms.edits == "always" or (terms.edits == "auto" and turns % 8 == 0):
            first = 0 if terms.edits == "always" else first_editable_turn(situation.history, terms.model)
            due += [o for o in situation.cuttable(first, turns - settings.tail) if o.tokens > 200]
        for output in due:
            lines = split_lines(output.text)
            keep = [(0, len("".join(lines[:10]))), (len("".join(lines[:-10])), len(output.text))]
            if output.slot not in cuts and (cut := render(output, keep, terms.recall)):
                cuts[output.slot] = cut
        return Decision(cuts)

    return decide
