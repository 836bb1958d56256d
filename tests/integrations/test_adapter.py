import copy

import pytest

from attncompress import Compressor, SettingsError
from attncompress.billing.prices import Usage
from attncompress.history.recalls import expand_command
from attncompress.integrations.adapter import Adapter, usage_in
from attncompress.integrations.recalls import with_answers
from attncompress.proxy import ProxyConfig, running
from attncompress.recall.tool import Answer
from attncompress.stats.summary import Summary
from attncompress.stats.trial import trial_sessions
from tests.histories import FORMATS, Step, Use, build, log, run, small_steps
from tests.integrations.model import only_session
from tests.proxy.harness import CUT, EXPAND, HELD, PATHS, Proxy, body

CUTTING = {"scoring_model": "none", "edits": "always"}
STEPS = [run("make", log()), *small_steps(3)]


def fail(*_, **__):
    raise RuntimeError("broken")


def test_a_failure_keeps_earlier_cuts_then_falls_back_to_the_original(monkeypatch, caplog):
    adapter = Adapter("tool", CUTTING)
    first = adapter.compress(build(STEPS))
    later = build([*STEPS, run("make all", log(name="new"))])
    monkeypatch.setattr(adapter.compressor, "compress", fail)
    held = adapter.compress(later)
    assert first.cuts
    assert held.messages == [*first.messages, *later[-2:]]
    monkeypatch.setattr(adapter.compressor, "hold", fail)
    assert adapter.compress(later) is None
    assert adapter.fallbacks == sum("broken" in message for message in caplog.messages) == 2
    for result in (first, held, None):
        adapter.observe(result, Usage(input=1000), model="gpt-5")
    total = Summary(adapter.compressor.store.tallies(None)).total
    assert (total["requests"], total["failures"], total["input_tokens"]) == (3, 2, 3000)


@pytest.mark.parametrize("shadow", [False, True])
def test_an_adapter_counts_a_session_as_the_proxy_does(mock, tmp_path, shadow):
    settings = {"edits": "auto", "recall": "tool", "shadow": shadow}
    adapter = Adapter("tool", settings, client="mine")
    requests = [body(STEPS[:count], "anthropic") for count in range(len(STEPS) + 1)]
    with Proxy(mock.url) as direct:
        for request in requests:
            result = adapter.compress(request, recall_name=None if shadow else EXPAND)
            reply = direct.post(PATHS["anthropic"], json=result.body)
            adapter.observe(result, usage_in(reply.json()["usage"]))
    assert (mock.requests[-1].results[0] == log()) == shadow
    session = only_session(adapter.compressor, shadow=shadow)
    assert "mine" in session.title and session.counts.saved_usd > 0

    mock.reset()
    with (
        Compressor(store=str(tmp_path / "other.db"), **settings) as compressor,
        running(compressor, ProxyConfig(mock.url, shadow=shadow)) as server,
        Proxy(server.url, server.ledger) as proxy,
    ):
        for count, request in enumerate(requests, 1):
            proxy.post(PATHS["anthropic"], json=request)
            totals = proxy.totals(count)
    assert session.counts == pytest.approx({name: value for name, value in totals.items() if value})


@pytest.mark.parametrize(("session", "is_held_out"), [(HELD, True), (CUT, False)])
def test_an_adapter_holds_out_the_same_sessions_as_the_proxy_and_keeps_its_tool(session, is_held_out):
    adapter = Adapter("tool", {"holdout": 0.5})
    headers = {"x-session-id": session}
    for count in range(len(STEPS) + 1):
        result = adapter.compress(build(STEPS[:count]), headers=headers, model="gpt-5", kind="main")
        adapter.observe(result, Usage(input=1000), headers=headers)
    assert (result.messages == build(STEPS)) == is_held_out and adapter.adds_tool
    [counted] = trial_sessions(adapter.compressor.store.tallies(None))
    assert (counted.held_out, counted.requests, counted.outputs_cut) == (is_held_out, 5, 1)
    assert only_session(adapter.compressor, shadow=is_held_out).id == session


def test_a_fault_in_counting_never_reaches_the_agent(monkeypatch, caplog):
    adapter = Adapter("tool", CUTTING)
    monkeypatch.setattr(adapter.compressor.store, "add_to_tally", fail)
    adapter.observe(adapter.compress(build(STEPS)), None)
    assert "missing from `stats`" in caplog.text


def test_equal_settings_share_one_compressor():
    adapter = Adapter("tool", CUTTING)
    assert Adapter("command", dict(reversed(CUTTING.items()))).compressor is adapter.compressor
    assert Adapter("tool", {**CUTTING, "tail": 3}).compressor is not adapter.compressor
    assert copy.deepcopy(adapter).compressor is adapter.compressor


def test_the_users_settings_win_over_an_adapters_defaults(monkeypatch):
    assert Adapter("tool", CUTTING).recall == "tool"
    monkeypatch.setenv("ATTNCOMPRESS_RECALL", "none")
    assert Adapter("tool", CUTTING).recall == "none"


def test_wrong_settings_are_refused_at_once():
    with pytest.raises(SettingsError, match="ration"):
        Adapter("tool", {"ration": 0.2})
    with pytest.raises(SettingsError, match="not both"):
        Adapter("tool", {"ratio": 0.2}, Compressor(scoring_model="none"))


def test_an_owner_recalls_only_its_own_text():
    mine, theirs = (Adapter("tool", CUTTING, owner=name) for name in ("a", "b"))
    asked = {"id": mine.compress(build(STEPS)).cuts[0].id}
    assert mine.answer(asked) == Answer(log())
    assert theirs.answer(asked).failed


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("attncompress expand abc --lines 1-2", "attncompress expand abc --lines 1-2"),
        ("cd /testbed && attncompress expand abc", " attncompress expand abc"),
        ("echo attncompress expand abc", None),
        ("make && attncompress expand abc", None),
        (["attncompress", "expand"], None),
    ],
)
def test_expand_command(command, found):
    assert expand_command(command) == found


@pytest.mark.parametrize("format", FORMATS)
def test_answers_replace_only_the_results_of_recalls_that_we_can_answer(format):
    def history(by_tool, by_command):
        uses = [
            Use("ok"),
            Use(by_tool, {"id": "known"}, "mcp__attncompress__expand"),
            Use(by_command, {"command": "attncompress expand known"}),
            Use("the client's own answer", {"id": "other"}, "expand"),
        ]
        return {"messages": build([Step(uses)], format)}

    def answer(call):
        return Answer("the text") if "known" in str(call) else Answer("unknown", failed=True)

    assert with_answers(history("Cannot expand", "not found"), format, answer) == history("the text", "the text")
