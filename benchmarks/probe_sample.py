"""The attention probe's experiment, first step: sample windows of old output, and have the model read them.

    python -m benchmarks.probe_sample draw SESSIONS FOLDER
    python -m benchmarks.probe_sample read FOLDER WORKER WORKERS MINUTES

Reading everything would take days, so windows that the agent comes back to are drawn more often, and each keeps its
chance of being drawn. The order is random: any first part of the sample is a sample.
"""

import json
import lzma
import pickle
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from attncompress import formats
from attncompress.engine import LocalReader
from attncompress.lab.bench.evidence import items_in
from attncompress.methods.auto.lines import Lines, is_telling, names_in
from attncompress.methods.auto.memo import Memo
from attncompress.methods.auto.protection import in_use, may_cut
from attncompress.methods.auto.scorers.text import read_signals
from attncompress.methods.auto.timing import Timing
from attncompress.methods.base import Situation
from attncompress.reading import Passage, Prompt, Query
from attncompress.settings import load_settings
from benchmarks.fit_text_scorer import HORIZON, LOOK_BACK, fit, look_ups, moments

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW_CHARS, LINE_CHARS, ASKED_CHARS, SAID_CHARS = 2000, 160, 300, 200
TAGGED = re.compile(r"<([\w-]+)>.*?</\1>|^# AGENTS.md instructions[^\n]*", re.DOTALL)
DRAWN = 2600


def squeezed(text, chars):
    return " ".join(text[: 8 * chars].split())[:chars]


def question(history, texts):
    """The person's latest message, less what clients wrap in tags, and the working set in brief."""
    asked = next((rest for text in reversed(texts) if (rest := TAGGED.sub("", text).strip())), "")
    recent = history.turns[:-11:-1]
    calls = [call for turn in recent for call in turn.calls]
    files = dict.fromkeys(re.split(r"[/\\]", p)[-1] for c in calls for p in c.purpose.writes + c.purpose.reads)
    known = [output.derived(Lines).names for output in history.outputs]
    names = dict.fromkeys(name for turn in recent for name in names_in(turn.action[:1500]))
    names = [name for name in names if is_telling(name) and any(name in held for held in known)]
    said = next((turn.said for turn in recent if turn.said.strip()), "")
    return (
        f"You were working on {', '.join([*list(files)[:4], *names[:8]])}.\n"
        f"You said: {squeezed(said, SAID_CHARS)}\nMy request: {squeezed(asked, ASKED_CHARS)}"
    )


def people(messages, turns):
    end = [n for n, message in enumerate(messages) if message["role"] == "assistant"][turns]
    said = [message for message in messages[:end] if message["role"] == "user"]
    return [message["content"] for message in [m for m in said if m.get("person")] or said]


def groups(lines, rows):
    """Of blocks, about equal in size."""
    sizes = np.cumsum([sum(len(rows[n]) + 1 for n in block) for block in lines.blocks])
    place = (sizes - 1) * -(-sizes[-1] // WINDOW_CHARS) // sizes[-1]
    return [group.tolist() for group in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(place)) + 1)]


