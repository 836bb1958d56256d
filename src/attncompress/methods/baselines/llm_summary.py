"""LLMSummary: whenever 21 turns have left the tail, an LLM folds them into one running summary."""

from attncompress.cuts.decision import Decision, ReplaceTurns
from attncompress.methods.base import Method
from attncompress.methods.baselines.llm import Llm, tagged, transcript
from attncompress.methods.context import Context
from attncompress.settings import Settings

TURNS_PER_SUMMARY = 21
HEADING = "Summary of your earlier turns:\n"

_INSTRUCTIONS = """\
A coding agent is about to lose the turns below, and will go on from your summary alone. If a summary so far is \
given, yours replaces it. Record what the user asked for, what is done and what is left, the files and functions \
involved, the edits made, and which tests pass or fail with which errors. Copy paths, names and error messages \
exactly. Be brief, and answer with the summary only."""


def build(settings: Settings, reader: object) -> Method:
    llm = Llm(settings)

    def decide(context: Context) -> Decision:
        history = context.history
        dropped, summary = context.inherited.state.get("llmsummary", (0, ""))
        while (end := dropped + TURNS_PER_SUMMARY) <= len(history.turns) - settings.tail:
            background = [tagged("task", history.task), tagged("summary_so_far", summary) if summary else ""]
            question = "\n".join([*background, transcript(history.turns[dropped:end])])
            if not (answer := llm.ask(_INSTRUCTIONS, question, context).strip()):
                break
            dropped, summary = end, answer
        changes = [ReplaceTurns(until_turn=dropped, note=HEADING + summary)] if dropped else []
        return Decision(changes, state={"llmsummary": (dropped, summary)})

    return decide
