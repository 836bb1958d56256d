"""Where a command finds originals. Agents wait for it, so it loads no compressor."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from attncompress.recall.tool import Expand
from attncompress.settings import load_settings
from attncompress.store import open_store
from attncompress.store.archive import Archive


@contextmanager
def expander(url: str | None, settings: dict[str, Any]) -> Iterator[Expand]:
    """From the server at this URL, or else from the store."""
    if url:
        from attncompress.recall.remote import expand_from

        yield partial(expand_from, url)
        return
    with closing(open_store(load_settings(**settings))) as store:
        yield partial(Archive(store).expand, "")
