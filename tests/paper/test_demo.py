import re

from typer.testing import CliRunner

from attncompress.cli import build_app
from attncompress.engine.hardware import CPU_MODEL


def test_the_demo_cuts_with_the_real_model_and_leaves_the_store_alone(tmp_path, needs_model):
    needs_model(CPU_MODEL)
    result = CliRunner().invoke(build_app(("demo",)), ["demo"], env={"COLUMNS": "200"})
    assert result.exit_code == 0, result.output
    before, after, recalled = re.split(r"^(?:After|Nothing is lost):.*\n", result.stdout, flags=re.MULTILINE)
    assert "scripted" in before
    assert after.startswith("[Partial output.")
    lines = "\n".join(recalled.splitlines()[:3])
    assert lines in before
    assert lines not in after
    raw, sent, read = (
        int(number.replace(",", ""))
        for number in re.search(r"about (\S+) tokens to (\S+) .* model read (\S+)\.", result.stdout).groups()
    )
    assert sent < 0.8 * raw
    assert read > 500
    assert not (tmp_path / "store.db").exists()
