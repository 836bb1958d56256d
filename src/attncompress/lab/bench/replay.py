"""Send a run's requests through a method, one by one."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from attncompress.compressor import Compressor
from attncompress.reading import Reader
from attncompress.result import Result
from attncompress.settings import Settings


def replay(
    bodies: Iterable[dict[str, Any]], format: str, model: str | None, settings: Settings, reader: Reader | None
) -> Iterator[Result]:
    """It starts from an empty store of its own, and always waits for the scoring model, so it can be repeated."""
    with TemporaryDirectory(prefix="attncompress-") as folder:
        own: dict[str, Any] = {"store": Path(folder, "store.db"), "store_limit_mb": 2**20, "deadline": None}
        with Compressor(reader=reader, **settings.model_dump() | own) as compressor:
            for body in bodies:
                yield compressor.compress(body, model=model, format=format)
