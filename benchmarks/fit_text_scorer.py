"""Fit the text scorer's weights on recorded sessions, and judge them on repositories that the fit has not seen.

    python -m benchmarks.fit_text_scorer SESSIONS [--write]

At each of a person's messages, and every so often between them, all outputs behind the working set are taken to be
cut. Each later action that then lacks something which it quotes is one look-up, shared among the blocks and names that
it lacks. Two Poisson regressions predict those shares. A third does the same for whole turns that are folded.
"""

import argparse
import json
import lzma
from collections import Counter
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np

from attncompress import formats
from attncompress.cuts.decision import View
from attncompress.cuts.note import note_for
from attncompress.cuts.reasons import Reason
from attncompress.cuts.render import Recall
from attncompress.formats import APIS, Request
from attncompress.history.quotes import items_in
from attncompress.methods.auto.foldable import Foldable
from attncompress.methods.auto.lines import Lines
from attncompress.methods.auto.policy import EditPolicy
from attncompress.methods.auto.protection import in_use, may_cut, turns_in_use
from attncompress.methods.auto.scorers import weights
from attncompress.methods.auto.scorers.text import read_signals, score_by_text
from attncompress.methods.auto.scorers.turns import SCORED_TURNS, turn_signals
from attncompress.methods.auto.selection import Selection
from attncompress.methods.auto.state import State
from attncompress.methods.auto.timing import Costs
from attncompress.methods.context import Context
from attncompress.replay.lookups import texts_of
from attncompress.settings import Settings

EVERY_TURNS, LEAST_APART, HORIZON, LOOK_BACK = 25, 10, 60, 80
FOLD_HORIZON = 40
MODELS = ["QUOTING", "NAMING", "FOLDING"]
RIDGE = 3.0
SHARES = (0.02, 0.05, 0.1, 0.2)


def moments(history):
    last = 0
    for turns in range(1, len(history.turns) - 3):
        if turns - last >= (LEAST_APART if turns in history.task_starts else EVERY_TURNS):
            yield (last := turns)


def items(text):
    return frozenset().union(*items_in(text))


def look_ups(history, turns, outputs):
    """The shares of look-ups, by (slot, block) and by name."""
    homes, slots = {}, {output.slot for output in outputs}
    for output in outputs:
        lines = output.analysis(Lines)
        for index, block in enumerate(lines.blocks):
            # A quoted span may reach into the next block.
            found = items_in("\n".join(lines.whole[block.start : block.stop + 2]))
            homes |= dict.fromkeys([*found.lines, *found.spans], (output.slot, index))
        homes |= {name: name for name in lines.names}
    shares, seen = Counter(), set(items(history.system) | items(history.task))
    for n, turn in enumerate(history.turns[: turns + HORIZON]):
        if n >= turns:
            quoted = items("\n".join(call.text for call in turn.calls))
            lacking = {homes[item] for item in quoted - seen if item in homes}
            # Where a block is needed, its names alone would not have helped.
            lacking = {home for home in lacking if isinstance(home, tuple)} or lacking
            shares.update(dict.fromkeys(lacking, 1 / max(len(lacking), 1)))
        seen.update(
            *map(items, [turn.action, *turn.user_texts, *(o.text for o in turn.outputs if o.slot not in slots)])
        )
    return shares


def look_ups_by_turn(history, cut, folded):
    """The shares of look-ups that folding these turns adds to those which the cuts in the view `cut` cause anyway."""
    turns, homes, seen, ever = len(cut.history.turns), {}, set(items(history.system) | items(history.task)), set()
    for n in range(max(turns - SCORED_TURNS, 0), turns):
        turn = history.turns[n]
        shown = frozenset().union(items(turn.action), *(items(cut.text_of(output)) for output in turn.outputs))
        ever.update(*map(items, texts_of(turn)))
        seen.update(*map(items, turn.user_texts), () if n in folded else shown)
        homes |= dict.fromkeys(shown if n in folded else (), n)
    note = note_for([result for n in folded for result in history.turns[n].results], "", Recall())
    seen.update(items(note))
    shares = Counter()
    for turn in history.turns[turns : turns + FOLD_HORIZON]:
        quoted = items("\n".join(call.text for call in turn.calls))
        lacking = [item for item in (quoted & ever) - seen if str(item) not in note]
        if all(item in homes for item in lacking):
            needed = {homes[item] for item in lacking}
            shares.update(dict.fromkeys(needed, 1 / max(len(needed), 1)))
        seen.update(*map(items, texts_of(turn)))
    return shares


