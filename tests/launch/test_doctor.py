from click.testing import CliRunner

from attncompress.cli import app
from tests.engine.tiny import tiny_model


def doctor(*args):
    result = CliRunner().invoke(app, ["doctor", *args])
    return result.exit_code, dict(line.split(maxsplit=1) for line in result.stdout.splitlines())


def test_it_reports_the_model_its_speed_the_store_and_the_clients(tmp_path, monkeypatch):
    (tmp_path / "codex").touch(mode=0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    code, found = doctor("--rank-by", "attention", "--scoring-model", str(tiny_model()), "--device", "cpu")
    assert code == 0
    assert found["client"] == f"codex: {tmp_path / 'codex'}"
    assert found["store"].startswith(str(tmp_path / "store.db"))
    assert found["device"].startswith("cpu")
    assert int(found["speed"].split()[0].replace(",", "")) > 0


def test_a_failed_check_does_not_hide_the_others(tmp_path):
    (tmp_path / "file").touch()
    code, found = doctor("--store", str(tmp_path / "file/store.db"), "--scoring-model", "none")
    assert code == 1
    assert found["store"].startswith("FAILED")
    assert found["model"].startswith("none")
