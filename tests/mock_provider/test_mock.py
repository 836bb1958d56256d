"""Other tests trust the mock to refuse and to bill as the providers do."""

import anthropic
import httpx
import openai
import pytest

from tests.mock_provider import MockProvider, Reply, ToolCall
from tests.mock_provider.rules import BINDING_BETA

LONG = "word" * 2000
MARK = {"cache_control": {"type": "ephemeral"}}


@pytest.fixture(scope="module")
def server():
    with MockProvider(lambda seen: Reply("Looking.", [ToolCall("bash", {"command": "ls"})], "Hm.")) as mock:
        yield mock


@pytest.fixture
def mock(server):
    server.reset()
    return server


def post(mock, messages, path="/v1/messages", **fields):
    body = {"model": "m", "input" if "responses" in path else "messages": messages, **fields}
    return httpx.post(mock.url + path, json=body, headers={"anthropic-beta": BINDING_BETA}, verify=False)


def user(text, **fields):
    return {"role": "user", "content": [{"type": "text", "text": text, **fields}]}


def answered(reply, text):
    result = {"type": "tool_result", "tool_use_id": reply["content"][-1]["id"], "content": text}
    return [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": [result]}]


def test_reasoning_its_call_and_the_output_go_together_or_not_at_all(mock):
    asked = [{"role": "user", "content": "hi"}]
    reasoning, message, call = post(mock, asked, "/v1/responses").json()["output"]
    output = {"type": "function_call_output", "call_id": call["call_id"], "output": "x"}
    statuses = [
        post(mock, [*asked, *items, *asked], "/v1/responses").status_code
        for items in ([reasoning, message, call, output], [], [call, output], [reasoning])
    ]
    assert statuses == [200, 200, 400, 400]


def test_the_sdks_assemble_each_stream(mock):
    messages = [{"role": "user", "content": "hi"}]
    claude, gpt = anthropic.Anthropic(base_url=mock.url, api_key="x"), openai.OpenAI(base_url=mock.url, api_key="x")
    with claude.messages.stream(model="m", max_tokens=9, messages=messages) as stream:
        assert stream.get_final_message().content[2].input == {"command": "ls"}
    with gpt.chat.completions.stream(model="m", messages=messages) as stream:
        assert stream.get_final_completion().choices[0].message.tool_calls[0].function.arguments == '{"command": "ls"}'
    with gpt.responses.stream(model="m", input=messages) as stream:
        assert stream.get_final_response().output_text == "Looking."


@pytest.mark.parametrize(
    ("path", "messages"),
    [
        ("/v1/messages", [user(" ")]),
        ("/v1/messages", [user("a"), *[{"role": "system", "content": "b"}] * 2]),
        ("/v1/messages", [user("a"), {"role": "system", "content": "b"}, user("c")]),
        ("/v1/messages", [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]}]),
        ("/v1/messages", [user("a"), {"role": "assistant", "content": [{"type": "tool_use", "id": "a"}]}, user("b")]),
        ("/v1/messages", [user("a", **MARK)] * 5),
        ("/v1/messages", [user("a", **MARK), user("b", cache_control={"type": "ephemeral", "ttl": "1h"})]),
        ("/v1/chat/completions", [{"role": "tool", "tool_call_id": "a", "content": "x"}]),
        ("/v1/chat/completions", [{"role": "assistant", "tool_calls": [{"id": "a"}]}, user("b")]),
        ("/v1/responses", [{"type": "function_call", "call_id": "a"}]),
        ("/v1/responses", [{"type": "function_call_output", "call_id": "a", "output": "x"}]),
    ],
)
def test_a_broken_rule_is_a_400(mock, path, messages):
    assert post(mock, messages, path).status_code == 400


def test_thinking_is_bound_to_its_prefix(mock):
    history = [user("task")]
    for text in ("first", "second"):
        history += answered(post(mock, history).json(), text)
    assert post(mock, [user("task", **MARK), *history[1:]]).status_code == 200
    history[2]["content"][0]["content"] = "edited"
    assert "bound to a different conversation" in post(mock, history).text
    dropping = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    [dropped] = post(mock, history, thinking=dropping).json()["input_transformations"]
    assert dropped["path"] == "messages.3.content.0"


@pytest.mark.parametrize(("added", "wait", "read"), [(19, 0, 2000), (20, 0, 0), (1, 290, 2000), (1, 301, 0)])
def test_an_entry_is_read_only_nearby_and_alive(mock, added, wait, read):
    post(mock, [user(LONG, **MARK)])
    mock.advance(wait)
    usage = post(mock, [user(LONG), *[user("more")] * (added - 1), user("last", **MARK)]).json()["usage"]
    assert (usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]) == (read, 2000 + added - read)
    assert mock.bill == pytest.approx(1.25 * (4000 + added - read) + 0.1 * read)


def test_openai_reads_any_shared_prefix(mock):
    post(mock, [user(LONG + "a" * 4000)], "/v1/responses")
    usage = post(mock, [user(LONG + "b" * 4000)], "/v1/responses").json()["usage"]
    assert (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (3000, 1920)


def reasoned(mock, items, turns):
    """Add turns of three items each: reasoning, a call and its output."""
    for _ in range(turns):
        reasoning, _, call = post(mock, items, "/v1/responses", model="gpt-6.2", store=False).json()["output"]
        items = [*items, reasoning, call, {"type": "function_call_output", "call_id": call["call_id"], "output": LONG}]
    return items


def test_responses_drops_reasoning_after_an_edit_a_gap_or_a_return_and_says_so(mock):
    def dropped(items, without=(), model="gpt-6.2"):
        sent = [item for n, item in enumerate(items) if n not in without]
        return len(post(mock, sent, "/v1/responses", model=model, store=False).json().get("input_transformations", ()))

    items = reasoned(mock, [user("Go.")], 3)
    assert [dropped(items, without) for without in ((), [1], [7], [1, 4, 7], [4])] == [0, 0, 0, 0, 1]
    edited = [*items[:3], {**items[3], "output": "cut"}, *items[4:]]
    assert (dropped(edited), dropped(edited, model="gpt-6.1")) == (2, 0)
    later = reasoned(mock, [item for item in items if item.get("type") != "reasoning"], 1)
    assert (dropped(later), dropped([*items, *later[-3:]])) == (0, 1)


def test_responses_finds_an_entry_far_back_only_at_an_explicit_breakpoint(mock):
    post(mock, [user(LONG)], "/v1/responses", model="gpt-5.6")
    marked = user(LONG, prompt_cache_breakpoint={"mode": "explicit"})
    for first, count in ((user(LONG), 25), (marked, 25), (user(LONG), 15)):
        post(mock, [first, *[user(f"{len(mock.requests)}")] * count], "/v1/responses", model="gpt-5.6")
    assert [seen.usage.read for seen in mock.requests] == [0, 0, 2000, 2000]


@pytest.mark.parametrize(("path", "field"), [("/v1/messages", "content"), ("/v1/responses", "output")])
def test_thinking_is_billed_as_output_and_then_as_input(mock, monkeypatch, path, field):
    monkeypatch.setattr(mock, "script", lambda seen: Reply("Done", thinking=LONG))
    said = post(mock, [user("Go")], path, model="gpt-6.2").json()[field]
    turn = said if field == "output" else [{"role": "assistant", "content": said}]
    post(mock, [user("Go"), *turn, user("More")], path, model="gpt-6.2")
    assert (mock.requests[0].output_tokens, mock.requests[1].usage.total) == (2001, 2003)
