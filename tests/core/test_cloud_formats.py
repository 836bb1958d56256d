import pytest
from google.genai import types

from attncompress import Compressor
from attncompress.cuts.render import NOTICE
from attncompress.formats import parse
from tests.histories import Step, Use, build, log, run, small_steps, source

BOTH = [Step([Use("one", {"command": "a"}), Use("two", {"command": "b"})])]


def compress(payload):
    return Compressor(scoring_model="none", recall="tool").compress(payload)


def pairs(messages):
    return [(output.call.text, output.text) for output in parse(messages).history.outputs]


def test_gemini_pairs_results_by_id_where_calls_have_one_and_else_by_order():
    messages = _, calls, results = build(BOTH, "gemini")
    # Gemini CLI makes up an id for a result whose call had none.
    for n, part in enumerate(results["parts"]):
        part["functionResponse"]["id"] = str(n)
    assert pairs(messages) == [("a", "one"), ("b", "two")]
    for n, part in enumerate(calls["parts"]):
        part["functionCall"]["id"] = str(n)
    results["parts"].reverse()
    assert pairs(messages) == [("b", "two"), ("a", "one")]


@pytest.mark.parametrize("spell", [lambda content: content, lambda content: content.model_dump()], ids=["sdk", "snake"])
def test_geminis_own_objects_come_back_fit_for_its_sdk(spell):
    contents = [types.Content.model_validate(content) for content in build([run("make", log())], "gemini")]
    contents[1].parts[0].thought_signature = bytes(range(256))
    sent = [types.Content.model_validate(content) for content in compress(list(map(spell, contents))).messages]
    assert sent[:2] == contents[:2] and NOTICE.match(sent[2].parts[0].function_response.response["output"])


def test_a_json_result_of_converse_is_cut_inside_its_long_strings():
    messages = build([run("make", "")], "converse")
    messages[-1]["content"][0]["toolResult"]["content"] = [{"json": {"runs": [{"code": 1, "out": log()}]}}]
    [sent] = compress(messages).messages[-1]["content"][0]["toolResult"]["content"][0]["json"]["runs"]
    assert sent["code"] == 1 and NOTICE.match(sent["out"])


def test_what_gemini_cli_marks_as_untrusted_stays_marked():
    opening, closing = '<untrusted_context source="web">\n', "</untrusted_context>\n"
    page = f"{source(9, 'a')}{opening}{source(9, 'b')}{closing}{source(9, 'c')}"
    messages = build([run("curl a", page), *small_steps(3)], "gemini")
    [cut] = Compressor(scoring_model="none", recall="tool", edits="always", ratio=0.05).compress(messages).cuts
    assert opening in cut.text and closing in cut.text
