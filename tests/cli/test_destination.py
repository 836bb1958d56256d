import pytest

from tests.bench.runs import call, save

COMMANDS = [("compress", "--html"), ("bench", "--plot"), ("study ratio", "--plot")]


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
@pytest.mark.parametrize("name", ["run.json", "store.db", "store.db-wal", "config.toml"])
@pytest.mark.parametrize(("command", "option"), COMMANDS)
def test_nothing_precious_is_overwritten(tmp_path, command, option, name, link):
    if option == "--plot":
        pytest.importorskip("matplotlib")
    path, precious, out = save(tmp_path / "run.json"), tmp_path / name, tmp_path / "out.svg"
    precious.touch()
    before = precious.read_bytes()
    getattr(out, link)(precious)
    assert "choose another name" in call(*command.split(), path, option, out, "--scoring-model", "none")
    assert precious.read_bytes() == before


def test_a_store_that_is_yet_to_be_made_is_refused_before_the_work(tmp_path):
    store, path = tmp_path / "new.db", save(tmp_path / "run.json")
    assert "it is the store" in call("compress", path, "--store", store, "--html", store, "--method", "obsmask")
    assert not store.exists()


@pytest.mark.parametrize("existed", [False, True])
def test_only_its_owner_can_read_the_page(tmp_path, existed):
    page = tmp_path / "run.html"
    if existed:
        page.touch(mode=0o644)
    assert call("compress", save(tmp_path / "run.json"), "--method", "original", "--html", page) == 0
    assert page.stat().st_mode & 0o777 == 0o600
