"""What the store promises not to hold."""

import zlib
from contextlib import closing, suppress
from sqlite3 import connect

import pytest

from attncompress import Compressor
from tests.histories import build, log, run, small_steps, source

KEY = "sk-" + "a1B2" * 8
WITH_KEY = f"{log(200)}OPENAI_API_KEY={KEY}\n{log(200, 'rest')}"


def auto(**settings):
    return Compressor(scoring_model="none", recall="tool", **settings)


def stored(compressor):
    with closing(connect(compressor.settings.store)) as db:
        values = [row[0] for row in db.execute("SELECT data FROM blobs UNION ALL SELECT body FROM records")]
    for value in list(values):
        with suppress(zlib.error):
            values.append(zlib.decompress(value))
    return b"".join(values).decode(errors="replace")


def test_a_secret_stays_in_view_and_out_of_the_store_and_the_rest_is_cut():
    steps = [run("make", WITH_KEY), *small_steps(1)]
    [cut] = auto().compress(build(steps[:1])).cuts
    assert f"OPENAI_API_KEY={KEY}\n" in cut.text and len(cut.text) < len(WITH_KEY) / 2
    restarted = auto()
    assert restarted.compress(build(steps)).cuts == [cut]
    assert KEY[:12] not in stored(restarted)
    assert restarted.expand(cut.id) == WITH_KEY.replace(KEY, "[secret: shown only in the partial output]")


def test_a_cut_is_filled_in_with_common_and_other_secrets_after_a_restart():
    word = "correct" + "horse"
    steps = [run("make", f"<password>{word}</password>\n{WITH_KEY}"), *small_steps(1)]
    [cut] = auto().compress(build(steps[:1])).cuts
    restarted = auto()
    assert restarted.compress(build(steps)).cuts == [cut]
    assert f"<password>{word}</password>" in cut.text
    assert word not in stored(restarted)


def test_an_id_tells_nothing_of_a_secret_and_each_conversation_keeps_its_own():
    compressor, other = auto(), "sk-" + "c3D4" * 8
    [one] = compressor.compress(build([run("make", WITH_KEY)])).cuts
    [two] = compressor.compress(build([run("make", WITH_KEY.replace(KEY, other)), *small_steps(1)])).cuts
    assert one.id == two.id and two.text == one.text.replace(KEY, other)


@pytest.mark.parametrize("method", ["obsmask", "random"])
def test_baselines_leave_an_output_with_a_secret_whole(method):
    compressor = auto(method=method)
    result = compressor.compress(build([run("env", WITH_KEY), run("make", log(name="b")), *small_steps(2)]))
    assert [cut.slot[0] for cut in result.cuts] == [1] and KEY[:12] not in stored(compressor)


def test_a_reference_names_its_call_without_storing_it():
    steps = [run("mysql -u root -phunter2 -e show", source(12)), run("cat private/copy.py", source(13))]
    [cut] = auto().compress(build(steps)).cuts
    assert "mysql -u root" in cut.text
    restarted = auto()
    assert restarted.hold(build([*steps, *small_steps(1)])).cuts == [cut]
    assert not any(word in stored(restarted) for word in ("mysql", "hunter2", "private"))


def test_the_characters_that_mark_blanks_may_be_in_an_output():
    steps = [run("make", f"{log(200)}\ufdd0 and \ufdd1\n{log(200, 'rest')}"), *small_steps(1)]
    [cut] = auto().compress(build(steps[:1])).cuts
    assert "\ufdd0 and \ufdd1\n" in cut.text and auto().compress(build(steps)).cuts == [cut]
