"""Claude Code in its terminal interface, where it sends much that a headless run never does."""

import subprocess

import pytest
from starlette.responses import HTMLResponse

from tests.clients.stage import KEY
from tests.clients.terminal import Terminal
from tests.clients.workday import (
    STEPS,
    TASKS,
    Model,
    check_held_out,
    compare,
    last_user_message,
    work_on,
    write_project,
)
from tests.mock_provider import MockProvider, ToolCall

PROGRAM = "node_modules/.bin/claude"
SIDE_WORDS = ("SUGGESTION MODE", "side question", "stepped away", "TEXT ONLY")


def shell(command):
    return ToolCall("Bash", {"command": command})


def is_side(seen):
    return not seen.tools or any(words in last_user_message(seen) for words in SIDE_WORDS)


def answer_side(seen):
    return "<summary>Five parts are done.</summary>" if "TEXT ONLY" in last_user_message(seen) else "run the tests"


@pytest.fixture
def site(stage):
    """WebFetch insists on HTTPS."""
    stage.env["NODE_EXTRA_CA_CERTS"] = pem = str(stage.home / "site.pem")
    subject = ["-subj", "/CN=site", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", "-x509", "-nodes", *subject, "-keyout", pem, "-out", pem], check=True)
    with MockProvider(other=lambda seen: HTMLResponse("<p>The limit is seven.</p>"), tls=pem) as server:
        yield server


@pytest.mark.parametrize(
    ("name", "hints"), [("claude-opus-5-6", "1"), ("claude-opus-5-6", "0"), ("claude-opus-4-6", "1")]
)
def test_side_requests_cost_neither_the_saving_nor_any_thinking(stage, site, name, hints):
    compare(stage, player(stage, site, name, hints))


def test_a_held_out_session_counts_its_prompts_and_side_requests(stage, site):
    check_held_out(stage, player(stage, site, "claude-opus-5-6", "1"))


def player(stage, site, name, hints):
    """Set the stage, and return the function that plays the session."""

    def play(command, lively):
        stage.mock.reset()
        stage.env["CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION"] = str(int(lively))
        model = stage.mock.script = Model(shell, is_side, answer_side)
        waiting = {"command": "until rm go 2>/dev/null; do sleep 0.2; done", "run_in_background": True}
        model.special[1, STEPS - 1] = ToolCall("Bash", waiting)
        model.special[2, 3] = ToolCall("WebFetch", {"url": f"{site.url}/limits", "prompt": "What is the limit?"})
        with Terminal(stage, [*command, f"--model={name}", "--permission-mode=manual"]) as terminal:
            terminal.wait_for("manual mode")
            for task in range(TASKS):
                work_on(terminal, model, task)
                if task == 1:
                    (stage.project / "go").touch()
                    terminal.wait_until(lambda: "task-notification" in last_user_message(model.main[-1]))
                    terminal.settle()
                if task == 2 and lively:
                    terminal.enter("/btw which file was the longest?")
                    terminal.settle()
                    terminal.press("\x1b")
            if lively:
                terminal.enter("/compact")
                terminal.wait_for("Compacted")
                asked = "".join(map(last_user_message, model.side))
                assert all(words in asked for words in ("SUGGESTION MODE", "longest", "limit is seven", "TEXT ONLY"))
        return model

    is_bound = name == "claude-opus-5-6"
    stage.mock.bound, stage.mock.read = is_bound, 0.05 if is_bound else 0.1
    stage.env |= {
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": stage.mock.url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": hints,
    }
    trusted = {str(stage.project): {"hasTrustDialogAccepted": True}}
    state = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY]}, "projects": trusted}
    stage.write(".claude.json", state)
    stage.write(
        ".claude/settings.json", {"permissions": {"allow": ["Bash", "WebFetch"]}, "skipWebFetchPreflight": True}
    )
    write_project(stage)
    return play
