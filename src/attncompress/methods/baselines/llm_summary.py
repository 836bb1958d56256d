"""LLMSummary: whenever 21 turns have left the tail, an LLM folds them into one running summary."""

from attncompress.cuts.decision import Decision
from attncompress.methods.base import Schedule, Situation
from attncompress.methods.baselines.llm import Llm, tagged, transcript
from attncompress.settings import Settings

TURNS_PER_SUMMARY = 21
HEADING = "Summary of your earlier turns:\n"

_INSTRUCTIONS = """\
A coding agent is about to lose the turns below, and will go on from your summary alone. If a summary so far is \
given, yours replaces it. Record what the user asked for, what is done and what is left, the files and functions \
involved, the edits made, and which tests pass or fail with which errors. Copy paths, names and error messages \
exactly. Be brief, and answer with the summary only."""


def build(settings: Settings, reader: object) -> Schedule:
    llm = Llm(settings)

    def decide(situation: Situation) -> Decision:
        history = situation.history
        dropped, summary = situation.memo.get("llmsummary", (0, ""))
        decision = Decision()
        while (end := dropped + TURNS_PER_SUMMARY) <= len(history.turns) - settings.tail:
            context = [tagged("task", history.task), tagged("summary_so_far", summary) if summary else ""]
            question = "\n".join([*context, transcript(history.turns[dropped:end])])
            if not (answer := llm.ask(_INSTRUCTIONS, question, situation, decision.work).strip()):
                break
            dropped, summary = end, answer
        decision.memo = {"llmsummary": (dropped, summary)}
        decision.dropped_turns, decision.summary = dropped, summary and HEADING + summary
        return decision

    return decide
