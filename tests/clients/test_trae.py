import pytest

from tests.clients.stage import KEY, recalling
from tests.mock_provider import Reply, ToolCall

PROGRAM = "trae/bin/trae-cli"
CONFIG = """
agents:
  trae_agent: {{enable_lakeview: false, model: main, max_steps: 30, tools: [bash, task_done]}}
model_providers:
  mine: {{provider: {provider}, api_key: {key}, base_url: "{url}"}}
models:
  main: {{model_provider: mine, model: {model}, max_tokens: 4096, temperature: 0.5, top_p: 1, top_k: 0,
         max_retries: 0, parallel_tool_calls: true}}
"""


def shell(command):
    return ToolCall("bash", {"command": command, "restart": False})


def model():
    yield from recalling(shell, lambda id, lines: shell(f"attncompress expand {id} --lines {lines}"), "attncompress")
    yield Reply(calls=[ToolCall("task_done", {})])


@pytest.mark.parametrize(
    ("provider", "name", "path"),
    [
        ("anthropic", "claude-sonnet-4-5", "/own/v1/messages"),
        ("openai", "gpt-4.1", "/own/responses"),
        ("openrouter", "openai/gpt-4.1", "/own/chat/completions"),
    ],
)
def test_recall_with_the_users_config_file(stage, provider, name, path):
    stage.write(
        "project/trae_config.yaml", CONFIG.format(provider=provider, key=KEY, url=f"{stage.mock.url}/own", model=name)
    )
    stage.play(model(), "run", "Fix the build.")
    stage.assert_all_went_to(path)
