"""Following `spend`'s advice takes each unused thing out of Claude Code's requests."""

import json
import shlex
import subprocess

import pytest

from tests.clients.advice import answering, idle_server, last_request, on_unused, spend
from tests.clients.stage import KEY
from tests.mock_provider import Reply, ToolCall

PROGRAM = "node_modules/.bin/claude"
UNUSED = ("IDLE-SKILL", "IDLE-AGENT", "IDLE-PLUGIN", "IDLE-NOTES", "mcp__my_wiki__", "mcp__mail__", '"name":"Workflow"')


@pytest.fixture(autouse=True)
def offline(stage):
    stage.env |= {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    stage.env["ANTHROPIC_BASE_URL"] = stage.mock.url


def described(name, description):
    return f"---\nname: {name}\ndescription: {description}\n---\nDo it."


def claude(stage, *arguments):
    subprocess.run([stage.program, *arguments], env=stage.env, cwd=stage.project, input="", check=True, timeout=60)


def follow(stage, tips):
    file = stage.home / ".claude/settings.json"
    for tip in tips:
        if not tip["where"]:
            claude(stage, *shlex.split(tip["setting"])[1:])
            continue
        settings, advised = json.loads(file.read_text()), json.loads(tip["setting"])
        denied = [rule for one in (settings, advised) for rule in one.get("permissions", {}).get("deny", [])]
        file.write_text(json.dumps(settings | advised | {"permissions": {"deny": denied}}))


@pytest.mark.parametrize("tool_search", ["true", "false"])
def test_each_setting_takes_its_text_out_of_the_request(stage, tool_search):
    def model():
        yield Reply(calls=[ToolCall("Skill", {"skill": "busy"})])
        yield "Done."

    stage.env["ENABLE_TOOL_SEARCH"] = tool_search
    stage.write(".claude/skills/idle/SKILL.md", described("idle", "IDLE-SKILL"))
    stage.write(".claude/skills/busy/SKILL.md", described("busy", "BUSY-SKILL"))
    stage.write(".claude/agents/idler.md", described("idler", "IDLE-AGENT"))
    commands = {"my.wiki": idle_server(stage, "IDLE-NOTES"), "mail": idle_server(stage)}
    servers = {name: {"command": command[0], "args": command[1:]} for name, command in commands.items()}
    stage.write(".claude.json", {"mcpServers": servers})
    hook = {"hooks": [{"type": "command", "command": "echo Mind the heat"}]}
    stage.write(".claude/settings.json", {"hooks": {"SessionStart": [hook]}})
    shop = {"name": "shop", "owner": {"name": "Ann"}, "plugins": [{"name": "clay", "source": "./clay"}]}
    stage.write("shop/.claude-plugin/marketplace.json", shop)
    stage.write("shop/clay/.claude-plugin/plugin.json", {"name": "clay"})
    stage.write("shop/clay/skills/dig/SKILL.md", described("dig", "IDLE-PLUGIN"))
    claude(stage, "plugin", "marketplace", "add", stage.home / "shop")
    claude(stage, "plugin", "install", "clay@shop")

    stage.run(model(), [stage.program, "-p", "Go."])
    assert [text for text in UNUSED if text not in last_request(stage)] == []
    before = spend(stage)
    assert any(item["name"] == "SessionStart: echo" for tip in before["advice"] for item in tip["items"])

    follow(stage, on_unused(before))
    stage.run(model(), [stage.program, "-p", "Go."])
    assert [text for text in UNUSED if text in last_request(stage)] == []
    assert "BUSY-SKILL" in last_request(stage)


def test_a_wrapped_session_is_known_from_its_log_alone(stage):
    stage.run(answering(), stage.command("-p", "Go."))
    for file in stage.home.glob("own store.db*"):
        file.unlink()
    assert [session["compressed"] for session in spend(stage)["sessions"]] == [True]