def windows(path):
    session = json.loads(lzma.decompress(path.read_bytes()))
    repository = path.name.removeprefix(f"{session['agent']}-").rpartition("-")[0]
    history, found = formats.parse(session["messages"], "chat").history, []
    for turns in moments(history):
        situation = Situation(history.until(turns))
        spared = in_use(situation.history, situation.terms.recall)
        old = history.outputs_in(turns - LOOK_BACK, Timing(situation, Memo()).working_set_start(2))
        outputs = [output for output in old if may_cut(output, ()) and output.slot not in spared]
        shares, listed, asked = (
            look_ups(history, turns, outputs),
            set(),
            question(situation.history, people(session["messages"], turns)),
        )
        later = items_in("\n".join(c.text for turn in history.turns[turns : turns + HORIZON] for c in turn.calls))
        for output, signals in zip(reversed(outputs), read_signals(situation, outputs), strict=True):
            lines = output.derived(Lines)
            rows = [squeezed(row, LINE_CHARS) for row in lines.rows]
            for group in groups(lines, rows):
                held = {name for index in group for name in lines.block_names[index]}
                names = sorted(held & signals.names.keys() - listed)
                listed.update(names)
                shown = [(at, rows[n]) for at, index in enumerate(group) for n in lines.blocks[index] if rows[n]]
                if sum(len(row) for _, row in shown) > 1.5 * WINDOW_CHARS:
                    shown = [(at, row[: max(3 * WINDOW_CHARS // 2 // len(shown), 40)]) for at, row in shown]
                blocks = [
                    [1, *signals.output.values(), *(v for k, v in signals.blocks[i].items() if k != "in_focus"),
                     sum(map(lines.size, lines.blocks[i])) / 4, shares[output.slot, i]]
                    for i in group
                ]  # fmt: skip
                of_names = [
                    [1, *signals.output.values(), *signals.names[name].values(), (len(name) + 2) / 4, shares[name]]
                    for name in names
                ]
                found.append({
                    "repository": repository, "session": path.name, "question": asked,
                    "call": squeezed(" ".join(output.call.purpose.reads)[-80:] or output.call.text, 80),
                    "lines": [row for _, row in shown],
                    "block_of": [at for at, _ in shown], "quoted": [row in later.lines for _, row in shown],
                    "names": names, "used": [name in later.names for name in names],
                    "QUOTING": np.array(blocks, np.float32), "NAMING": np.array(of_names, np.float32).reshape(-1, 29),
                })  # fmt: skip
    return found


def draw(sessions, folder):
    with ProcessPoolExecutor(2) as pool:
        every = [w for of_one in pool.map(windows, sorted(Path(sessions).glob("*.json.xz"))) for w in of_one]
    repositories, expected, shares = np.array([w["repository"] for w in every]), np.zeros(len(every)), 0
    for model in ("QUOTING", "NAMING"):
        table = np.concatenate([w[model] for w in every]).astype(float)
        owner = np.repeat(np.arange(len(every)), [len(w[model]) for w in every])
        # For each repository, text weights that were fitted on all windows of the others.
        folds = {
            r: fit(table[rest, :-2], table[rest, -1]) for r in set(repositories) for rest in [repositories[owner] != r]
        }
        for n, w in enumerate(every):
            w[f"{model} text"] = w[model][:, :-2] @ folds[w["repository"]]
            expected[n] += np.exp(np.minimum(w[f"{model} text"], 0)).sum()
        shares += np.bincount(owner, table[:, -1], len(every))
        print(
            model, len(table), "examples,", round(table[:, -1].sum()), "look-ups,", round(table[:, -2].sum()), "tokens"
        )
    sizes = np.array([w["QUOTING"][:, -2].sum() for w in every])
    mix = 0.6 * shares / shares.sum() + 0.3 * expected / expected.sum() + 0.1 * sizes / sizes.sum()
    random = np.random.default_rng(0)
    chances = np.minimum(DRAWN * mix, 1)
    drawn = random.permutation(np.flatnonzero(random.random(len(every)) < chances))
    print(
        len(every), "windows,", (shares > 0).sum(), "needed;", len(drawn), "drawn,", (shares[drawn] > 0).sum(), "needed"
    )
    Path(folder, "sample.pkl").write_bytes(pickle.dumps([every[n] | {"chance": chances[n]} for n in drawn]))


def read(folder, worker, workers, minutes):
    reader = LocalReader(load_settings(scoring_model=MODEL, device="cpu"))
    sample, end = pickle.loads(Path(folder, "sample.pkl").read_bytes()), time.monotonic() + 60 * float(minutes)
    for n in range(int(worker), len(sample), int(workers)):
        if time.monotonic() > end:
            break
        if not sample[n]["lines"] or Path(folder, f"{n}.npz").exists():
            continue
        passages = (
            Passage("user", f"Earlier output of {sample[n]['call']}", fleeting=True),
            Passage("user", "\n".join(sample[n]["lines"])),
            Passage("user", sample[n]["question"]),
            Passage("user", "Which name or line of that output will you need next? Answer in a few words."),
        )
        reading = reader.read(Prompt(passages, (Query(), Query(2)), "mean", per_head=True))
        tokens = reading.tokens_of(1)
        logs = np.log(reading.attention[..., tokens] + 1e-9).astype(np.float16)
        np.savez(Path(folder, f"{n}.npz"), logs=logs, starts=reading.starts[tokens], tokens=reading.model_tokens)


if __name__ == "__main__":
    {"draw": draw, "read": read}[sys.argv[1]](*sys.argv[2:])
