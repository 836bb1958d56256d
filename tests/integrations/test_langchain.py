# ruff: noqa: E402 - the imports wait for the skip
import pytest

from tests.integrations.isolation import needs

needs("langchain")

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.chat_models import init_chat_model
from langgraph.checkpoint.memory import InMemorySaver

from attncompress.integrations.langchain import CompressionMiddleware
from examples import langchain_agent
from tests.integrations.model import (
    FREE_EDITS,
    LOG,
    LONG_TASK,
    Folding,
    Reading,
    billed,
    expand,
    fold_everything,
    long_task,
    loop_stays_free,
    observed,
    only_session,
)

TASK = {"messages": ["Why did the build fail?"]}


def agent(model, *middleware):
    return create_agent(model, [langchain_agent.read_file], middleware=middleware, system_prompt="Be brief.")


@pytest.mark.parametrize("model", ["openai:gpt-4.1", "anthropic:claude-sonnet-4-5"])
def test_the_example_sends_a_cut_history_recalls_and_keeps_the_originals(mock, model):
    mock.script = Reading()
    messages = langchain_agent.main(model, "Why did the build fail?")
    mock.script.check()
    assert mock.script.recalled == messages[2].content == LOG
    assert all(seen.tools == ["expand", "read_file"] for seen in mock.requests)


def test_async_calls_leave_the_event_loop_free(mock, monkeypatch):
    mock.script, middleware = Reading(), CompressionMiddleware()
    model = init_chat_model("openai:gpt-4.1", use_responses_api=True)
    assert loop_stays_free(middleware.adapter.compressor, monkeypatch, lambda: agent(model, middleware).ainvoke(TASK))
    mock.script.check()


@pytest.mark.parametrize(("version", "thinking"), [("v0", None), ("v0", "Hm."), ("v1", "Hm.")])
def test_bound_thinking_holds_edits_back_until_a_persons_message_and_then_goes(mock, version, thinking):
    mock.script = long_task(thinking=thinking)
    model = init_chat_model("anthropic:claude-opus-5-5", thinking={"type": "adaptive"}, output_version=version)
    working = agent(model, CompressionMiddleware(**FREE_EDITS))
    state = working.invoke(TASK)
    assert (mock.requests[-1].results[0] == LOG) is bool(thinking)
    working.invoke({"messages": [*state["messages"], "Now fix the linker error."]})
    assert mock.requests[-1].results[0] != LOG and b"Hm." not in mock.requests[-1].raw


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("anthropic:claude-opus-5-5", {"thinking": {"type": "adaptive"}}),
        ("openai:gpt-5.5", {"use_responses_api": True}),
    ],
)
def test_a_finished_task_is_folded_and_recalled_and_stays_in_the_state(mock, monkeypatch, name, options):
    fold_everything(monkeypatch)
    mock.script = Folding(thinking="Hm.")
    working = agent(init_chat_model(name, **options), CompressionMiddleware(**FREE_EDITS))
    state = working.invoke({"messages": [*working.invoke(TASK)["messages"], "Now fix the linker error."]})
    assert mock.script.recalled == state["messages"][2].content == LOG
    assert len(mock.requests[-1].results) < LONG_TASK and not mock.rejected


@pytest.mark.parametrize("version", ["responses/v1", "v1"])
def test_openais_bound_reasoning_stays_and_nothing_before_it_is_edited(mock, version):
    mock.script = long_task(thinking="Hm.")
    model = init_chat_model("openai:gpt-6.2", use_responses_api=True, output_version=version)
    working = agent(model, CompressionMiddleware(**FREE_EDITS))
    working.invoke({"messages": [*working.invoke(TASK)["messages"], "Now fix the linker error."]})
    assert mock.requests[-1].results[0] == LOG and mock.requests[-1].raw.count(b"Hm.") == LONG_TASK + 1


@pytest.mark.parametrize("model", ["openai:gpt-4.1", "anthropic:claude-sonnet-4-5"])
def test_each_replys_usage_is_fed_back(mock, monkeypatch, model):
    mock.script, middleware = Reading(), CompressionMiddleware()
    counts = observed(middleware.adapter.compressor, monkeypatch)
    agent(model, middleware).invoke(TASK)
    assert counts == billed(mock)


@pytest.mark.parametrize("shadow", [False, True])
def test_a_thread_is_a_session_in_stats(mock, shadow):
    mock.script, middleware = Reading(), CompressionMiddleware(shadow=shadow)
    tools = [langchain_agent.read_file]
    working = create_agent("openai:gpt-4.1", tools, middleware=[middleware], checkpointer=InMemorySaver())
    working.invoke(TASK, {"configurable": {"thread_id": "thread-1"}})
    session = only_session(middleware.adapter.compressor, shadow=shadow)
    assert (session.id, session.counts["requests"]) == ("thread-1", len(mock.requests))
    assert session.counts.has_cuts and session.counts["recalls"] == (0 if shadow else 1)
    assert (mock.requests[-1].results[0] == LOG and mock.requests[-1].tools == ["read_file"]) == shadow


def test_a_held_out_thread_goes_uncut_with_the_same_tools(mock):
    mock.script, middleware = Reading(), CompressionMiddleware(holdout=1)
    tools = [langchain_agent.read_file]
    working = create_agent("openai:gpt-4.1", tools, middleware=[middleware], checkpointer=InMemorySaver())
    working.invoke(TASK, {"configurable": {"thread_id": "thread-1"}})
    assert mock.requests[-1].results[0] == LOG and mock.requests[-1].tools == ["expand", "read_file"]
    assert only_session(middleware.adapter.compressor, shadow=True).counts["holdout_requests"] == len(mock.requests)


def test_a_failed_recall_is_an_error_result_and_no_exception(mock):
    mock.script = Reading(recall=lambda _: expand("unknown"))
    messages = agent("openai:gpt-4.1", CompressionMiddleware()).invoke(TASK)["messages"]
    assert messages[-2].status == "error"
    assert "has expired" in mock.script.recalled


def test_markers_name_no_tool_that_another_middleware_removed(mock):
    @wrap_model_call
    def without_expand(request, handler):
        return handler(request.override(tools=[tool for tool in request.tools if tool.name != "expand"]))

    mock.script = Reading(recall=None)
    agent("openai:gpt-4.1", without_expand, CompressionMiddleware()).invoke(TASK)
    assert mock.requests[-1].results[0].startswith("[Partial output. For cut lines read the file again.")


def test_a_baseline_that_drops_turns(mock, tmp_path):
    (tmp_path / "build.log").write_text(LOG * 5)
    mock.script = Reading()
    state = agent("openai:gpt-4.1", CompressionMiddleware(method="slidingwindow")).invoke(TASK)
    assert set(mock.requests[-1].results) == {"small"}
    assert state["messages"][2].content == LOG * 5
