import json
import tomllib
from pathlib import Path

import json5
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attncompress.clients.launch import CannotWrap
from attncompress.clients.setup import Edit
from attncompress.service.files import changes, disk, jsonc
from attncompress.service.files.ledger import Ledger

OWN = "https://gateway.example/sk-secret/v1"
OURS = "http://127.0.0.1:20001/t/0123456789abcdef/to/https/gateway.example/sk-secret/v1"
SERVER = {"command": 'C:\\Ann "ü"\\python', "args": ["-m", "attncompress.service"]}
EDITS = {
    "a.json": [Edit(["env", "URL"], OURS), Edit(["allow"], "x", appends=True), Edit(["mcp", "attncompress"], SERVER)],
    "a.toml": [Edit(["env", "URL"], OURS), Edit(["top"], "x"), Edit(["mcp", "attncompress"], SERVER)],
    ".env": [Edit(["URL"], OURS), Edit(["OTHER"], "x")],
}
SAMPLES = [
    ("a.json", f'{{"env":{{"KEY":"sk-secret","URL":"{OWN}"}},"mine":1,"allow":["a"]}}'),
    ("a.json", '// one\n{\n\t"mine": 1, /* two */\n\t"allow": [\n\t\t"a", // three\n\t],\n\t"env": {} // four\n}\n'),
    ("a.json", '{\n    "mine": 1,\n    "mcp": {"own": "// },"} // one\n}'),
    ("a.toml", f"# one\nmine = 1\n\n[env] # two\nURL = '{OWN}' # three\nKEY = 'sk-secret'\n"),
    ("a.toml", 'mine = 1\nenv.KEY = "sk-secret"\nmcp = {own = {a = 1}} # one'),
    ("a.toml", 'mine = 1\n[mcp.own]\na = 1\n# one\n[other]\n[mcp.second]\nb = "sk-secret"\n'),
    (".env", f'mine=1\n\n# one\nexport URL="{OWN}" # two\nKEY=sk-secret'),
]
FORMS = [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")]


def meaning(name, text):
    return (tomllib.loads if name == "a.toml" else json5.loads)(text.removeprefix("\ufeff"))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("name", "text"), SAMPLES)
def test_edits_keep_the_rest_store_no_key_and_come_out_again(tmp_path, name, text, form):
    path, text = tmp_path / name, form(text)
    path.write_bytes(text.encode())
    for _ in range(2):
        Ledger(tmp_path).edit("claude", path, EDITS[name], secret=True)
    edited = disk.read(path)
    assert edited.count(OURS) == 1 and edited[0] == text[0]
    assert edited.count("\r\n") == edited.count("\n") * ("\r" in text)
    assert name == ".env" or meaning(name, edited)["mcp"]["attncompress"] == SERVER
    assert all(word in edited for word in ("one", "two", "three", "four") if word in text)
    assert "sk-secret" not in (tmp_path / "edits.json").read_text()

    theirs = changes.undo(path, edited.replace("mine", "yours"), Ledger(tmp_path).entries[path].changes)
    assert theirs.split() == text.replace("mine", "yours").split()
    Ledger(tmp_path).restore(path)
    assert disk.read(path) == text


def test_what_the_user_changed_or_added_inside_ours_stays():
    path = Path("a.json")
    edited, made = changes.apply(path, None, EDITS["a.json"])
    config = json.loads(edited)
    config["allow"].insert(0, "a")
    config["env"]["URL"] = "https://new.example"
    assert changes.missing(path, json.dumps(config), made) == ["env.URL"]
    left = changes.undo(path, json.dumps(config), made)
    assert json.loads(left) == {"env": {"URL": "https://new.example"}, "allow": ["a"]}
    assert changes.undo(path, json.dumps(json.loads(edited)), made) is None


def test_the_users_comment_below_our_table_stays():
    path = Path("a.toml")
    edited, made = changes.apply(path, "mine = 1\n", EDITS["a.toml"])
    added = "\n# About this\n[new]\na = 1\n"
    assert changes.undo(path, edited + added, made).split() == f"mine = 1{added}".split()


@pytest.mark.parametrize("reachable", [True, False])
def test_a_link_and_a_mode_survive_unless_others_could_read_the_token(tmp_path, monkeypatch, reachable):
    mode_of = disk.mode_of
    monkeypatch.setattr(disk, "mode_of", lambda path: 0o700 | 0o55 * reachable if path.is_dir() else mode_of(path))
    (real := tmp_path / "real.json").write_text("{}")
    real.chmod(0o644)
    (link := tmp_path / "a.json").symlink_to(real)
    Ledger(tmp_path).edit("claude", link, EDITS["a.json"], secret=True)
    assert OURS in real.read_text() and mode_of(real) == (0o600 if reachable else 0o644)
    Ledger(tmp_path).restore(link)
    assert link.is_symlink() and (real.read_text(), mode_of(real)) == ("{}", 0o644)


@pytest.mark.parametrize("data", [b'{"a": ', b"[]", b'{"env": "x"}', b'{"allow": 1}', "{}".encode("utf-16")])
def test_a_file_that_we_do_not_understand_is_left_alone(tmp_path, data):
    (path := tmp_path / "a.json").write_bytes(data)
    with pytest.raises(CannotWrap, match=r"cannot edit .*a\.json"):
        Ledger(tmp_path).edit("claude", path, EDITS["a.json"], secret=True)
    assert path.read_bytes() == data


VALUES = st.recursive(st.text('"\\/*,]} a') | st.integers(), lambda inner: st.lists(inner, max_size=3), max_leaves=5)


@given(st.dictionaries(st.text('"/,a'), VALUES, min_size=1, max_size=4), VALUES, st.sampled_from([None, 0, 2]))
def test_any_json_entry_can_be_put_and_removed(config, value, indent):
    text = json.dumps(config, indent=indent).replace("\n", " // , }\n")
    for key in [*config, "new"]:
        edited = jsonc.put(text, [key], value)
        assert json5.loads(edited) == config | {key: value}
        assert json5.loads(jsonc.remove(edited, [key])) == {name: config[name] for name in config if name != key}
