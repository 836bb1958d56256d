"""Following `spend`'s advice takes an unused MCP server out of Codex's requests."""

import json

from tests.clients.advice import answering, idle_server, last_request, on_unused, spend
from tests.clients.stage import KEY
from tests.clients.test_codex import OFFLINE, TASK

PROGRAM = "node_modules/.bin/codex"


def test_a_server_that_the_proxy_saw_unused_is_switched_off(stage):
    program, *arguments = idle_server(stage)
    config = (
        f'{OFFLINE}openai_base_url = "{stage.mock.url}/v1"\nmodel = "gpt-5"\n'
        f"[mcp_servers.mail]\ncommand = {json.dumps(program)}\nargs = {json.dumps(arguments)}\nrequired = true\n"
    )
    stage.write(".codex/config.toml", config)
    stage.write(".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": KEY})
    stage.run(answering(), stage.command("exec", *TASK))
    assert "idle_tool" in last_request(stage)
    found = spend(stage)
    assert found["sessions"][0]["compressed"]
    assert [tip["setting"] for tip in on_unused(found)] == ["enabled = false under [mcp_servers.mail]"]

    stage.write(".codex/config.toml", f"{config}enabled = false\n")
    stage.run(answering(), [stage.program, "exec", *TASK])
    assert "idle_tool" not in last_request(stage)
