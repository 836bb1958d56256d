"""A history that has outgrown the context window goes on, whatever has become of the store."""

import json

import pytest

from attncompress.cuts.render import NOTICE
from tests.histories import log, run, source
from tests.proxy.harness import BOUND_MODEL, PATHS, Agent, body, extends, sources
from tests.proxy.test_folding import note_in

WINDOW = 40_000


def long_session(mock, proxy, model, format="anthropic"):
    """About twice the window, in tasks that each fit it."""
    mock.context, mock.bound = WINDOW, model != "claude-sonnet-4-5"
    agent = Agent(mock, model, format)
    for task in range(5):
        agent.work(proxy, sources(12, f"task{task}"))
        agent.finish(proxy, f"Now part {task}.")
    agent.work(proxy, ["ok"])
    return agent


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", BOUND_MODEL])
@pytest.mark.parametrize("fate", ["purged", "damaged"])
def test_the_session_goes_on_after_a_restart(start, mock, tmp_path, model, fate):
    agent = long_session(mock, start(store=tmp_path / "first.db", max_context=WINDOW), model)
    assert not mock.rejected
    store = tmp_path / "second.db"
    if fate == "damaged":
        store.write_bytes(b"not a database" * 1000)
    proxy = start(store=store)
    agent.work(proxy, ["ok", "ok", "ok"])
    assert len(mock.rejected) <= 1 and extends(mock.requests[-1], mock.requests[-2])
    notice = NOTICE.search(mock.requests[-1].results[0])
    assert ("expand" in notice[0]) == (fate == "purged")
    if fate == "purged":
        note = note_in(mock.requests[-1])
        assert proxy.compressor.expand(f"{note['id']}.1" if note else notice["id"]) == sources(1, "task0")[0]


def test_a_stream_that_opens_and_then_fails_is_sent_again(proxy, mock):
    mock.context = WINDOW
    reply = proxy.ask([run(f"cat {n}.py", text) for n, text in enumerate(sources(40))], "responses", stream=True)
    assert len(mock.rejected) == 1
    assert reply.text.count('"response.created"') == 1 and '"response.completed"' in reply.text


def test_one_task_on_a_bound_model_gives_up_its_thinking_and_goes_on(proxy, mock):
    mock.context = WINDOW
    agent = Agent(mock)
    agent.work(proxy, sources(36))
    assert len(mock.rejected) == 1 and "too long" in mock.rejected[0]
    assert mock.requests[-1].results[-10:] == sources(35)[-10:]
    proxy.totals(36)
    assert proxy.ledger.has_outgrown_window()


def test_the_newest_outputs_are_cut_only_when_nothing_else_helps(proxy, mock):
    mock.context = WINDOW
    steps = [run(f"cat {n}.py", source(350, f"big{n}")) for n in range(2)]
    assert proxy.ask(steps, "anthropic").status_code == 200
    assert all(map(NOTICE.search, mock.requests[-1].results))


def test_where_no_cut_helps_the_client_is_told_and_loses_nothing(proxy, mock):
    mock.context = WINDOW
    steps = [run(f"cat {n}.py", text) for n, text in enumerate(sources(3))]
    request = json.dumps(body(steps, "anthropic", task=log(4000)))
    reply = proxy.post(PATHS["anthropic"], content=request)
    assert reply.json()["error"]["message"] == mock.rejected[0]
    mock.context = None
    proxy.post(PATHS["anthropic"], content=request)
    assert mock.requests[-1].results == sources(3)


def test_with_edits_off_the_refusal_is_the_clients_to_handle(start, mock):
    mock.context = WINDOW
    steps = [run(f"cat {n}.py", text) for n, text in enumerate(sources(40))]
    assert start(edits="never").ask(steps, "anthropic").status_code == 400
    assert len(mock.requests) == 1


def test_the_proxy_knows_when_only_its_cuts_make_a_history_fit(start, mock):
    proxy = start(edits="always")
    steps = [run(f"cat {n}.py", source(400, f"big{n}")) for n in range(9)]
    proxy.ask(steps[:4], "anthropic")
    proxy.totals(1)
    assert not proxy.ledger.has_outgrown_window()
    proxy.ask(steps, "anthropic")
    proxy.totals(2)
    assert proxy.ledger.has_outgrown_window()
    proxy.ask(steps[:1], "anthropic", task="A summary of the work so far.")
    proxy.totals(3)
    assert not proxy.ledger.has_outgrown_window()
