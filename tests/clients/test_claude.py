import json
import os

import pytest
from starlette.responses import HTMLResponse, JSONResponse

from attncompress.cuts.render import GAP, NOTICE
from tests.clients.stage import KEY, LOG, SERVE_OPTIONS, Conversation, filling_session, recalling, until_cut
from tests.clients.vendor import as_vendor
from tests.clients.workday import last_user_message
from tests.mock_provider import Reply, ToolCall, aws_wire

PROGRAM = "node_modules/.bin/claude"
EXPAND = "mcp__attncompress__expand"


def shell(command):
    return ToolCall("Bash", {"command": command})


def expand(id, lines=None):
    return ToolCall(EXPAND, {"id": id, "lines": lines} if lines else {"id": id})


@pytest.fixture(autouse=True)
def settings(stage):
    stage.env |= {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    stage.env["ANTHROPIC_BASE_URL"] = f"{stage.mock.url}/outranked"
    return stage.write(".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": f"{stage.mock.url}/gateway"}})


def test_recall_with_bound_thinking_beside_the_users_own_flags(stage, settings):
    def model():
        yield from recalling(shell, expand, EXPAND, thinking="Next.")
        yield "Done."

    hook = {"hooks": [{"type": "command", "command": "touch hooked"}]}
    own = stage.write("own.json", {"hooks": {"PreToolUse": [hook]}, "env": {"ANTHROPIC_CUSTOM_HEADERS": "x-own: 1"}})
    servers = {"mcpServers": {"own": {"command": "touch", "args": ["served"]}}}
    before = settings.read_bytes()
    flags = ["--permission-mode", "manual", "--settings", str(own), "--mcp-config", json.dumps(servers)]
    stage.play(model(), "Fix the build.", "-p", *flags)
    stage.assert_all_went_to("/gateway/v1/messages")
    assert stage.done.stdout == "Done.\n"
    assert stage.mock.requests[-1].headers["x-own"] == "1"
    assert {"hooked", "served"} < {path.name for path in stage.project.iterdir()}
    assert settings.read_bytes() == before


BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1", "AWS_EC2_METADATA_DISABLED": "true"}
VERTEX = {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "us-east5", "ANTHROPIC_VERTEX_PROJECT_ID": "own"}
CLOUDS = {
    "bedrock-signed": BEDROCK | {"AWS_PROFILE": "work"},
    "bedrock-bearer": BEDROCK | {"AWS_BEARER_TOKEN_BEDROCK": KEY},
    "vertex": VERTEX | {"CLAUDE_CODE_SKIP_VERTEX_AUTH": "1", "METADATA_SERVER_DETECTION": "none"},
}


@pytest.mark.parametrize("mode", CLOUDS)
def test_recall_on_a_cloud(stage, mode):
    def model():
        yield from recalling(shell, expand, EXPAND, thinking="Next.")
        yield "Done."

    cloud = mode.partition("-")[0]
    stage.env = {name: value for name, value in stage.env.items() if not name.startswith("ANTHROPIC_")}
    stage.env["AWS_EC2_METADATA_DISABLED"] = "true"
    keys = f"aws_access_key_id = {aws_wire.KEY_ID}\naws_secret_access_key = {aws_wire.SECRET}"
    stage.write(".aws/credentials", f"[work]\n{keys}\n")
    stage.write(
        ".claude/settings.json", {"env": {**CLOUDS[mode], f"ANTHROPIC_{cloud.upper()}_BASE_URL": stage.mock.url}}
    )
    stage.play(model(), "Fix the build.", "-p", "--permission-mode", "manual")
    assert {seen.cloud for seen in stage.mock.requests if seen.api} == {cloud}


def test_a_subscription_login_passes_through(stage):
    def model():
        yield from recalling(shell, expand, EXPAND)
        yield "Done."

    stage.env["CLAUDE_CODE_OAUTH_TOKEN"] = stage.env.pop("ANTHROPIC_API_KEY")
    stage.play(model(), "-p", "Fix the build.", "--model", "claude-sonnet-4-5", "--permission-mode", "plan")
    stage.assert_all_went_to("/gateway/v1/messages")
    assert "oauth" in stage.mock.requests[-1].headers["anthropic-beta"]


@pytest.fixture
def anthropic(stage, settings):
    """No base URL is set, and the mock is Anthropic. Returns its replies to other paths than the model's, by path."""
    settings.unlink()
    del stage.env["ANTHROPIC_BASE_URL"]
    replies = {
        "/api/claude_code/policy_limits": JSONResponse({"restrictions": {}}),
        "/api/web/domain_info": JSONResponse({"can_fetch": True}),
        "/page": HTMLResponse("<p>Quinces ripen late.</p>"),
    }
    with as_vendor(stage, "api.anthropic.com", "site.test"):
        stage.mock.other = lambda seen: replies.get(seen.path, JSONResponse({}, 404))
        yield replies


