import json
import re
from dataclasses import replace

import numpy as np
import pytest

from attncompress import Compressor
from attncompress.engine import LocalReader
from attncompress.lab.bench.agreement import Agreement, compare_scores
from attncompress.lab.bench.disk_cache import DiskCache
from attncompress.lab.bench.readings import CachedReader
from attncompress.lab.bench.studies import STUDIES
from attncompress.lab.bench.variant import Variant
from attncompress.logs import Log
from attncompress.methods.paper.duration import MODEL_TOKENS, tokens_to_replay
from attncompress.reading import Passage, Prompt
from attncompress.replay.play import replay
from attncompress.replay.run import Run
from attncompress.settings import load_settings
from tests.bench.runs import call
from tests.engine.tiny import FASTEST, tiny_model
from tests.histories import build, log, run, source

PROMPT = Prompt((Passage("user", source(2)),))


@pytest.fixture
def reader():
    return LocalReader(load_settings(scoring_model=tiny_model()))


@pytest.fixture
def study(tmp_path, capsys):
    steps = [run(f"cat {n}", source(4, f"part{n}") + log(8, f"job{n}")) for n in range(6)]
    (path := tmp_path / "run.json").write_text(json.dumps(build(steps)))

    def printed(name, *options):
        assert call("study", name, path, "--scoring-model", tiny_model(), "--cache", tmp_path / "cache", *options) == 0
        return capsys.readouterr().out

    return printed


@pytest.fixture
def slow_cpu(monkeypatch):
    """The estimate takes the CPU to be this slow. The tiny model still runs at once."""
    monkeypatch.setattr("attncompress.engine.core.cpu_operations_per_second", lambda dtype: 1e5)


@pytest.mark.parametrize(
    "command",
    [
        ["bench", "-m", "paper", "--cache", "cache"],
        ["study", "agreement", "--against", "MODEL", "--cache", "cache"],
        ["compress", "--method", "paper", "--page", "run.html"],
    ],
    ids=lambda command: command[0],
)
def test_a_long_run_says_first_how_long_it_will_take(study, slow_cpu, tmp_path, monkeypatch, capsys, command):
    said_before_reading = []
    read = LocalReader.read

    def listening(reader, prompt):
        said_before_reading.append(capsys.readouterr().err)
        return read(reader, prompt)

    monkeypatch.setattr(LocalReader, "read", listening)
    monkeypatch.chdir(tmp_path)
    words = [tiny_model() if word == "MODEL" else word for word in command]
    assert call(*words, "run.json", "--scoring-model", tiny_model()) == 0
    assert re.search(r"will take about \d+ (min|hours) on this CPU", said_before_reading[0])


def test_the_library_warns_of_a_long_reading_once_and_of_a_short_one_never(request, caplog):
    def warnings():
        compressor = Compressor(method="paper", scoring_model=tiny_model(), tail=0)
        caplog.clear()
        for count in (4, 5):
            compressor.compress(build([run(f"cat {n}", source(2, f"part{n}")) for n in range(count)]), dry_run=True)
        return [message for message in caplog.messages if "on this CPU" in message]

    assert not warnings()
    request.getfixturevalue("slow_cpu")
    assert len(warnings()) == 1


@pytest.mark.parametrize("reuse", [True, False])
def test_the_tokens_of_a_replay_are_foreseen_within_a_factor_of_two(reuse):
    settings = load_settings(method="paper", scoring_model=tiny_model(**FASTEST), scoring_context=2048, reuse=reuse)
    reader = LocalReader(settings)
    recorded = Run.of(Log(build([run(f"cat {n}", source(2, f"part{n}")) for n in range(24)]), "chat"))
    read = sum(result.stats.model_tokens for result, _ in replay(recorded, settings, reader))
    # The tiny model's tokenizer is not like a real one's.
    texts = [output.text for output in recorded.history.outputs]
    fineness = sum(map(len, reader.token_starts(texts))) / (MODEL_TOKENS * recorded.history.tokens)
    assert 0.5 < fineness * tokens_to_replay(recorded.history, settings, reader.info()) / read < 2


def test_a_reading_comes_back_from_disk_with_its_cost(reader, tmp_path):
    first = CachedReader(reader, DiskCache(tmp_path)).read(PROMPT)
    later = CachedReader(reader, DiskCache(tmp_path))
    again = later.read(replace(PROMPT, conversation="another"))
    assert np.array_equal(again.attention, first.attention)
    assert (again.model_tokens, again.log_probs, reader.counters().readings) == (first.model_tokens, None, 1)
    assert later.take_saved_seconds() > 0 == later.take_saved_seconds()


def test_another_model_or_a_damaged_file_is_read_anew(reader, tmp_path):
    cache, other = DiskCache(tmp_path / "cache"), LocalReader(load_settings(scoring_model=tiny_model("qwen3")))
    CachedReader(reader, cache).read(PROMPT)
    [file] = cache.folder.iterdir()
    file.write_bytes(file.read_bytes()[:200])
    for model in (reader, other):
        CachedReader(model, cache).read(PROMPT)
    assert (reader.counters().readings, other.counters().readings) == (2, 1)


def test_one_wide_reading_answers_for_every_layer(reader, tmp_path):
    prompts = [replace(PROMPT, layers=layers) for layers in ("first", "middle", "last", "mean", (2, 0))]
    readings = list(map(CachedReader(reader, DiskCache(tmp_path), wide=True).read, prompts))
    assert reader.counters().readings == 1
    for prompt, reading in zip(prompts, readings, strict=True):
        np.testing.assert_allclose(reading.attention, reader.read(prompt).attention, atol=1e-5)


def test_the_sweeps_cover_the_papers_values():
    swept = [Variant.parse(method).settings for method in STUDIES["sweeps"]]
    assert {name: {getattr(s, name) for s in swept} for name in ("tail", "ratio", "threshold", "layers", "window")} == {
        "tail": {2, 5, 10},
        "ratio": {0.1, None, 0.3},
        "threshold": {-2, 0, 2},
        "layers": {"first", "middle", "last", "mean"},
        "window": {2, 5, 10},
    }


def test_each_ablation_sends_something_else(study):
    rows = json.loads(study("ablations", "--json"))["methods"]
    assert [row["method"] for row in rows] == list(STUDIES["ablations"])
    assert len({row["bill"]["value"] for row in rows}) == 4
    assert all(row["model_tokens_per_run"] > 0 for row in rows)


def test_a_larger_ratio_sends_more(study):
    default, small, large = (row["tokens"]["value"] for row in json.loads(study("ratio", "--json"))["methods"])
    assert small < default < large < 1


def test_a_model_agrees_with_itself_and_less_with_another(study):
    same = json.loads(study("agreement", "--json", "--against", tiny_model()))["mean"]
    assert [figure["value"] for figure in same.values()] == pytest.approx([1, 1, 1])
    other = json.loads(study("agreement", "--json", "--against", tiny_model("gemma3")))["mean"]
    assert other["spearman"]["value"] < 0.99
    assert "| `All` |" in study("agreement", "--markdown", "--against", tiny_model())


def test_agreement_by_hand():
    one = np.arange(10.0)
    swapped = one[[0, 1, 2, 3, 4, 5, 6, 7, 9, 8]]
    assert compare_scores(one, swapped) == Agreement(10, pytest.approx(1 - 6 * 2 / (10 * 99)), 0, 1)
    assert compare_scores(one, -(one**3)) == Agreement(10, pytest.approx(-1), 0, 0)


def test_an_unknown_study_lists_the_others():
    assert "ablations, sweeps" in call("study", "everything", ".")
