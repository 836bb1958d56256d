import pytest

from attncompress.history.calls import same_file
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
        ("bash", {"command": "cd /a && nl -ba b.py | sed -n '1,9p'"}, "read", ("/a/b.py",)),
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


@pytest.mark.parametrize(
    ("command", "kind", "reads", "writes"),
    [
        ("bash -lc 'cd a && cat b.py'", "read", "a/b.py", ""),
        ("cd a; docker exec -u root web cat b.py", "read", "b.py", ""),
        ("kubectl exec -n prod web -- sh -c 'cat b.py'", "read", "b.py", ""),
        ("ssh -p 22 host 'cat b.py | head'", "read", "b.py", ""),
        ("ssh host make", "run", "", ""),
        ('pwsh.exe -NoProfile -c "Get-Content a.py"', "read", "a.py", ""),
        (r"gc C:\src\a.py", "read", "C:/src/a.py", ""),
        ("rtk git diff", "diff", "", ""),
        ("A=1 timeout -k 1 5s uv run --with x cat b.py", "read", "b.py", ""),
        ("cat 2>/dev/null eu/rates.py", "read", "eu/rates.py", ""),
        ("echo é; cat < é.py", "read", "é.py", ""),
        ("cat a.json | python b.py", "read", "a.json", ""),
        ("cat <<E | python b.py\nprint(1)\nE", "run", "", ""),
        ("for n in 1 2; do cat b.py; done", "read", "b.py", ""),
        ("cat <<E >a.py\ncat c.py\nE\ncat b.py", "read", "b.py", "a.py"),
        pytest.param("cat >a.py <<'E'\n" + "cat c.py\n" * 900 + "E\ncat b.py", "read", "b.py", "a.py", id="long"),
        ("cd a && cd b && cat ../c.py /d.py", "read", "a/c.py /d.py", ""),
        ("(cd a && cat b.py); cat c.py", "read", "a/b.py c.py", ""),
        ("cd $DIR && cat b.py", "read", "b.py", ""),
        ("cd a; cd -; cat b.py", "read", "b.py", ""),
        ("echo x | sudo tee -a a.conf >/dev/null", "edit", "", "a.conf"),
        ("make | tee build.log", "run", "", ""),
        ("sh -c 'echo x' > a.txt", "edit", "", "a.txt"),
        ("perl -0pi -e 's/a/b/g' a.py b.py", "edit", "", "a.py b.py"),
        ("sed -E -i.bak 's/a/b/g' a.py", "edit", "", "a.py"),
        ("cd a && apply_patch <<'E'\n*** Begin Patch\n*** Update File: b.py\n cat c.py\nE", "edit", "", "a/b.py"),
        (r'await tools.apply_patch("*** Begin Patch\n*** Add File: b.py\n+x")', "edit", "", "b.py"),
        ("gh pr diff 7", "diff", "", ""),
        ("jj diff", "diff", "", ""),
        ("git -C a --no-pager log -3 -p", "diff", "", ""),
        ("git log --oneline", "run", "", ""),
        ("git commit -m diff", "run", "", ""),
    ],
)
def test_commands(command, kind, reads, writes):
    purpose = Call("bash", {"command": command}).purpose
    assert (purpose.kind, " ".join(purpose.reads), " ".join(purpose.writes)) == (kind, reads, writes)


@pytest.mark.parametrize(
    ("command", "line"),
    [
        ("cat a.py", 1),
        ("cd b && head -50 a.py 2>/dev/null", 1),
        ("sed -n '120,180p' a.py", 120),
        ("nl -ba a.py | sed -n '120,180p'", 120),
        ("bash -lc 'tail -n +30 a.py' | sed -n '3,$p' | head", 32),
        ("tail -n 30 a.py", None),
        ("cat a.py b.py", None),
        ("cat *.py", None),
        ("cat -s a.py", None),
        ("cat a.py | grep x", None),
        ("cat a.py | head b.py", None),
        ("cat a.py > b.py", None),
        ("sed -n '1,9p;20,29p' a.py", None),
        ("echo a; cat a.py", None),
        ("x=$(cat a.py)", None),
        ("for n in 1 2; do cat a.py; done", None),
        ("rtk cat a.py", None),
        pytest.param("cat a.py" + " " * 5000 + "b.py", None, id="long"),
        ('text(await tools.exec_command({cmd: "cat a.py"}))', None),
    ],
)
def test_the_first_line_of_a_command(command, line):
    assert Call("bash", {"command": command}).purpose.first_line == line