def log_in(stage, plan):
    del stage.env["ANTHROPIC_API_KEY"]
    login = {"accessToken": KEY, "expiresAt": 2**42, "scopes": ["user:inference", "user:profile"]}
    stage.write(".claude/.credentials.json", {"claudeAiOauth": login | {"subscriptionType": plan}})


@pytest.mark.parametrize("plan", [None, "max"])
def test_a_page_is_read_by_the_same_model_as_direct(stage, anthropic, plan):
    def model():
        yield Reply(calls=[ToolCall("ToolSearch", {"query": "select:WebFetch"})])
        yield Reply(calls=[ToolCall("WebFetch", {"url": "https://site.test/page", "prompt": "Sum it up."})])
        yield "Done."

    def readers():
        found = [seen.body["model"] for seen in stage.mock.requests if b"Quinces" in seen.raw]
        stage.mock.reset()
        return found

    if plan:
        log_in(stage, plan)
    args = ["-p", "Read it.", "--permission-mode=manual", "--allowedTools=WebFetch"]
    stage.run(model(), [stage.program, *args])
    [direct] = readers()
    assert "haiku" in direct
    for options in ([], ["--shadow"]):
        stage.play(model(), *args, options=options)
        assert readers() == [direct]
    # The answer must be the client's own, since the default ages.
    assert direct in (stage.home / ".cache/attncompress/claude-release.json").read_text()


@pytest.mark.parametrize("has_rules", [True, False])
def test_an_organisations_rules_hold(stage, anthropic, has_rules):
    def model():
        yield "Done."

    log_in(stage, "team")
    if has_rules:
        rules = {"uuid": "1", "checksum": "sha256:1", "settings": {"permissions": {"deny": ["Bash"]}}}
        anthropic["/api/claude_code/settings"] = JSONResponse(rules)
    stage.run(model(), stage.command("-p", "Go."))
    [request] = [seen for seen in stage.mock.requests if seen.api]
    assert any(tool["name"] == "Bash" for tool in request.body["tools"]) != has_rules
    assert ("without compression: your organisation has" in stage.done.stderr) == has_rules
    assert ("saved about" in stage.done.stderr) != has_rules


def test_a_file_seen_only_in_part_cannot_be_replaced_until_it_is_seen_whole(stage):
    path = stage.project / "build.log"

    def write(content):
        return Reply(calls=[ToolCall("Write", {"file_path": str(path), "content": content})])

    def model():
        shown = yield from until_cut(ToolCall("Read", {"file_path": str(path)}), shell)
        id = NOTICE.search(shown)["id"]
        seen = yield write("short\n")
        assert f"First call {EXPAND} with id {id}" in seen.results[-1]
        # The file is now in work, so the next edit brings its view back.
        assert not any(GAP.search(result) for result in seen.results)
        seen = yield write(f"start\n{GAP.search(shown)[0]}\n")
        assert "is not part of any file" in seen.results[-1]
        assert path.read_text() == LOG
        yield write("whole\n")
        yield "Done."

    stage.play(model(), "-p", "Rewrite it.", "--permission-mode", "acceptEdits", options=["--edits=always"])
    assert path.read_text() == "whole\n"
    signs = stage.report("show")["signs"]
    assert (signs["guard_refusals"], signs["markers_written"], signs["failed_edits"]) == (2, 1, 0)


def test_a_failed_edit_and_a_reread_of_a_cut_file_are_counted(stage):
    path = str(stage.project / "build.log")

    def model():
        yield from until_cut(shell("cat build.log"), shell)
        yield Reply(calls=[ToolCall("Edit", {"file_path": path, "old_string": "a guess", "new_string": "b"})])
        yield "Done."

    def rereading():
        yield from until_cut(shell("cat build.log"), shell)
        yield Reply(calls=[ToolCall("Read", {"file_path": path})])
        yield "Done."

    stage.play(model(), "-p", "Change it.", "--permission-mode", "acceptEdits")
    assert "signs of harm: 1 failed edit" in stage.done.stderr
    stage.play(rereading(), "-p", "Study it.", "--permission-mode", "acceptEdits")
    assert "signs of harm: 1 reread" in stage.done.stderr


def test_a_held_out_session_keeps_its_subagent_and_its_resume(stage):
    def model():
        task = {"subagent_type": "general-purpose", "description": "Look", "prompt": "Go.", "run_in_background": False}
        yield Reply(calls=[ToolCall("Agent", task)], thinking="Delegate.")
        yield Reply(calls=[shell("cat build.log")])
        yield "It is long."
        yield Reply(calls=[shell("cat build.log")], thinking="See for myself.")
        yield "Done."

    stage.assert_stays_held_out(model(), ["-p", "Fix the build."], lambda words: [*words, "-p", "And the docs."])
    assert stage.report("stats", "--holdout")["sessions"][0]["prompts"] == 2


