"""AgentDiet: an LLM rewrites each output of over 500 tokens as it leaves the tail, seeing the turns around it."""

from dataclasses import replace

from attncompress.history.turns import Output
from attncompress.methods.base import Method
from attncompress.methods.baselines.llm import Llm, tagged, transcript
from attncompress.methods.baselines.rewriting import rewriting
from attncompress.methods.context import Context
from attncompress.settings import Settings

LARGEST_UNTOUCHED = 500
TURNS_BEFORE = 1

_INSTRUCTIONS = """\
You shorten one tool output in a coding agent's history: the one in <target>. The turns around it show what the \
agent is doing. Remove what is useless, repeated or out of date, and put "..." and a few words in its place. Copy \
what stays exactly, with its indentation and line numbers. Aim for a fifth to a half of the length. Answer with the \
shortened output only."""


def build(settings: Settings, reader: object) -> Method:
    llm = Llm(settings)

    def shorten(output: Output, context: Context) -> str:
        if output.tokens <= LARGEST_UNTOUCHED:
            return output.text
        turns, now = context.history.turns, output.turn
        before = [*turns[max(now - TURNS_BEFORE, 0) : now], replace(turns[now], outputs=[], user_texts=[])]
        after = turns[now + 1 : now + 1 + settings.tail]
        question = "\n".join([transcript(before), tagged("target", output.text), transcript(after)])
        return llm.ask(_INSTRUCTIONS, question, context)

    return rewriting(settings, shorten)
