"""The store on Redis, shared by replicas on any number of machines. `redis.lua` describes the keys."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from attncompress.errors import SettingsError, StoreError
from attncompress.history.text import digest
from attncompress.store.base import FORMAT_VERSION, IDLE_SECONDS, TALLY_DETAIL_SECONDS, TALLY_SECONDS, Record, Tally

PREFIX = "attncompress:store:"
TIMEOUT_SECONDS = 2.0
REST_SECONDS = 2.0
"""After a timeout, calls fail at once for this long, so that one request does not wait several times."""

_LONGEST_LIFETIME = 1e12
"""The most seconds for which Redis is asked to keep a key. It refuses an expiry that overflows."""


class RedisStore:
    """A `Store` on a Redis server. Records and blobs go through a script, which makes each operation atomic."""

    def __init__(self, url: str, limit_bytes: int, lifetime_seconds: float) -> None:
        self.location, self._redis = _client(url)
        self._script = self._redis.register_script(files(__package__).joinpath("redis.lua").read_bytes())
        self._lifetime = min(lifetime_seconds, _LONGEST_LIFETIME)
        self._limit = limit_bytes
        self._resting_until = 0.0

    def records(self, owner: str, action_hashes: Sequence[str]) -> list[Record]:
        return [_record(*row) for row in self._run("records", owner, *dict.fromkeys(action_hashes))]

    def save(self, owner: str, record: Record, blobs: Mapping[str, bytes], *, replace: bool = False) -> Record:
        # The first try names the blobs but sends no data. The script answers with those that the conversation lacks.
        missing: set[str] = set()
        while True:
            arguments: list[str | bytes | float] = [record.action_hash, record.key, record.conversation, record.body]
            arguments += [int(replace), self._lifetime, self._limit, IDLE_SECONDS]
            for key, data in blobs.items():
                arguments += [key, b"+" + data if key in missing else b"-"]
            outcome, detail = self._run("save", owner, *arguments)
            if outcome == b"full":
                raise StoreError(f"the store {self.location} is full of conversations in use; raise store_limit_mb")
            if outcome == b"standing":
                return _record(*detail)
            if outcome != b"missing":
                return record
            missing.update(key.decode() for key in detail)

    def blobs(self, owner: str, keys: Sequence[str]) -> dict[str, bytes]:
        return {key.decode(): data for key, data in self._run("blobs", owner, *keys)}

    def latest(self, owner: str, conversation: str) -> Record | None:
        rows = self._run("latest", owner, conversation)
        return _record(*rows[0]) if rows else None

    def add_to_tally(self, owner: str, tally: Tally) -> None:
        # Each count is kept twice: by conversation for a week, and in the day's sum for a year.
        kinds = (("detail", tally.conversation, TALLY_DETAIL_SECONDS), ("sum", "", TALLY_SECONDS))
        with self._as_store_errors(), self._redis.pipeline() as transaction:
            for kind, conversation, seconds in kinds:
                key = f"{PREFIX}tally:{digest(owner)}:{tally.day}:{kind}"
                for name, value in tally.counts.items():
                    if kind == "detail" or ":" not in name:
                        transaction.hincrbyfloat(key, json.dumps([conversation, name]), float(value))
                transaction.expire(key, seconds)
            transaction.execute()

    def tallies(self, owner: str | None) -> list[Tally]:
        found: list[Tally] = []
        with self._as_store_errors():
            pattern = f"{PREFIX}tally:{'*' if owner is None else digest(owner)}:*:sum"
            for key in sorted({key.decode() for key in self._redis.scan_iter(pattern, count=10_000)}):
                stem = key.removesuffix(":sum")
                counts: dict[str, dict[str, float]] = defaultdict(dict)
                # The day's sum stands in once the counts by conversation have expired.
                fields = self._redis.hgetall(f"{stem}:detail") or self._redis.hgetall(key)
                for field, value in fields.items():
                    conversation, name = json.loads(field)
                    counts[conversation][name] = float(value)
                day = stem.removeprefix(PREFIX).split(":", 2)[2]
                found += [Tally(day, conversation, counts[conversation]) for conversation in sorted(counts)]
        return found

    def purge(self) -> int:
        with self._as_store_errors():
            keys = set(self._redis.scan_iter(f"{PREFIX}*", count=10_000))
            if keys:
                self._redis.unlink(*keys)
        return sum(key.startswith(f"{PREFIX}data:".encode()) for key in keys)

    def size(self) -> int:
        return int(self._run("size", ""))

    def close(self) -> None:
        self._redis.close()

    def _run(self, operation: str, owner: str, *arguments: str | bytes | float) -> Any:
        """Run one of the operations in `redis.lua`."""
        with self._as_store_errors():
            return self._script(args=(operation, PREFIX, FORMAT_VERSION, digest(owner), time.time(), *arguments))

    @contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        """Turn the client's errors into `StoreError`s that say what to do and hold no password."""
        store = f"the store {self.location}"
        if time.monotonic() < self._resting_until:
            raise StoreError(f"{store} does not answer")
        try:
            yield
        except redis.TimeoutError:
            self._resting_until = time.monotonic() + REST_SECONDS
            raise StoreError(f"{store} does not answer") from None
        except redis.AuthenticationError:
            raise StoreError(f"{store} refused the user name or password") from None
        except (redis.RedisError, ValueError) as error:
            raise StoreError(f"{store} {_problem(error)}") from None


def _problem(error: Exception) -> str:
    """What is wrong with the store, as the rest of a sentence that starts with its name."""
    text = str(error).partition(" script: ")[0]
    if text.startswith("FORMAT "):
        return f"has format {text.split()[1]}; upgrade attncompress to open it"
    if isinstance(error, redis.exceptions.OutOfMemoryError):
        return "is full; raise Redis's maxmemory, or lower store_limit_mb"
    if isinstance(error, ValueError) or "WRONGTYPE" in text or "user_script" in text:
        return "is damaged; `attncompress purge` empties it"
    if "unknown command" in text:
        # Such a reply quotes the command, which may be the one with the password.
        return "is not a Redis of version 6 or later with scripting"
    return f"cannot be used: {text}"


def _client(url: str) -> tuple[str, Any]:
    """The URL without its credentials, and a client that has not connected yet."""
    try:
        parts = urlsplit(url)
        database = parts.path.strip("/") if parts.scheme != "unix" else ""
        if "@" in parts.path + parts.query + parts.fragment or (database and not database.isdecimal()):
            raise ValueError
        client = redis.Redis.from_url(
            url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS, retry=Retry(NoBackoff(), 0)
        )
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # An unknown option would otherwise fail on first use.
    except (ValueError, TypeError, redis.RedisError):
        # The parser's own message may quote a part of the password.
        raise SettingsError(
            "setting store is not a valid Redis URL: write redis://[USER:PASSWORD@]HOST:PORT/DB, "
            "with the password percent-encoded"
        ) from None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}", client


def _record(action_hash: bytes, key: bytes, conversation: bytes, body: bytes) -> Record:
    return Record(action_hash.decode(), key.decode(), conversation.decode(), body)