def test_a_subagent_is_guarded_by_its_own_history_and_told_only_of_its_own_tools(stage):
    path = stage.project / "build.log"
    agents = {"narrow": {"description": "Edits.", "prompt": "Edit.", "tools": ["Read", "Write", "Bash"]}}

    def model():
        task = {"subagent_type": "narrow", "description": "Edit", "prompt": "Go.", "run_in_background": False}
        yield Reply(calls=[ToolCall("Agent", task)])
        shown = yield from until_cut(ToolCall("Read", {"file_path": str(path)}), shell)
        assert "expand" not in NOTICE.search(shown)[0]
        seen = yield Reply(calls=[ToolCall("Write", {"file_path": str(path), "content": "short\n"})])
        assert "read the missing lines again" in seen.results[-1]
        yield "Gave up."
        yield "Done."

    flags = ["--permission-mode", "acceptEdits", "--agents", json.dumps(agents)]
    stage.play(model(), "-p", "Delegate.", *flags, options=["--edits=always"])
    assert path.read_text() == LOG


def thinking_model():
    yield from recalling(shell, expand, EXPAND, thinking="Next.")
    yield "Done."


def test_the_printed_command_resumes_with_the_same_cuts_and_thinking(stage):
    stage.play(thinking_model(), "-p", "Fix the build.")
    stage.resume(lambda words: [*words, "-p", "Go on."])
    assert '"signature"' in json.dumps(stage.mock.requests[-1].messages)


@pytest.mark.parametrize("options", SERVE_OPTIONS)
def test_the_recipe_that_serve_prints(stage, settings, options):
    settings.unlink()
    stage.follow_recipe(thinking_model(), "Claude Code", options, "Fix the build.", "-p", "--permission-mode=manual")


@pytest.mark.parametrize(("name", "read_price"), [("claude-opus-5-6", 0.05), ("claude-opus-4-8", 0.1)])
def test_a_long_session_needs_no_compaction_and_is_cheaper(stage, name, read_price):
    def prompted(task):
        return ["-p", f"Do task {task}.", f"--model={name}", "--permission-mode=manual", *["-c"] * bool(task)]

    def is_compaction(seen):
        return "TEXT ONLY" in last_user_message(seen)

    stage.env["CLAUDE_CODE_DISABLE_1M_CONTEXT"] = "1"
    stage.mock.bound, stage.mock.read = name == "claude-opus-5-6", read_price
    filling_session(stage, shell, expand, prompted, is_compaction, f"<summary>{'Much is done. ' * 500}</summary>")


def test_enabled_its_plain_name_recalls_resumes_and_outlasts_the_package(stage, settings, tmp_path):
    def resumed():
        yield "Resumed."

    settings.unlink()
    stage.enable(tmp_path)
    # A gateway that is exported after `enable`.
    stage.env["ANTHROPIC_BASE_URL"] = f"{stage.mock.url}/later"
    stage.run(thinking_model(), stage.plainly("-p", "Fix the build.", "--permission-mode=manual"))
    results = stage.mock.requests[-1].results
    stage.run(resumed(), stage.plainly("-p", "Go on.", "--continue"))
    assert stage.mock.requests[-1].results == results
    stage.assert_runs_uninstalled("-p", "Hi.")
    stage.assert_all_went_to("/later/v1/messages")


def test_enabled_it_starts_another_client_that_gets_its_own_proxy(stage, tmp_path):
    def model():
        yield Reply(calls=[shell("claude -p 'Fix the build.' --permission-mode=manual </dev/null")])
        yield from recalling(shell, expand, EXPAND)
        seen = yield "The inner one is done."
        assert "The inner one is done." in seen.results[-1] and "saved about" in seen.results[-1]
        yield "Done."

    stage.enable(tmp_path)
    stage.run(model(), stage.plainly("-p", "Delegate.", "--allowedTools=Bash", "--permission-mode=manual"))
    assert "requests: 2;" in stage.done.stderr
    stage.assert_all_went_to("/gateway/v1/messages")


def test_enabled_it_starts_as_its_editor_extension_starts_it(stage, tmp_path):
    stage.enable(tmp_path)
    stage.env |= {"PATH": os.defpath, "CLAUDE_CODE_ENTRYPOINT": "claude-vscode"}
    stage.write(".claude.json", {"customApiKeyResponses": {"approved": [KEY]}})
    flags = ["--output-format", "stream-json", "--verbose", "--input-format", "stream-json"]
    flags += ["--permission-prompt-tool", "stdio", "--setting-sources=user,project,local", "--permission-mode=default"]
    with Conversation(stage, thinking_model(), [stage.launcher, stage.program, *flags]) as client:
        client.send(type="control_request", request_id="1", request={"subtype": "initialize"})
        client.receive(type="control_response")
        client.send(type="user", message={"role": "user", "content": "Fix the build."})
        assert client.receive(type="result")["result"] == "Done."
    stage.assert_all_went_to("/gateway/v1/messages")
