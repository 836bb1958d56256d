"""The recipe in docs/agents.md."""

import subprocess
import sys

from attncompress.cuts.render import NOTICE
from tests.clients.stage import KEY, LOG, until_cut
from tests.mock_provider import Reply, ToolCall

PROGRAM = "node_modules/.bin/cline"
EXPAND = "attncompress__expand"


def model():
    def shell(command):
        return ToolCall("run_commands", {"commands": [command]})

    # Its results are JSON, so the gaps are inside a string.
    shown = yield from until_cut(shell("cat build.log"), shell)
    notice, hidden = NOTICE.search(shown), next(line for line in LOG.splitlines()[50:] if line not in shown)
    assert EXPAND in notice[0]
    seen = yield Reply(calls=[ToolCall(EXPAND, {"id": notice["id"], "pattern": hidden})])
    assert hidden in seen.results[-1]
    yield "Done."


def test_recall_through_serve(stage):
    ours = [sys.executable, "-m", "attncompress"]
    command = [*ours, "serve", "--port=0", "--scoring-model=none", f"--upstream={stage.mock.url}/v1"]
    with subprocess.Popen(command, env=stage.env, stdout=subprocess.PIPE, text=True) as serve:
        try:
            url = next(serve.stdout).split()[-1]
            for words in (
                ["auth", "openai-compatible", "--baseurl", f"{url}/v1", "--modelid", "gpt-5.5", "--apikey", KEY],
                ["mcp", "add", "attncompress", "--yes", "--", *ours, "mcp"],
            ):
                subprocess.run([stage.program, *words], env=stage.env, stdin=subprocess.DEVNULL, check=True)
            stage.run(model(), [stage.program, "--act", "Fix the build."])
        finally:
            serve.terminate()
            subprocess.run([stage.program, "hub", "stop"], env=stage.env)  # It leaves a daemon behind.
    stage.assert_all_went_to("/v1/chat/completions")
