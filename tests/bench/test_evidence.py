import json

import pytest

from attncompress import formats
from attncompress.history.quotes import Items, items_in, missing
from attncompress.lab.bench.evidence import needed, share_kept
from tests.bench.runs import QUOTED, steps
from tests.histories import FORMATS, build, run, small_steps, source


def history(steps, format="chat", **rest):
    return formats.parse(build(steps, format, **rest), format).history


@pytest.mark.parametrize("gutter", ["", "    12\t", "12→", "12: ", "src/a-b.py:12:", "src/a.py-12-"])
def test_a_line_is_the_same_behind_any_line_number(gutter):
    assert items_in(f"{gutter}  total =  first + second\r\n").lines == {"total = first + second"}


def test_items_are_long_lines_unbroken_triples_and_names_that_are_not_prose():
    items = items_in("def read_rows(path):\n\n    maxRows = parse(utf8name)\n    return nothing\nx_y\n")
    assert items.lines == {"def read_rows(path):", "maxRows = parse(utf8name)"}
    assert items.names == {"read_rows", "maxRows", "utf8name"}
    assert ("def read_rows(path):", "maxRows = parse(utf8name)", "return nothing") in items.spans


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("options", "requests"), [({}, [2, 3, 4, 5, 6]), ({"tail": 2}, [3, 4, 5, 6]), ({"horizon": 1}, [6])]
)
def test_a_line_is_needed_by_the_requests_that_lead_up_to_its_quotation(format, options, requests):
    wanted = needed(history(steps(), format), **options)
    assert {turn: items.lines for turn, items in enumerate(wanted) if items} == dict.fromkeys(
        requests, frozenset([QUOTED])
    )


def test_what_the_agent_can_read_elsewhere_is_no_evidence():
    assert not any(needed(history(steps(), task=QUOTED)))
    read_again = [run("cat", source(9)), *small_steps(2), run("cat", source(9)), run(QUOTED, "ok")]
    assert [bool(items) for items in needed(history(read_again))] == [False, False, False, False, True]


def test_evidence_is_found_inside_json_wrapped_output():
    wrapped = json.dumps({"returncode": 0, "output": source(9)})
    assert needed(history([run("cat", wrapped), run(QUOTED, "ok")]))[1].lines == {QUOTED}


def test_a_gap_breaks_a_span_and_spares_its_lines():
    lines = source(1).splitlines(keepends=True)[1:4]
    lost = missing(items_in("".join(lines)), ["".join([lines[0], "[... cut ...]\n", *lines[1:]])])
    assert (len(lost.lines), len(lost.spans)) == (0, 1)


def test_the_score_averages_over_requests_and_then_over_kinds():
    wanted = [Items(lines=frozenset("ab"), names=frozenset("n")), Items(lines=frozenset("c")), Items()]
    lost = [Items(lines=frozenset("a"), names=frozenset("n")), Items(), Items()]
    assert share_kept(wanted, lost) == ((0.5 + 1) / 2 + 0) / 2
    assert share_kept([Items()], [Items()]) is None
