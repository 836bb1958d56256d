"""Following `spend`'s advice takes unused tools out of OpenCode's requests."""

import json

from tests.clients.advice import answering, idle_server, last_request, on_unused, spend
from tests.clients.stage import KEY

PROGRAM = "node_modules/.bin/opencode"
TASK = ("run", "-m", "anthropic/claude-sonnet-4-5", "Fix the build.")


def test_tools_that_the_proxy_saw_unused_are_switched_off(stage):
    stage.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}
    stage.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": f"{stage.mock.url}/v1"}
    config = {"mcp": {"mail": {"type": "local", "command": idle_server(stage)}}}
    stage.write("project/opencode.json", config)
    stage.run(answering(), stage.command(*TASK))
    [tip] = on_unused(spend(stage))
    names = {item["name"] for item in tip["items"]}
    assert "mail_idle_tool" in names

    stage.write("project/opencode.json", config | json.loads(tip["setting"]))
    stage.run(answering(), [stage.program, *TASK])
    left = {tool["name"] for tool in json.loads(last_request(stage))["tools"]}
    assert "bash" in left and not left & names
