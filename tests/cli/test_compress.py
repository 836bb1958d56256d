import json
import os
import subprocess
import sys

import pytest

from attncompress import Compressor
from tests.bench.runs import call, save, steps
from tests.engine.tiny import needs_attention
from tests.histories import FORMATS, build, run, source
from tests.logs import samples
from tests.mock_provider import MockProvider


def program(*arguments, stdin=b"", **variables):
    command = [sys.executable, "-m", "attncompress", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, env=os.environ | variables, check=False)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("as_body", [False, True])
def test_the_same_shape_comes_back_as_the_library_gives_it(tmp_path, capsys, format, as_body):
    payload = build(steps(), format)
    if as_body:
        payload = {"model": "m", "input" if format == "responses" else "messages": payload, "seed": 3}
    (path := tmp_path / "run.json").write_text(json.dumps(payload))
    assert call("compress", path, "--method", "obsmask") == 0
    printed = capsys.readouterr()
    expected = Compressor(method="obsmask", store=tmp_path / "other.db").compress(payload)
    assert json.loads(printed.out) == expected.body != payload
    assert f"{expected.stats.raw_tokens:,} tokens cut to {expected.stats.sent_tokens:,}" in printed.err


def test_a_pipe_carries_any_text_and_the_named_id_expands():
    messages = build([*steps(), run("cat", "naïve 😀 \ud83d")])
    options = "--scoring-model", "none", "--edits", "always"
    done = program("compress", "-", *options, stdin=json.dumps(messages).encode(), PYTHONIOENCODING="ascii")
    assert (done.returncode, json.loads(done.stdout)[-1]) == (0, messages[-1])
    original = Compressor(method="original").expand(done.stderr.decode().split()[-1])
    assert original in [message["content"] for message in messages]
    assert original not in [message["content"] for message in json.loads(done.stdout)]


def test_the_model_decides_whether_signed_thinking_holds_edits_back(tmp_path, capsys):
    path = tmp_path / "run.json"
    reads = [run(f"cat m{n}.py", source(40, f"m{n}"), thinking=True) for n in range(14)]
    path.write_text(json.dumps(build(reads, "anthropic")))
    no_cache = "--scoring-model", "none", "--cache-read-price", 1, "--cache-write-price", 1
    for model, unchanged in (("claude-sonnet-5-5", True), ("claude-sonnet-4-5", False)):
        assert call("compress", path, "--model", model, *no_cache) == 0
        assert (json.loads(capsys.readouterr().out) == json.loads(path.read_text())) is unchanged


def test_a_native_log_comes_back_as_messages(tmp_path, capsys):
    assert call("compress", samples.save(samples.claude_code, tmp_path / "log.jsonl"), "--method", "obsmask") == 0
    assert {message["role"] for message in json.loads(capsys.readouterr().out)} == {"user", "assistant"}


def test_the_page_leaves_the_result_as_it_is(tmp_path, capsys):
    path, page = save(tmp_path / "run.json"), tmp_path / "run.html"
    printed = []
    for options in (["--html", page], ["--store", tmp_path / "other.db"]):
        assert call("compress", path, "--scoring-model", "none", "--recall", "tool", *options) == 0
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
    assert source(40).splitlines()[0] in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('[{"role": "user",', [], "not valid JSON at line 1"),
        ('{"prompt": []}', [], "unknown format"),
        (None, ["--format", "cohere"], "unknown format 'cohere'"),
        (None, ["--ratio", "2"], "setting ratio='2' is not valid"),
        (None, ["--method", "paper", "--scoring-model", "none"], "needs a scoring model"),
        (None, ["--method", "original", "--html", "."], "cannot write ."),
    ],
)
def test_a_mistake_gets_one_line_and_no_result(tmp_path, capsys, content, options, message):
    path = save(tmp_path / "run.json")
    if content:
        path.write_text(content)
    error = call("compress", path, *options)
    assert message in error
    assert "\n" not in error
    assert capsys.readouterr().out == ""


def test_a_model_that_cannot_be_downloaded_gets_one_line(tmp_path):
    needs_attention()
    options = "--method", "paper", "--scoring-model", "nobody/nothing"
    with MockProvider() as hub:
        done = program("compress", save(tmp_path / "run.json"), *options, HF_ENDPOINT=hub.url, HF_HOME=str(tmp_path))
    [line] = done.stderr.decode().splitlines()
    assert (done.returncode, done.stdout, "nobody/nothing" in line) == (1, b"", True)
