import json
import os
from pathlib import Path

import pytest

from attncompress.lab.bench import suite
from tests.bench.runs import MODEL, call, save


@pytest.fixture
def bench(tmp_path):
    (folder := tmp_path / "logs" / "project").mkdir(parents=True)
    save(folder / "one.json")
    save(folder / "two.json", "anthropic", said="Let me look.")
    return lambda *options: call("bench", tmp_path / "logs", "--cache", tmp_path / "cache", "--jobs", 1, *options)


def methods(capsys):
    return json.loads(capsys.readouterr().out)["methods"]


def test_the_default_table_needs_no_model_and_leaves_the_store_alone(bench, capsys):
    assert bench("--model", MODEL) == 0
    printed = capsys.readouterr().out
    assert f"2 sessions, 20 requests, priced as {MODEL}" in printed
    assert all(word in printed for word in ("auto recall=tool", "obsmask", "Lookups", "the whole bill is $0."))
    assert "simulated for 2 of 2 sessions" in printed and "Evidence" not in printed
    assert not Path(os.environ["ATTNCOMPRESS_STORE"]).exists()


def test_a_rows_own_settings_win_over_the_flags(bench, capsys):
    assert (
        bench("--json", "--tail", 4, "-m", "obsmask", "-m", "ObsMask tail=1 cache-read-price=1 cache_write_price=1")
        == 0
    )
    shared, own = methods(capsys)
    assert (shared["settings"]["tail"], own["settings"]["tail"]) == (4, 1)
    assert shared["all_evidence"]["value"] > own["all_evidence"]["value"]
    assert own["bill"]["value"] == pytest.approx(own["tokens"]["value"])
    assert [Path(run["name"]).name for run in own["runs"]] == ["one.json", "two.json"]


def test_details_add_the_input_bills_and_the_evidence(bench, capsys):
    assert bench("-m", "obsmask", "--details", "--markdown") == 0
    assert "| Bill, breakpoints | Evidence |" in capsys.readouterr().out


def test_only_a_rows_own_ignored_settings_are_named_and_once(bench, capsys, caplog):
    assert bench("--edits", "never", "-m", "obsmask ratio=0.5", "-m", "original") == 0
    assert [line for line in capsys.readouterr().err.splitlines() if "ignores" in line] == [
        "The row obsmask ratio=0.5 ignores ratio."
    ]
    assert "ignores" not in caplog.text


def test_finished_work_is_not_done_again_unless_it_changed(bench, capsys, monkeypatch, tmp_path):
    done, measure = [], suite.measure
    monkeypatch.setattr(suite, "measure", lambda *given, **more: done.append(1) or measure(*given, **more))

    def replays(*options):
        done.clear()
        assert bench("--json", "-m", "obsmask", *options) == 0
        return len(done)

    assert replays() == 2
    first = methods(capsys)
    assert (replays(), methods(capsys)) == (0, first)
    next((tmp_path / "cache").iterdir()).write_text("{")
    assert replays() == 1
    save(tmp_path / "logs" / "project" / "one.json", said="Changed.")
    assert [replays(), replays("--tail", 3), replays("--model", "gpt-5"), replays("--fresh")] == [1, 2, 2, 2]


def test_several_processes_give_the_same_figures(bench, capsys):
    bills = []
    for jobs in (1, 2):
        assert bench("--json", "--fresh", "--jobs", jobs, "-m", "random", "-m", "slidingwindow") == 0
        bills.append([[run["sent"] for run in method["runs"]] for method in methods(capsys)])
    assert bills[0] == bills[1]


def test_other_files_in_a_folder_are_skipped_by_name(bench, capsys, tmp_path):
    (tmp_path / "logs" / "settings.json").write_text('{"theme": "dark"}')
    assert bench("-m", "original", "--markdown") == 0
    printed = capsys.readouterr()
    assert "settings.json: unknown format" in printed.err
    assert "No prices are listed for an unnamed model" in printed.err
    assert "| `original` | 1.000 (1.00-1.00) |" in printed.out


def test_the_plot_names_every_method(bench, tmp_path):
    pytest.importorskip("matplotlib")
    assert bench("-m", "obsmask", "-m", "random ratio=0.5", "--plot", tmp_path / "plot.svg") == 0
    assert all(f">{name}</text>" in (tmp_path / "plot.svg").read_text() for name in ("obsmask", "random ratio=0.5"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-m", "auto recall"], "cannot read the method"),
        (["-m", ""], "cannot read the method"),
        (["-m", "zip"], "setting method='zip' is not valid"),
        (["-m", "auto speed=2"], "unknown setting 'speed'"),
        (["-m", "llmsummary"], "needs llm_url"),
        (["--plot", "plot.doc"], "must end in .png"),
        (["missing.json"], "cannot read missing.json: No such file"),
        (["-m", "original", "--cache", os.devnull], "choose another --cache"),
    ],
)
def test_a_mistake_gets_one_line(bench, options, message):
    assert message in bench(*options)


def test_a_folder_without_runs_is_an_error(tmp_path):
    assert "found no run" in call("bench", tmp_path, "--cache", tmp_path / "cache")


def test_a_run_in_which_the_agent_never_spoke_is_no_run(tmp_path):
    (path := tmp_path / "run.json").write_text(json.dumps([{"role": role} for role in ("user", "assistant") * 3]))
    assert "found no run" in call("bench", path, "--cache", tmp_path / "cache")
