"""Where originals and decisions are kept."""

from attncompress.settings import Settings
from attncompress.store.base import Store
from attncompress.store.sqlite import SqliteStore


def open_store(settings: Settings) -> Store:
    return SqliteStore(settings.store, int(settings.store_limit_mb * 2**20), settings.store_days * 86400)
