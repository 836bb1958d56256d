import json
from dataclasses import replace

import numpy as np
import pytest

from attncompress.engine import LocalReader
from attncompress.lab.bench.agreement import Agreement, compare_scores
from attncompress.lab.bench.disk_cache import DiskCache
from attncompress.lab.bench.readings import CachedReader
from attncompress.lab.bench.studies import STUDIES
from attncompress.lab.bench.variant import Variant
from attncompress.reading import Passage, Prompt
from attncompress.settings import load_settings
from tests.bench.runs import call
from tests.engine.tiny import tiny_model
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
