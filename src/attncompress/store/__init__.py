"""Where originals and decisions are kept."""

import re

from attncompress.errors import SettingsError
from attncompress.settings import Settings
from attncompress.store.base import DAY, Store
from attncompress.store.sqlite import SqliteStore

REDIS_SCHEMES = ("redis://", "rediss://", "unix://")


def open_store(settings: Settings) -> Store:
    """The store that the settings name. Nothing is created or contacted until it is first used."""
    limit_bytes = int(settings.store_limit_mb * 2**20)
    lifetime_seconds = settings.store_days * DAY
    if settings.store.startswith(REDIS_SCHEMES):
        try:
            from attncompress.store.redis import RedisStore
        except ModuleNotFoundError as error:
            raise SettingsError("a Redis store needs the extra `redis`: pip install '.[redis]'") from error
        return RedisStore(settings.store, limit_bytes, lifetime_seconds)
    # A mistyped URL must not become a file, least of all one that is named after its password.
    if re.match(r"\s*[\w+]{2,}:/|:memory:$", settings.store):
        raise SettingsError(f"setting store must be a file's path or start with {', '.join(REDIS_SCHEMES)}")
    return SqliteStore(settings.store, limit_bytes, lifetime_seconds)
