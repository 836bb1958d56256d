from types import SimpleNamespace

import httpx
import pytest

from attncompress import formats
from attncompress.clients.servers import Servers
from attncompress.clients.write_guard import WriteGuard
from attncompress.cuts.decision import View
from attncompress.cuts.folds import fold_of
from attncompress.cuts.reasons import Reason
from attncompress.cuts.render import Recall, render
from attncompress.history.text import split_lines
from tests.histories import Step, Use, build, source

SOURCE = source(10)
NUMBERED = split_lines("".join(f"{number}\t{line}" for number, line in enumerate(split_lines(SOURCE), 1)))
MARKER = "[... lines 9-80 cut ...]"
SESSION = {"x-claude-code-session-id": "s"}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "parser.py").write_bytes(SOURCE.replace("\n", "\r\n").encode())
    return tmp_path / "parser.py"


def read(path):
    return Use("".join(NUMBERED), {"file_path": str(path)}, "Read")


def expand(first, last):
    return Use("".join(NUMBERED[first - 1 : last]), {"id": "x"}, "mcp__attncompress__expand")


def having_seen(*uses, words=""):
    """A guard for an agent whose first output was cut to eight lines."""
    body = {"messages": build([Step([use]) for use in uses], "anthropic"), "tools": [{"name": "Write"}]}
    history = formats.parse(body).history
    output = history.outputs[0]
    cut = render(output, [(0, len("".join(split_lines(output.text)[:8])))], Recall(), describe=lambda gap: words)
    guard = WriteGuard()
    guard.observe(SESSION, body, SimpleNamespace(view=View(history, {cut.slot: cut})))
    guard.observe(SESSION, {"messages": [{"role": "user", "content": "Write a title."}]}, SimpleNamespace(view=None))
    return guard


def refusal(guard, tool, path, agent=None, **arguments):
    event = {"session_id": "s", "agent_id": agent, "cwd": str(path.parent), "tool_name": tool}
    target = {} if "command" in arguments else {"file_path": str(path)}
    answer = guard.answer({**event, "tool_input": target | arguments})
    return answer.get("hookSpecificOutput", {}).get("permissionDecisionReason")


def test_a_file_whose_only_view_is_cut_cannot_be_replaced(path):
    for first in (read(path), Use(SOURCE, {"command": "cat parser.py"}, "Bash")):
        assert "seen only part" in refusal(having_seen(first), "Write", path, content="new")
    assert "seen only part" in refusal(having_seen(read(path), expand(9, 70)), "Write", path, content="new")


def test_it_can_once_every_line_has_been_seen(path):
    written = Use("Done.", {"file_path": str(path), "content": SOURCE}, "Write")
    for later in ([expand(9, 40), expand(41, 80)], [read(path)], [written]):
        assert not refusal(having_seen(read(path), *later), "Write", path, content="new")


def having_folded(*uses):
    """A guard for an agent whose first turn was folded, and that fold."""
    tools = [{"name": "Write"}, {"name": "mcp__attncompress__expand"}]
    body = {"messages": build([Step([use]) for use in uses], "anthropic"), "tools": tools}
    history = formats.parse(body).history
    fold = fold_of(history, range(1), Recall("tool"), Reason.EDIT_PAYS)
    guard = WriteGuard()
    guard.observe(SESSION, body, SimpleNamespace(view=View(history, {}, folds=[fold])))
    return guard, fold


def test_a_folded_read_or_write_counts_as_unseen_until_the_file_is_in_view_again(path):
    written = Use("Done.", {"file_path": str(path), "content": SOURCE}, "Write")
    guard, fold = having_folded(read(path))
    assert f"expand with id {fold.id}.1" in refusal(guard, "Write", path, content="new")
    assert not refusal(guard, "Edit", path, old_string="a", new_string="b")
    assert "First read the file" in refusal(having_folded(written)[0], "Write", path, content="new")
    for first in (read(path), written):
        assert not refusal(having_folded(first, expand(1, 80))[0], "Write", path, content="new")


def test_a_copied_note_is_refused(path):
    guard, fold = having_folded(read(path))
    assert "automatic record" in refusal(guard, "Write", path.with_name("notes.md"), content=fold.note)
    assert "automatic record" in refusal(guard, "Bash", path, command=f"cat > notes.md <<'END'\n{fold.note}\nEND")


def test_nothing_else_is_held_up(path):
    guard = having_seen(read(path))
    assert not refusal(guard, "Edit", path, old_string="a", new_string="b")
    assert not refusal(guard, "Write", path.with_name("new.py"), content="new")
    assert not refusal(guard, "Write", path, agent="another", content="new")
    assert not refusal(guard, "Bash", path, command=f"grep -F '{MARKER}' parser.py")
    path.write_text("The lines that were cut are gone.\n")
    assert not refusal(guard, "Write", path, content="new")


def test_a_marker_is_not_written_unless_the_file_holds_it_already(path):
    guard = having_seen(read(path))
    assert MARKER in refusal(guard, "Write", path.with_name("new.py"), content=f"a\n{MARKER}\n")
    assert MARKER in refusal(guard, "Edit", path, old_string="a", new_string=MARKER)
    assert MARKER in refusal(guard, "Bash", path, command=f"cat > copy.py <<'END'\n{MARKER}\nEND")
    path.write_text(f"A gap looks like {MARKER}.")
    assert not refusal(guard, "Edit", path, old_string=MARKER, new_string=f"`{MARKER}`")


def test_the_hook_is_served_at_a_secret_address(path):
    event = {"tool_name": "Write", "tool_input": {"file_path": str(path), "content": MARKER}}
    with Servers({}) as servers, httpx.Client(trust_env=False) as client:
        url = servers.write_guard()
        assert client.post(url, json=event).json()["hookSpecificOutput"]["permissionDecision"] == "deny"
        assert client.post(url[:-1], json=event).status_code == 404


@pytest.mark.parametrize(
    ("command", "refused"),
    [
        ("Set-Content -Path src\\a.py -Value '{}'", True),
        ("@'\n{}\n'@ | out-file a.py", True),
        ("cd src; Add-Content a.py '{}'", True),
        ("'{}' >> .\\a.py", True),
        ("[IO.File]::WriteAllText($path, '{}')", True),
        ("Select-String -SimpleMatch '{}' a.py 2>&1", False),
        ("Select-String '{}' a.py > $null", False),
        ("Set-Content a.py 'real lines'", False),
    ],
)
def test_powershell_is_guarded_as_bash_is(path, command, refused):
    assert bool(refusal(having_seen(read(path)), "PowerShell", path, command=command.format(MARKER))) == refused


def test_a_line_that_a_gap_only_mentions_has_not_been_seen(path):
    text = SOURCE + "parser_stage_9\n"
    path.write_text(text)
    whole = Use(text, {"command": "cat parser.py"}, "Bash")
    guard = having_seen(whole, Use(SOURCE, {"id": "x"}, "mcp__attncompress__expand"), words="mentions parser_stage_9")
    assert "seen only part" in refusal(guard, "Write", path, content="new")
    marker = "[... lines 9-81 cut: mentions parser_stage_9 ...]"
    assert marker in refusal(guard, "Bash", path, command=f"echo '{marker}' > copy.py")