def turn_examples(history, context, costs):
    """For whole turns: signals, the tokens that a cut leaves, and the share of look-ups."""
    turns = len(context.history.turns)
    old = range(max(turns - SCORED_TURNS, 0), costs.working_set_start)
    used = in_use(context.history, context.recall)
    outputs = [one for one in history.outputs_in(old.start, old.stop) if may_cut(one, ()) and one.slot not in used]
    selection = Selection(
        context=context,
        unedited=costs.view,
        scorer=score_by_text,
        turns=old,
        outputs=outputs,
        token_price=costs.token_price,
        reason=Reason.EDIT_PAYS,
    )
    cut = View(context.history, selection.by_worth())
    foldable, spared = Foldable(context, cut), turns_in_use(context.history, context.recall)
    folded = {n for n in old if foldable.allows(n, thinking_from=turns) and n not in spared}
    shares = look_ups_by_turn(history, cut, folded)
    for n, signals in turn_signals(context.history, folded):
        yield "FOLDING", signals, cut.turn_tokens[n] + costs.markup_tokens(n), shares[n]


def examples(history, models):
    """For blocks and for names: signals, tokens, and the share of look-ups."""
    for turns in moments(history):
        view = View(history.until(turns), {})
        request = Request([], APIS["chat"], view.history, [])
        context = Context(request=request, settings=Settings(), recall=Recall("tool"))
        costs = Costs(context=context, view=view, state=State(), policy=EditPolicy())
        if "FOLDING" in models:
            yield from turn_examples(history, context, costs)
        if models == ["FOLDING"]:
            continue
        spared = in_use(view.history, context.recall)
        old = history.outputs_in(turns - LOOK_BACK, costs.working_set_start)
        outputs = [output for output in old if may_cut(output, ()) and output.slot not in spared]
        shares, listed = look_ups(history, turns, outputs), set()
        for output, signals in zip(reversed(outputs), read_signals(view, outputs), strict=True):
            lines = output.analysis(Lines)
            for index, block in enumerate(signals.blocks):
                size = sum(map(lines.size, lines.blocks[index])) / 4
                del block["in_focus"]  # Its weight is not fitted.
                yield "QUOTING", signals.output | block, size, shares[output.slot, index]
            for name in sorted(signals.names.keys() - listed):
                yield "NAMING", signals.output | signals.names[name], (len(name) + 2) / 4, shares[name]
            listed.update(signals.names)


def read(models, path):
    """A session's repository, and its examples."""
    session = json.loads(lzma.decompress(path.read_bytes()))
    repository = path.name.removeprefix(f"{session['agent']}-").rpartition("-")[0]
    return repository, list(examples(formats.parse(session["messages"], "chat").history, models))


def fit(signals, shares):
    found = np.zeros(signals.shape[1])
    found[0] = np.log(shares.mean())
    penalty = RIDGE * np.diag(np.arange(len(found)) > 0)
    for _ in range(30):
        expected = np.exp(np.minimum(signals @ found, 0))
        step = np.linalg.solve(
            (signals.T * expected) @ signals + penalty, signals.T @ (shares - expected) - penalty @ found
        )
        found += step / max(np.abs(step).max(), 1)
    return found


def saved(scores, sizes, shares):
    """The share of look-ups that is saved by keeping each of SHARES of the tokens."""
    order = np.argsort(np.log(sizes) - scores)
    kept = np.searchsorted(np.cumsum(sizes[order]), np.array(SHARES) * sizes.sum())
    return ", ".join(f"{value:.2f}" for value in np.cumsum(shares[order])[kept] / shares.sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sessions", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the weights in the source")
    parser.add_argument("--without", nargs="*", default=(), help="repositories to leave out")
    parser.add_argument("--only-folding", action="store_true", help="keep the weights for blocks and names")
    given = parser.parse_args()
    models = MODELS[-1:] if given.only_folding else MODELS
    rows, columns = {model: [] for model in models}, {}
    with Pool() as pool:
        sessions = pool.map(partial(read, models), sorted(given.sessions.glob("*.json.xz")), chunksize=1)
    for repository, of_session in sessions:
        for model, signals, size, share in of_session:
            columns[model] = ["bias", *signals]
            if repository not in given.without:
                rows[model].append((repository, np.array([1, *signals.values(), size, share], dtype=np.float32)))
    tables = {model: getattr(weights, model) for model in MODELS}
    for model, found in rows.items():
        repositories, table = np.array([row[0] for row in found]), np.array([row[1] for row in found], dtype=float)
        signals, sizes, shares = table[:, :-2], table[:, -2], table[:, -1]
        held_out = np.zeros(len(shares))
        for fold in (repositories == name for name in set(repositories)):
            held_out[fold] = signals[fold] @ fit(signals[~fold], shares[~fold])
        fitted = fit(signals, shares)
        print(f"{model}: {len(shares):,} examples, {sizes.sum():,.0f} tokens, {shares.sum():,.0f} look-ups")
        print(f"  saved at {SHARES} of the tokens: {saved(held_out, sizes, shares)} on held-out repositories,")
        print(f"  {saved(signals @ fitted, sizes, shares)} on those of the fit")
        tables[model] = dict(zip(columns[model], fitted, strict=True))
    source = f'"""{weights.__doc__}"""\n'
    for model, table in tables.items():
        entries = "".join(f'    "{name}": {value:.2f},\n' for name, value in table.items())
        source += f"\n{model} = {{\n{entries}}}\n"
    if given.write:
        Path(weights.__file__).write_text(source)


if __name__ == "__main__":
    main()
