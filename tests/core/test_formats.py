import json

import pytest
from anthropic.types import TextBlock, ToolUseBlock
from openai.types.chat import ChatCompletionMessage

from attncompress import Compressor, FormatError
from attncompress.formats import parse
from tests.histories import ALL_FORMATS, FORMATS, Step, Use, build, log, run, small_steps


def compress(payload, **options):
    return Compressor(scoring_model="none", edits="always", tail=0).compress(payload, **options)


def dialogue(said, reply):
    return [
        {"role": "user", "content": "Fix it."},
        {"role": "assistant", "content": said},
        {"role": "user", "content": reply},
    ]


@pytest.mark.parametrize("format", ALL_FORMATS)
def test_every_format_gives_the_same_view(format):
    steps = [Step([Use("one", {"command": "a"}), Use("two", {"path": "b"}, "read")], said="Both.", note="Go on.")]
    request = parse(build([*steps, *small_steps(1)], format))
    first, _ = request.history.turns
    assert request.format == format
    assert (first.assistant_text, first.user_texts) == ("Both.", ["Go on."])
    assert [(output.call.name, output.text) for output in first.outputs] == [("bash", "one"), ("read", "two")]


def test_results_out_of_call_order_find_their_calls():
    messages = build([Step([Use("one", {"command": "a"}), Use("two", {"command": "b"})])], "anthropic")
    messages[-1]["content"].reverse()
    assert [(output.call.text, output.text) for output in parse(messages).history.outputs] == [
        ("b", "two"),
        ("a", "one"),
    ]


@pytest.mark.parametrize(("format", "key"), [("chat", "messages"), ("anthropic", "messages"), ("responses", "input")])
def test_a_body_comes_back_as_a_body(format, key):
    result = compress({"model": "m", key: build([run("make", log())], format), "stream": True})
    assert result.cuts
    assert result.body == {"model": "m", key: result.messages, "stream": True}


def test_input_given_as_a_string_stays_a_string():
    assert compress({"input": "Hello"}).body == {"input": "Hello"}


@pytest.mark.parametrize(
    "item",
    [
        {"type": "custom_tool_call_output", "output": [{"type": "input_text", "text": log()}]},
        {"type": "shell_call_output", "output": [{"stdout": log(), "stderr": "", "outcome": {"type": "exit"}}]},
        {"type": "local_shell_call_output", "output": log()},
        {"type": "mcp_call", "name": "logs", "arguments": "{}", "output": log()},
        {"type": "program_output", "result": log()},
    ],
    ids=lambda item: item["type"],
)
def test_each_kind_of_responses_output_is_cut(item):
    call = {"type": "shell_call", "call_id": "c", "action": {"commands": ["make"]}}
    items = [{"role": "user", "content": "Go."}, call, {"type": "invented", "text": log()}, {"call_id": "c", **item}]
    sent = compress(items).messages
    assert sent[:3] == items[:3]
    assert len(json.dumps(sent[3])) < 2000


@pytest.mark.parametrize("before", ["", "Warning: truncated output\n"])
def test_wrapped_output_is_cut_inside_and_the_wrapper_keeps_its_bytes(before):
    wrapped = f'{before}{{"exit_code":  1, "output": {json.dumps(log())}, "big": 1e999}}'
    sent = compress(build([run("make", wrapped)])).messages[-1]["content"]
    assert sent.startswith(f'{before}{{"exit_code":  1, "output": "[Partial output')
    assert sent.endswith('", "big": 1e999}')
    assert "\n[... lines " in json.loads(sent.removeprefix(before))["output"]


def test_a_json_document_without_long_text_stays_valid():
    records = json.dumps([{"row": n, "name": f"name {n}"} for n in range(500)], indent=2)
    assert compress(build([run("curl localhost", records)])).cuts == []


@pytest.mark.parametrize(
    ("said", "reply"),
    [
        ("```bash\nmake\n```", f"<returncode>0</returncode>\n<output>\n{log()}</output>"),
        ("```bash\nmake\n```", json.dumps({"returncode": 0, "output": log()})),
        ("<function=bash>\n<parameter=command>make</parameter>\n</function>", f"OBSERVATION:\n{log()}"),
        ("```\nmake\n```", f"{log()}(Open file: n/a)\n(Current directory: /repo)\nbash-$"),
    ],
    ids=["tags", "json", "function", "prompt"],
)
def test_observations_of_text_only_agents_are_cut(said, reply):
    result = compress(dialogue(said, reply))
    assert [output.call.text for output in result.request.history.outputs] == ["make"]
    assert len(result.cuts) == 1


@pytest.mark.parametrize(
    ("said", "reply"),
    [
        ("Try this:\n```bash\nmake\n```", log()),
        ("Try this:\n```bash\nmake\n```", f"Here is what I got:\n<output>\n{log()}</output>"),
        ("What did you see?", f"Observation: it fails.\n{log()}"),
    ],
    ids=["pasted", "introduced", "no action"],
)
def test_a_persons_messages_are_never_cut(said, reply):
    assert compress(dialogue(said, reply)).messages == dialogue(said, reply)


def test_the_sdks_reply_objects_are_accepted():
    chat = build([run("make", log())])
    as_object = [*chat[:2], ChatCompletionMessage.model_validate(chat[2]), chat[3]]
    assert compress(as_object).messages == compress(chat).messages
    anthropic = build([run("make", log(), said="Hm.")], "anthropic")
    text, use = anthropic[1]["content"]
    as_objects = [
        anthropic[0],
        {"role": "assistant", "content": [TextBlock(**text), ToolUseBlock(**use)]},
        anthropic[2],
    ]
    assert compress(as_objects).messages == compress(anthropic).messages


@pytest.mark.parametrize(
    "payload",
    [
        "text",
        3,
        {"prompt": []},
        [1],
        [{"text": "hi"}],
        [{"role": "user", "parts": [{"type": "text", "text": "hi"}]}],
        [{"role": "bot"}],
        [{"role": "user", "content": [{"words": "hi"}]}],
    ],
)
def test_an_unknown_format_is_refused(payload):
    with pytest.raises(FormatError, match="unknown format"):
        compress(payload)


FOREIGN = {
    "converse": [
        {"role": "user", "content": [{"text": "Go."}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "1", "name": "bash", "input": {}}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": log()}]}}]},
    ],
    "ai-sdk": [{"role": "tool", "content": [{"type": "tool-result", "toolCallId": "1", "output": {"value": "x"}}]}],
    "gemini": [{"role": "user", "parts": [{"text": "Go."}]}],
}


@pytest.mark.parametrize("format", [None, *ALL_FORMATS])
def test_a_foreign_history_is_not_taken_for_one_of_ours(format):
    for name in FOREIGN.keys() - {format} if format else ["ai-sdk"]:
        with pytest.raises(FormatError, match="unknown format"):
            compress({"system": [{"text": "Be good."}], "messages": FOREIGN[name]}, format=format)


def test_the_json_around_an_output_counts():
    document = json.dumps({"note": log(8), "rows": [{"row": n} for n in range(20_000)]})
    stats = Compressor(scoring_model="none", max_context=5000).compress(build([run("curl db", document)])).stats
    assert stats.raw_tokens == pytest.approx(len(document) / 4, rel=0.01) and stats.over_context


@pytest.mark.parametrize("odd", [None, 7, [None, 7, {"type": "text"}], {"a": 1}])
@pytest.mark.parametrize("format", FORMATS)
def test_odd_content_passes_through(format, odd):
    messages = [{"role": role, "content": odd, "tool_calls": odd} for role in ("user", "assistant", "tool", "user")]
    assert compress(messages, format=format).messages == messages
