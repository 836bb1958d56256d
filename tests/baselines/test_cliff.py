import json
import sys

import pytest

from attncompress import Compressor, SettingsError, formats
from tests.histories import FORMATS, build, log, run

STEPS = [run(f"make job{n}", log(200, f"job{n}")) for n in range(8)]


@pytest.mark.parametrize("format", FORMATS)
def test_over_its_threshold_old_turns_become_a_summary_of_their_calls(format):
    pytest.importorskip("cliffcompaction")
    messages = build(STEPS, format)
    assert Compressor(method="cliff").compress(messages).messages == messages
    threshold = formats.parse(messages).history.tokens
    sent = Compressor(method="CliffCompaction", max_context=threshold).compress(messages).messages
    history = formats.parse(sent).history
    assert [output.text for output in history.outputs] == [log(200, f"job{n}") for n in (5, 6, 7)]
    assert "make job4" in history.task and json.dumps(log(200, "job4")) not in json.dumps(sent)


def test_without_its_package_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cliffcompaction.config", None)
    with pytest.raises(SettingsError, match="extra `cliff`"):
        Compressor(method="cliff")