@pytest.mark.parametrize(
    ("name", "arguments", "line"),
    [
        ("Read", {"file_path": "a.py", "limit": 9}, 1),
        ("Read", {"file_path": "a.py", "offset": 40, "limit": 9}, 40),
        ("Read", {"file_path": "a.py", "offset": -5}, None),
        ("Read", {"file_path": "a.ipynb"}, None),
        ("read_file", {"path": "a.py", "offset": 40}, None),
        ("read_file", {"path": "a.py", "tail": 40}, None),
        ("str_replace_editor", {"command": "view", "path": "a.py", "view_range": [7, -1]}, 7),
        ("str_replace_editor", {"command": "view", "path": "/repo"}, None),
    ],
)
def test_the_first_line_of_a_read(name, arguments, line):
    assert Call(name, arguments).purpose.first_line == line


def test_either_slash_names_the_same_file():
    assert same_file(r"C:\repo\src\a.py", "./src/a.py")
    assert not same_file(r"C:\repo\src\data.py", "a.py")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Read", {"file_path": r"D:\shop\CLAUDE.local.md"}),
        ("read_file", {"path": r".cursor\rules\style.mdc"}),
        ("read", {"filePath": "/home/ann/.config/opencode/agent/review.md"}),
        ("view", {"path": ".github/instructions/go.instructions.md"}),
        ("read_file", {"path": ".kiro/steering/product.md"}),
        ("read_file", {"files": [{"path": "a.py"}, {"path": ".clinerules/style.md"}]}),
        ("mcp__serena__read_file", {"relative_path": "QWEN.md"}),
        ("read_mcp_resource", {"uri": "skill://release"}),
        ("PowerShell", {"command": r'Get-Content "C:\Users\Ann Lee\.codex\AGENTS.md"'}),
        ("shell", {"command": r"type %USERPROFILE%\.gemini\GEMINI.md"}),
        ("serena_initial_instructions", {}),
        ("mcp__acme__get_coding_guidelines", {}),
        ("mcp__acme__get_project_rules", {}),
        ("use_mcp_tool", {"server_name": "serena", "tool_name": "onboarding", "arguments": {}}),
        ("multi_agent_v1.wait_agent", {"ids": ["a"]}),
        ("mcp__crew__run_agent", {}),
        ("use_subagents", {}),
        ("transfer_to_billing", {}),
        ("codebase_investigator", {"objective": "Find where the fees are rounded"}),
        ("mcp__codex__codex", {"prompt": "Review the change to the parser"}),
        ("oracle", {"task": "Say why the test is flaky"}),
        ("mcp__slack__ask_human", {}),
        ("bash", {"command": "codex exec 'Review this branch'"}),
        ("bash", {"command": "claude --model opus -p 'Review this branch'"}),
    ],
)
def test_calls_that_bring_instructions_or_a_report(name, arguments):
    assert Call(name, arguments).purpose.kind == "instruction"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Read", {"file_path": r"C:\shop\.github\workflows\ci.yml"}),
        ("Read", {"file_path": "src/agents/planner.py"}),
        ("WebFetch", {"url": "https://example.com", "prompt": "Return the whole of the page"}),
        ("web_fetch", {"prompt": "Return the whole of https://example.com"}),
        ("replace", {"file_path": "a.py", "instructions": "Round the fee to pence"}),
        ("mcp__gradle__run", {"task": "build"}),
        ("mcp__datadog__get_agent_logs", {}),
        ("mcp__aws__list_firewall_rules", {}),
        ("bash", {"command": "claude --version"}),
    ],
)
def test_calls_that_only_look_like_them(name, arguments):
    assert Call(name, arguments).purpose.kind != "instruction"
