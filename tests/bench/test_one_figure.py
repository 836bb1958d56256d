"""One log gives one bill and one saving, wherever they are shown."""

import json
import re

import pytest
from click.testing import CliRunner

from attncompress import Compressor
from attncompress.billing.money import cost_of
from attncompress.cli import app
from attncompress.clients.saving_lines import closing_lines
from attncompress.display.words import dollars
from attncompress.logs import read_logs
from attncompress.proxy import ProxyConfig, proxy_settings, running
from attncompress.replay.play import replay
from attncompress.replay.run import Run
from attncompress.settings import load_settings
from tests.logs.clients import write
from tests.logs.recorded import as_claude_code, load
from tests.mock_provider import MockProvider, Reply
from tests.proxy.harness import EXPAND, Proxy, tools
from tests.spend.logs import session as scripted_session

SESSIONS = ("claude-code-cc-backend-9f115f", "claude-code-git-sync-e0df6c")
"""Two real sessions on two models. The log has the second follow a compaction of the first."""


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def page_bill(path, page):
    """What the run page adds up to, as recorded and with the method, and the line that goes with it."""
    line = command("compress", path, "--page", page).stderr
    data = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page.read_text(encoding="utf-8"), re.DOTALL)[1])
    paid, cost = (sum(frame["cost"][side] for frame in data["frames"]) for side in (0, 1))
    return paid, cost, line


def replayed_figure(folder, path, tmp_path):
    """The dollars that were paid and would have been saved, once `spend`, `bench` and both pages agree on them."""
    spend = json.loads(command("spend", folder, "--json", "--page", tmp_path / "spend.html").stdout)
    paid = spend["total_usd"]
    saved = spend["auto"]["saved_usd"]
    assert saved > 0.03 * paid
    assert dollars(saved) in (tmp_path / "spend.html").read_text(encoding="utf-8")

    bench = command("bench", folder, "-m", "auto recall=tool", "--json", "--cache", tmp_path / "cache", "--jobs", 1)
    [row] = json.loads(bench.stdout)["methods"]
    assert [run["session"] for run in row["runs"]] == [session["id"] for session in spend["sessions"]]
    assert (row["raw_whole_dollars"], row["sent_whole_dollars"]) == pytest.approx((paid, paid - saved))

    *amounts, line = page_bill(path, tmp_path / "run.html")
    assert amounts == pytest.approx([paid, paid - saved])
    assert f"{saved / paid:.0%} less: {dollars(paid - saved)} in place of {dollars(paid)}" in line
    return paid, saved


def through_the_proxy(path):
    """Send the log's requests to a provider that answers with the replay's usage.

    Return `wrap`'s closing lines, and the dollars of the replay's look-ups and compactions, which this client lacks.
    """
    run = Run.of(*read_logs(path))
    now = 0
    lookups_usd = 0
    with (
        MockProvider(bound=False, record=False) as mock,
        Compressor(clock=lambda: now, **proxy_settings()) as compressor,
        running(compressor, ProxyConfig(mock.url)) as server,
        Proxy(server.url, server.ledger) as proxy,
    ):
        for result, outcome in replay(run, load_settings(recall="tool")):
            usage = outcome.usage
            if outcome.looks_up or outcome.compacts or outcome.was_compacted:
                lookups_usd += outcome.cost.usd - cost_of(usage, result.context.model).usd
            counts = {
                "input_tokens": usage.uncached,
                "cache_read_input_tokens": usage.read,
                "cache_creation_input_tokens": usage.written,
                "cache_creation": {"ephemeral_1h_input_tokens": usage.long_written},
                "output_tokens": usage.output,
            }
            mock.script = lambda seen, counts=counts: Reply("ok", extra={"usage": counts})
            now = result.context.now
            ttl = "1h" if result.context.settings.cache_lifetime > 300 else "5m"
            marked = {"cache_control": {"type": "ephemeral", "ttl": ttl}}
            # The proxy has to decide as the replay does, so it gets that name for the tool, and no free breakpoint.
            ours, *others = tools("anthropic", [EXPAND, "a", "b"])
            declared = [one | marked for one in (ours | {"name": "expand"}, *others)]
            request = {
                "model": result.context.model,
                "max_tokens": 1,
                "messages": result.request.messages,
                "tools": declared,
                **marked,
            }
            reply = proxy.post("/v1/messages", json=request, headers={"x-claude-code-session-id": "one-session"})
            assert reply.status_code == 200, reply.text
            proxy.totals(outcome.turn + 1)
        return closing_lines("claude", server.ledger.runs(), compressor.store), lookups_usd


def test_a_real_log_with_two_models_and_a_compaction(recorded, tmp_path):
    sessions = [load(recorded / "sessions" / f"{name}.json.xz") for name in SESSIONS]
    assert sessions[0]["model"] != sessions[1]["model"]
    path = write(tmp_path / "logs" / "session.jsonl", as_claude_code(*sessions))
    paid, saved = replayed_figure(path.parent, path, tmp_path)

    # The proxy sees only the cut requests, and has to estimate what the log records.
    lines, lookups_usd = through_the_proxy(path)
    total = json.loads(command("stats", "--json").stdout)["total"]
    assert total["sent_usd"] + lookups_usd == pytest.approx(paid - saved, rel=0.001)
    # The usage holds the answers to the replay's look-ups. The proxy sees no recall, so it counts them as the client's.
    assert total["saved_usd"] - lookups_usd == pytest.approx(saved, abs=0.015 * paid)
    assert total["raw_usd"] == pytest.approx(paid, rel=0.015)
    assert f"{dollars(total['saved_usd'])} ({total['saved_share']:.0%})" in lines[0]


def test_a_session_has_its_subagents_inside_it(tmp_path):
    main = scripted_session(requests=30, misses={20: 900}, command="make", models={0: "claude-haiku-4-5"})

    def subagent(name):
        return [entry | {"sessionId": "a", "isSidechain": True, "agentId": name} for entry in scripted_session(name)]

    def inline(name):
        place = {"type": "progress", "sessionId": "a", "isSidechain": False, "parentUuid": main[-1]["uuid"]}
        return [
            place | {"uuid": f"in-{entry['uuid']}", "data": {"agentId": name, "message": entry}}
            for entry in subagent(name)
        ]

    write(tmp_path / "logs" / "a" / "subagents" / "agent-b.jsonl", subagent("b"))
    path = write(tmp_path / "logs" / "a.jsonl", [*main, *inline("b"), *inline("c")])
    replayed_figure(path.parent, path, tmp_path)
    assert json.loads(command("spend", path.parent, "--json", "--sample", 0).stdout)["requests"] == 30 + 4 + 4
