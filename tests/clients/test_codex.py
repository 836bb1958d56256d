import json
import subprocess
from base64 import urlsafe_b64encode
from datetime import UTC, datetime

import pytest
from starlette.responses import JSONResponse, Response

from tests.clients.stage import KEY, SERVE_OPTIONS, Conversation, filling_session, recalling
from tests.mock_provider import MockProvider, Reply, ToolCall

PROGRAM = "node_modules/.bin/codex"
SCRIPTED_EXPAND = "tools.mcp__attncompress__expand"
OFFLINE = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures = {plugins = false, apps = false}\n"
TASK = ("--skip-git-repo-check", "--sandbox", "read-only", "Fix the build.")


def scripted_shell(command):
    return ToolCall("exec", f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)")


def scripted_expand(id, lines):
    return ToolCall(
        "exec", f"text((await {SCRIPTED_EXPAND}({json.dumps({'id': id, 'lines': lines})})).content[0].text)"
    )


def scripting_model():
    yield from recalling(scripted_shell, scripted_expand, SCRIPTED_EXPAND, thinking="Next.")
    yield "Done."


def test_recall_in_a_read_only_sandbox_with_an_api_key_login(stage):
    stage.write(".codex/config.toml", f'{OFFLINE}openai_base_url = "{stage.mock.url}/own/v1"')
    stage.write(".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": KEY})
    stage.env["OPENAI_PROJECT"] = "proj_1"
    stage.play(scripting_model(), "exec", *TASK)
    stage.assert_all_went_to("/own/v1/responses")
    assert stage.mock.requests[-1].headers["openai-project"] == "proj_1"
    stage.resume(lambda words: [*words[:-2], "exec", *TASK[:-1], *words[-2:], "Go on."])


def test_a_held_out_session_keeps_its_resume(stage):
    def model():
        yield Reply(calls=[scripted_shell("cat build.log")], thinking="Look.")
        yield "Done."

    def headless(words):
        return [*words[:-2], "exec", *TASK[:-1], *words[-2:], "And the docs."]

    stage.write(".codex/config.toml", f'{OFFLINE}openai_base_url = "{stage.mock.url}/v1"')
    stage.write(".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": KEY})
    stage.assert_stays_held_out(model(), ["exec", *TASK], headless)


def test_the_token_reaches_neither_the_provider_nor_the_shell_as_a_project(stage):
    def model():
        seen = yield Reply(calls=[scripted_shell('echo "<$OPENAI_PROJECT>"')])
        assert "<>" in seen.results[-1] and "openai-project" not in seen.headers
        yield "Done."

    stage.write(".codex/config.toml", f'{OFFLINE}openai_base_url = "{stage.mock.url}/v1"')
    stage.write(".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": KEY})
    stage.play(model(), "exec", *TASK)


@pytest.mark.parametrize("options", SERVE_OPTIONS)
def test_the_recipe_that_serve_prints(stage, options):
    stage.write(".codex/config.toml", OFFLINE)
    stage.write(".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": KEY})
    stage.follow_recipe(scripting_model(), "Codex", options, "exec", *TASK)
    stage.assert_all_went_to("/v1/responses")


def test_recall_with_a_profiles_provider_and_the_users_overrides(stage):
    def shell(command):
        return ToolCall("exec_command", {"cmd": command})

    def expand(id, lines):
        return ToolCall("expand", {"id": id, "lines": lines}, namespace="mcp__attncompress")

    def model():
        yield from recalling(shell, expand, "mcp__attncompress")
        yield "Done."

    provider = f'name = "Mine"\nbase_url = "{stage.mock.url}/mine"\nenv_key = "MY_KEY"\nquery_params.version = "1"'
    stage.write(".codex/config.toml", f"{OFFLINE}[model_providers.mine]\n{provider}")
    stage.write(".codex/work.config.toml", 'model_provider = "mine"')
    stage.env["MY_KEY"] = KEY
    stage.play(model(), "exec", "-p", "work", "-c", "model=gpt-5.5", *TASK)
    stage.assert_all_went_to("/mine/responses")
    assert (stage.mock.requests[-1].body["model"], stage.mock.requests[-1].query) == ("gpt-5.5", "version=1")


