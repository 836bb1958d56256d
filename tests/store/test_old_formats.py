"""An upgrade in the middle of a conversation must change no byte of it and lose no original."""

import json
import shutil

import pytest

from attncompress.store.base import FORMAT_VERSION
from tests.store.samples import compressor
from tests.store.write_fixture import FIXTURES, OWNER

REPLY = [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Thanks."}]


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
    with compressor(place.address) as upgraded:
        assert upgraded.expand(expected["id"], owner=OWNER) == expected["request"][3]["content"]
        assert [cut.id for cut in upgraded.cuts_of(expected["conversation"], owner=OWNER)] == [expected["id"]]
        assert upgraded.hold(expected["request"] + REPLY, owner=OWNER).messages == expected["sent"] + REPLY


@pytest.fixture
def fewer_secrets(tmp_path):
    """A store from a release that knew `API_KEY=` and not `<password>`, and the conversation in it.

    Its outputs hold one or both. They were cut with and without line numbers, left whole, and referred to.
    """
    folder = FIXTURES / "fewer-secrets"
    store = shutil.copy(folder / "store.db", tmp_path / "old.db")
    return str(store), json.loads((folder / "expected.json").read_text())


def as_it_was(messages):
    return messages


def with_a_new_system_prompt(messages):
    return [{"role": "system", "content": "It is Tuesday."}, *messages[1:]]


def compacted(messages):
    return [messages[0], {"role": "user", "content": "A summary."}, *messages[4:]]


@pytest.mark.parametrize("change", [as_it_was, with_a_new_system_prompt, compacted])
def test_a_conversation_goes_on_although_more_secrets_are_found_in_it(fewer_secrets, change):
    store, old = fewer_secrets
    for replies in (REPLY, REPLY * 2):
        with compressor(store) as upgraded:
            result = upgraded.hold(change(old["request"]) + replies, owner=OWNER)
            assert result.messages == change(old["sent"]) + replies
            assert {id: upgraded.expand(id, owner=OWNER) for id in old["originals"]} == old["originals"]


def test_originals_with_earlier_ids_are_stored_again_after_a_purge(fewer_secrets):
    store, old = fewer_secrets
    with compressor(store) as upgraded:
        upgraded.hold(old["request"] + REPLY, owner=OWNER)
        upgraded.store.purge()
        assert upgraded.hold(old["request"] + REPLY * 2, owner=OWNER).messages == old["sent"] + REPLY * 2
        assert {id: upgraded.expand(id, owner=OWNER) for id in old["originals"]} == old["originals"]
