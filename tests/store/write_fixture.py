"""Write the stores that later releases must open: `python -m tests.store.write_fixture`.

Run it once for each new format version. A released format's files never change.
"""

import json
import tempfile
from pathlib import Path

from attncompress.store.base import FORMAT_VERSION
from tests import histories
from tests.store.redis_server import RedisServer
from tests.store.samples import compressor, request

FIXTURES = Path(__file__).parent / "fixtures"
CENTURY = 36_500
OWNER = "ann"


def fill(store):
    history = request(histories.log(200, newline="\r\n") + "設定 🚫", "ok")
    with compressor(store, store_days=CENTURY) as writer:
        result = writer.compress(history, owner=OWNER)
    [cut] = result.cuts
    return {"request": history, "sent": result.messages, "conversation": result.conversation, "id": cut.id}


def commands_that_rebuild(client):
    for key in sorted(client.keys()):
        match client.type(key):
            case b"string":
                command = [b"SET", key, client.get(key)]
            case b"hash":
                command = [b"HSET", key, *(part for pair in client.hgetall(key).items() for part in pair)]
            case b"set":
                command = [b"SADD", key, *client.smembers(key)]
            case b"zset":
                scored = client.zrange(key, 0, -1, withscores=True)
                command = [b"ZADD", key, *(part for member, score in scored for part in (b"%f" % score, member))]
        yield [part.decode("latin-1") for part in command]


if __name__ == "__main__":
    folder = FIXTURES / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    (folder / "expected.json").write_text(json.dumps(fill(folder / "store.db")) + "\n")
    with tempfile.TemporaryDirectory() as scratch, RedisServer(scratch) as server:
        fill(server.url)
        (folder / "redis.json").write_text(json.dumps(list(commands_that_rebuild(server.client))) + "\n")
