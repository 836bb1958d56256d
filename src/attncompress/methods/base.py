"""What a method and a scorer are, and the table of methods."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module

from attncompress.cuts.decision import Decision, View
from attncompress.formats.wrapped import is_document
from attncompress.history.text import Span
from attncompress.history.turns import History, Output
from attncompress.methods.context import Context
from attncompress.reading import Reader
from attncompress.settings import Settings

Method = Callable[[Context], Decision]
"""Decides one request. It is called from several threads at once, so all that must last goes into the decision."""

# Each module has `build(settings, reader) -> Method`, and is imported only when it is chosen.
_MODULES = {
    "auto": "auto",
    "paper": "paper.schedule",
    "original": "baselines.original",
    "random": "baselines.random",
    "slidingwindow": "baselines.sliding_window",
    "obsmask": "baselines.obsmask",
    "lingua": "baselines.lingua",
    "llmsummary": "baselines.llm_summary",
    "agentdiet": "baselines.agent_diet",
    "cliff": "baselines.cliff",
}


def build_method(settings: Settings, reader: Reader | None = None) -> Method:
    """The method that the settings name. `reader` stands in for the scoring model that it would otherwise load."""
    method: Method = import_module(f"attncompress.methods.{_MODULES[settings.method]}").build(settings, reader)
    return method


@dataclass(frozen=True, kw_only=True)
class Scored:
    """The scores for one output. `units`, `scores` and `sizes` have one entry for each piece that can be kept."""

    units: Sequence[Span]
    """The pieces as character offsets, in order and not overlapping."""
    scores: Sequence[float]
    sizes: Sequence[int]
    """In tokens."""
    names: Mapping[str, float] = field(default_factory=dict)
    """Scores for identifiers that a marker could mention in place of their lines."""

    def by_line(self, output: Output) -> list[float]:
        """For each line of the output, the best score among its pieces."""
        text = output.text
        line_count = text.count("\n") if text.endswith("\n") else text.count("\n") + 1
        best = [min(self.scores, default=0.0)] * line_count
        line = 0
        position = 0
        for (start, end), score in zip(self.units, self.scores, strict=True):
            line += text.count("\n", position, start)
            position = start
            for number in range(line, line + text.count("\n", start, end - 1) + 1):
                best[number] = max(best[number], score)
        return best


Scorer = Callable[[Context, Sequence[Output], View], list[Scored]]
"""Gives numbers for these outputs, and never cuts. The view holds the cuts that will stay whatever it answers."""


def can_cut(output: Output) -> bool:
    """False for a JSON document that wraps no long text, which any cut would break."""
    return output.analysis(_is_text)


def cuttable(history: History, start: int, end: int) -> list[Output]:
    """The outputs that any method may cut, from turn `start` up to turn `end`."""
    return [output for output in history.outputs_in(start, end) if can_cut(output)]


def _is_text(output: Output) -> bool:
    return output.literal is not None or not is_document(output.text)
