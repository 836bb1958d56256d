import re

import pytest
from click.testing import CliRunner

from attncompress.cli import app
from tests.engine.tiny import FASTEST, tiny_model


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_the_demo_cuts_and_recalls_on_one_screen_and_leaves_the_store_alone(method, tmp_path):
    flags = ["--method", "paper", "--scoring-model", tiny_model(**FASTEST)] if method == "paper" else []
    result = CliRunner().invoke(app, ["demo", *flags], env={"COLUMNS": "80"})
    assert result.exit_code == 0, result.output
    lines = result.stdout.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    _, sent, recalled = re.split(r"^(?:Part of what|Nothing is lost).*\n", result.stdout, flags=re.MULTILINE)
    assert sent.startswith("[Partial output.")
    assert recalled.splitlines()[0] not in sent.splitlines()
    before, after = (int(n.replace(",", "")) for n in re.search(r"About (\S+) tokens cut to (\S+)", recalled).groups())
    assert after < 0.8 * before
    assert ("The model read" in recalled) == (method == "paper")
    if method == "auto":
        raw, arrived, old = map(
            int, next(line for line in lines if line.startswith("pytest")).replace(",", "").split()[-3:]
        )
        assert old <= arrived < raw / 4 and "whole" in next(line for line in lines if line.startswith("cat "))
    assert not (tmp_path / "store.db").exists()


def test_the_demo_of_the_paper_takes_the_small_model_and_says_what_that_is_worth(monkeypatch):
    monkeypatch.setattr("attncompress.cli.demo.DEMO_MODEL", tiny_model(**FASTEST))
    result = CliRunner().invoke(app, ["demo", "--method", "paper"])
    assert "The model read" in result.stdout and "no better than chance" in result.stderr
