"""Send a run's requests through a method, one by one."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any

from attncompress.billing.prices import Usage
from attncompress.compressor import Compressor
from attncompress.reading import Reader
from attncompress.replay.recorded import SECONDS_A_TURN
from attncompress.replay.scratch_store import ScratchStore
from attncompress.result import Result
from attncompress.settings import FIELDS, Settings, ignored_settings


def replay(
    bodies: Iterable[dict[str, Any]],
    format: str,
    model: str | None,
    settings: Settings,
    reader: Reader | None,
    times: Iterable[float] | None = None,
    provider: Callable[[Result], Usage] | None = None,
) -> Iterator[Result]:
    """It starts from an empty store of its own, and always waits for the scoring model, so it can be repeated.

    Only the gaps between `times` matter. `provider` counts each request, and the method is told the counts.
    """
    # Flags are shared by all rows, so those that this method ignores deserve no warning.
    unused: dict[str, Any] = {name: FIELDS[name].default for name in ignored_settings(settings)}
    own: dict[str, Any] = {"store": ScratchStore(), "deadline": None}
    with Compressor(reader=reader, **settings.model_dump() | unused | own) as compressor:
        shift = None
        for body, at in zip(bodies, times or count(0, SECONDS_A_TURN), strict=False):
            shift = time.time() - at if shift is None else shift
            result = compressor.compress(body, model=model, format=format, at=at + shift)
            if provider:
                compressor.record_reply(result, provider(result))
            yield result
