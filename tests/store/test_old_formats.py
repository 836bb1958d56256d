"""An upgrade in the middle of a conversation must change no byte of it and lose no original."""

import json
import shutil

import pytest

from attncompress.store.base import FORMAT_VERSION
from tests.store.samples import compressor
from tests.store.write_fixture import FIXTURES, OWNER


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_store_from_every_release_opens(place, version):
    folder = FIXTURES / f"format-{version}"
    expected = json.loads((folder / "expected.json").read_text())
    if hasattr(place, "client"):
        for command in json.loads((folder / "redis.json").read_text()):
            place.client.execute_command(*(part.encode("latin-1") for part in command))
    else:
        place.path.parent.mkdir()
        shutil.copy(folder / "store.db", place.path)
    reply = [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Thanks."}]
    with compressor(place.address) as upgraded:
        assert upgraded.expand(expected["id"], owner=OWNER) == expected["request"][3]["content"]
        assert [cut.id for cut in upgraded.cuts_of(expected["conversation"], owner=OWNER)] == [expected["id"]]
        assert upgraded.hold(expected["request"] + reply, owner=OWNER).messages == expected["sent"] + reply
