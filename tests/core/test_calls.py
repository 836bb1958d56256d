import pytest

from attncompress.history.secrets import find_secrets
from attncompress.history.turns import Call


@pytest.mark.parametrize(
    ("name", "arguments", "kind", "files"),
    [
        ("Read", {"file_path": "/a/b.py"}, "read", ("/a/b.py",)),
        ("str_replace_editor", {"command": "view", "path": "b.py"}, "read", ("b.py",)),
        ("str_replace_editor", {"command": "str_replace", "path": "b.py"}, "edit", ("b.py",)),
        ("mcp__github__get_file_contents", {"path": "b.py"}, "read", ("b.py",)),
        ("apply_patch", {"input": "*** Begin Patch\n*** Update File: b.py\n"}, "edit", ("b.py",)),
        ("bash", {"command": "cd /a && nl -ba b.py | sed -n '1,9p'"}, "read", ("b.py",)),
        ("bash", {"command": "pytest -q; cat b.py"}, "read", ("b.py",)),
        ("shell", {"command": ["bash", "-lc", "head b.py"]}, "read", ("b.py",)),
        ("exec", {"input": 'text(await tools.exec_command({cmd: "cat b.py"}))'}, "read", ("b.py",)),
        ("bash", {"command": "cat > b.py << 'EOF'\ncat c.py\nEOF"}, "edit", ("b.py",)),
        ("bash", {"command": "sed -i 's/a/b/' b.py"}, "edit", ("b.py",)),
        ("bash", {"command": "make 2>&1 | tail -50"}, "run", ()),
        ("bash", {"command": "cat build.log"}, "run", ("build.log",)),
        ("bash", {"command": "git diff HEAD"}, "diff", ()),
        ("Grep", {"pattern": "x", "path": "src"}, "search", ()),
        ("bash", {"command": "find . -name '*.py'"}, "listing", ()),
        ("bash", {"command": "cat skills/pdf/SKILL.md"}, "instruction", ("skills/pdf/SKILL.md",)),
        ("TodoWrite", {}, "instruction", ()),
        ("request_user_input", {}, "instruction", ()),
        ("px_expand", {"id": "pujnumxqitkbk"}, "recall", ()),
        ("mcp__attncompress__expand", {}, "recall", ()),
        ("cargo_expand", {"id": "main"}, "run", ()),
        ("mcp__cargo__expand", {"item": "main"}, "run", ()),
        ("exec", {"input": "await tools.mcp__cargo__expand({})"}, "run", ()),
        ("update_plan", {}, "instruction", ()),
        ("ExitPlanMode", {}, "instruction", ()),
        ("mcp__conductor__AskUserQuestion", {}, "instruction", ()),
        ("terraform_plan", {}, "run", ()),
        ("mcp__terraform__plan", {}, "run", ()),
        ("gradle_task", {}, "run", ()),
        ("bash", {"command": "/bin/attncompress expand x --lines 1-9"}, "recall", ()),
    ],
)
def test_purpose(name, arguments, kind, files):
    purpose = Call(name, arguments).purpose
    assert (purpose.kind, purpose.reads + purpose.writes) == (kind, files)


@pytest.mark.parametrize(
    "text",
    [
        "key is sk-" + "a1B2" * 8,
        "ghp_" + "a1B2" * 9,
        "AKIA" + "ABCD1234" * 2,
        "-----BEGIN OPENSSH " + "PRIVATE KEY-----\n" + "b3Bl" * 16,
        "DB_PASSWORD=correcthorse",
        '{"api_key": "f81d4fae7dec11d0"}',
        "postgres://app:hunter22@db/app",
        "Authorization: Bearer " + "abcd" * 5,
    ],
)
def test_secrets(text):
    assert find_secrets(f"before\n{text}\nafter")


@pytest.mark.parametrize(
    "text",
    ["token = next_token", "API_KEY=$API_KEY", "password = base64.decode(x)", "task-runner-with-a-very-long-name"],
)
def test_code_about_secrets_is_no_secret(text):
    assert not find_secrets(text)


@pytest.mark.parametrize(
    "hostile", ["(" * 50_000, "a &&" * 20_000, "cat <<A " * 400, "cat <<" + "x" * 1015, "{1..😀}"], ids=len
)
def test_a_hostile_command_leaves_what_came_before_it_readable(hostile):
    assert Call("bash", {"command": f"cat b.py\n{hostile}"}).purpose.reads[:1] == ("b.py",)
