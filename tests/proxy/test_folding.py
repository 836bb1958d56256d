"""Folds through the proxy, against the provider's rules."""

import pytest
from starlette.responses import JSONResponse

from attncompress.cuts.note import NOTE
from tests.auto.helpers import FOLDS_ALL
from tests.proxy.harness import BOUND_MODEL, Agent, sources

MODELS = [
    ("anthropic", BOUND_MODEL),
    ("anthropic", "claude-opus-4-6"),
    ("responses", "gpt-6.2"),
    ("responses", "gpt-6"),
]
FIRST = sources(1, "task0", 40)[0]


@pytest.fixture(autouse=True)
def fold_everything(monkeypatch):
    monkeypatch.setattr("attncompress.methods.auto.EditPolicy", lambda: FOLDS_ALL)


def do_task(agent, client, task):
    agent.work(client, [*sources(4, f"task{task}", 40), *sources(8, f"small{task}", 7)])
    agent.finish(client, f"Now task {task + 1}.")


def note_in(seen):
    return NOTE.search(seen.raw.decode().replace('\\"', '"'))


@pytest.mark.parametrize("loses_store", [False, True])
@pytest.mark.parametrize(("format", "model"), MODELS)
def test_a_folded_session_outlasts_restarts_and_a_lost_store(start, mock, tmp_path, format, model, loses_store):
    mock.bound = model in (BOUND_MODEL, "gpt-6.2")
    agent = Agent(mock, model, format)
    for task in range(4):
        client = start(store=tmp_path / ("second.db" if loses_store and task > 1 else "first.db"), cache_read_price=0.5)
        do_task(agent, client, task)
    assert not mock.rejected and not any(seen.dropped for seen in mock.requests)
    assert len(mock.requests[-1].results) < 24
    assert client.compressor.expand(f"{note_in(mock.requests[-1])['id']}.1") == FIRST
    assert client.totals(13)["folds"]


def test_a_server_that_refuses_a_fold_gets_none_from_then_on(start, mock):
    mock.bound = False
    agent, client = Agent(mock, "claude-opus-4-6"), start(cache_read_price=0.5)
    script = mock.script
    refusal = {"error": {"message": "roles must alternate"}}
    mock.script = lambda seen: JSONResponse(refusal, 400) if note_in(seen) else script(seen)
    for task in range(3):
        do_task(agent, client, task)
    # The second refusal is of the same request, without our cache breakpoint.
    assert [seen.status for seen in mock.requests].count(400) == 2
    assert len(mock.requests[-1].results) == 36 and mock.requests[-1].results[0] != FIRST
