"""What has been worked out about an output lasts from request to request, within a bound on memory."""

import gc
import weakref

import pytest

from attncompress import Compressor
from attncompress.formats import Parser, parser
from attncompress.store import codec
from tests.histories import build, log, run, small_steps

BIG = log(4000)


@pytest.fixture(autouse=True)
def small_memory(monkeypatch):
    """BIG is then to the parser what 50 MB is with the real limits."""
    monkeypatch.setattr(parser, "LARGE_CHARS", len(BIG) // 6)
    monkeypatch.setattr(parser, "REMEMBERED_CHARS", len(BIG) * 2 // 3)
    monkeypatch.setattr(parser, "REMEMBERED_LARGE_CHARS", len(BIG) * 7 // 2)


def history(output, later=0, task="Build it."):
    return build([run("make", output), *small_steps(later)], task=task)


def first_output(parse, messages):
    return parse(messages).history.outputs[0]


@pytest.mark.parametrize("size", [1, 5], ids=["large", "larger than all the memory"])
def test_a_huge_output_is_read_once_and_pushes_out_no_other_conversation(size):
    parse = Parser()
    small = first_output(parse, history("ok", task="Another task."))
    huge = first_output(parse, history(BIG * size))
    for later in range(1, 12):
        assert first_output(parse, history(BIG * size, later)) is huge
    assert first_output(parse, history("ok", 1, task="Another task.")) is small


def test_memory_is_bounded():
    parse = Parser()
    outputs = [weakref.ref(first_output(parse, history(f"{BIG}{n}", task=f"Task {n}."))) for n in range(10)]
    gc.collect()
    assert [output() is not None for output in outputs] == [False] * 7 + [True] * 3


@pytest.mark.parametrize("left_out", [1, 2])
def test_side_requests_leave_the_main_conversation_remembered(left_out):
    parse, steps = Parser(), [*small_steps(3), run("make", BIG)]
    main = build(steps, "anthropic")
    newest = parse(main).history.outputs[-1]
    for n in range(5):
        parse([*main[:-left_out], {"role": "user", "content": f"Side question {n}?"}])
    assert parse(build([*steps, *small_steps(1, "t")], "anthropic")).history.outputs[-2] is newest


def test_a_huge_original_is_written_once(monkeypatch):
    monkeypatch.setattr(codec, "LONGEST_MENDED", len(BIG) - 1)
    compressor = Compressor(method="obsmask", recall="tool")
    written, save = [], compressor.store.save

    def counting_save(owner, record, blobs, **options):
        written.extend(key for key, blob in blobs.items() if len(blob) >= len(BIG))
        return save(owner, record, blobs, **options)

    monkeypatch.setattr(compressor.store, "save", counting_save)
    for later in range(12):
        compressor.compress(history(BIG, later))
    assert len(written) == 1
