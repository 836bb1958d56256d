import pytest

from attncompress.cuts.render import Recall
from attncompress.recall import offer
from attncompress.recall.tool import DESCRIPTION
from tests.histories import FORMATS
from tests.proxy.harness import EXPAND, tools

SCRIPTED = f"tools.{EXPAND}"


def offered(body, *wanted):
    return offer.offered(body, "chat" if "messages" in body else "responses", *wanted)


def codex(description="Run JavaScript."):
    declared = [{"type": "custom", "name": "exec", "description": description}]
    return {"input": [{"type": "additional_tools", "role": "developer", "tools": declared}]}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", [EXPAND, "attncompress_expand"])
def test_our_tool_is_found_under_any_prefix(format, name):
    body = {"tools": tools(format, ["Bash", "tree_expand", name])}
    assert offered(body, "tool") == Recall("tool", name)
    assert not offered(body, "none")


def test_under_another_server_name_it_is_known_by_its_description():
    ours = {"name": "expand", "description": DESCRIPTION}
    assert offered({"tools": [{**ours, "name": "px_expand"}]}, "tool").name == "px_expand"
    assert offered({"tools": [{"type": "namespace", "name": "px", "tools": [ours]}]}, "tool").name == "px.expand"


@pytest.mark.parametrize("declared", [None, [], "odd", [7, {}], tools("anthropic", ["Read", "expand", "BashOutput"])])
def test_a_restricted_agent_is_offered_nothing(declared):
    body = {"tools": declared, "messages": []}
    assert not offered(body, "tool", SCRIPTED) and not offered(body, "command")


def test_a_deferred_tool_counts_if_it_is_listed_or_vouched_for():
    assert not offered(codex(), "tool")
    assert offered(codex(), "tool", SCRIPTED) == offered(codex(f"- `{EXPAND}`"), "tool") == Recall("tool", SCRIPTED)


@pytest.mark.parametrize("name", ["Bash", "exec_command", "execute_bash", "run_shell_command", "terminal"])
def test_a_command_needs_a_shell(name):
    assert offered({"tools": tools("chat", [name])}, "command", "/bin/x expand") == Recall("command", "/bin/x expand")


def test_a_shell_at_the_provider_cannot_run_our_command():
    def shell(kind):
        return {"input": [], "tools": [{"type": "shell", "environment": {"type": kind}}]}

    assert offered(shell("local"), "command") and not offered(shell("container_auto"), "command")


def test_an_agent_that_writes_its_commands_as_text_has_a_shell():
    texts = [("user", "Fix it."), ("assistant", "```bash\nls\n```"), ("user", "<returncode>0</returncode>")]
    assert offered({"messages": [{"role": role, "content": text} for role, text in texts]}, "command")