def test_a_chatgpt_login_reaches_the_backend_of_its_workspace(stage):
    claims = {"exp": 2**32, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a1"}}
    token = f"e30.{urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.dummy"
    tokens = {"id_token": token, "access_token": KEY, "refresh_token": KEY, "account_id": "a1"}
    login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}
    stage.write(".codex/auth.json", login)
    stage.write(".codex/config.toml", f'{OFFLINE}chatgpt_base_url = "{stage.mock.url}/backend-api"')
    # Codex accepts only an HTTPS backend.
    stage.env["SSL_CERT_FILE"] = pem = str(stage.home / "backend.pem")
    subject = ["-subj", "/CN=backend", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", "-x509", "-nodes", *subject, "-keyout", pem, "-out", pem], check=True)
    with MockProvider(tls=pem) as backend:
        account = {"id": "a1", "workspace_backend_origin": backend.url, "account_routing_override": "NO_CONSTRAINT"}
        stage.mock.other = lambda seen: JSONResponse({"accounts": [account]}, 200 if "check" in seen.path else 404)
        stage.mock = backend
        stage.play(scripting_model(), "exec", *TASK)
        stage.assert_all_went_to("/backend-api/codex/responses")


@pytest.mark.parametrize(("name", "read_price"), [("gpt-6.2-astra", 0.05), ("gpt-6-sol", 0.1)])
def test_a_long_session_needs_no_compaction_and_is_cheaper(stage, name, read_price):
    def prompted(task):
        return ["exec", *TASK[:-1], *["resume", "--last"] * bool(task), f"Do task {task}."]

    def is_compaction(seen):
        return json.loads(seen.headers["x-codex-turn-metadata"])["request_kind"] == "compaction"

    settings = f'model = "{name}"\nmodel_context_window = 200000\nopenai_base_url = "{stage.mock.url}/v1"'
    stage.write(".codex/config.toml", OFFLINE + settings)
    stage.write(".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": KEY})
    stage.mock.read = read_price
    # Codex tries a WebSocket first, and gives up at once on this status.
    stage.mock.other = lambda seen: Response(status_code=426)
    summary = Reply(extra={"output": [{"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"}]})
    filling_session(stage, scripted_shell, scripted_expand, prompted, is_compaction, summary)


def test_enabled_its_plain_name_recalls_and_outlasts_the_package(stage, tmp_path):
    stage.enable(tmp_path)
    stage.write(".codex/config.toml", f'{OFFLINE}openai_base_url = "{stage.mock.url}/later/v1"')
    stage.write(".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": KEY})
    stage.run(scripting_model(), stage.plainly("exec", *TASK))
    stage.assert_all_went_to("/later/v1/responses")
    stage.assert_runs_uninstalled("exec", *TASK)


def test_enabled_it_starts_as_its_editor_extension_starts_it(stage, tmp_path):
    stage.enable(tmp_path)
    stage.write(".codex/config.toml", f'{OFFLINE}openai_base_url = "{stage.mock.url}/own/v1"')
    stage.write(".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": KEY})
    command = [stage.launcher, "-c", "features.apps=false", "app-server", "--analytics-default-enabled"]
    with Conversation(stage, scripting_model(), command) as client:
        client.send(id=1, method="initialize", params={"clientInfo": {"name": "codex_vscode", "version": "1"}})
        client.receive(id=1)
        client.send(method="initialized")
        client.send(id=2, method="thread/start", params={"sandbox": "read-only", "approvalPolicy": "never"})
        thread = client.receive(id=2)["result"]["thread"]["id"]
        prompt = [{"type": "text", "text": "Fix the build."}]
        client.send(id=3, method="turn/start", params={"threadId": thread, "input": prompt})
        client.receive(method="turn/completed")
    stage.assert_all_went_to("/own/v1/responses")
