"""What the proxy and the adapters do when compression fails. Whatever has gone wrong, the request must go on."""

import logging
from typing import NamedTuple

from attncompress.compressor import Compressor, Payload
from attncompress.errors import AttnCompressError, FormatError
from attncompress.options import Options
from attncompress.pausing import is_paused
from attncompress.result import Result

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    result: Result | None
    """None means: send the request as it came."""
    error: Exception | None = None
    """What kept the request from being compressed."""

    @property
    def may_hold(self) -> bool:
        """Whether `hold_instead` could still give a result."""
        return self.result is None and not isinstance(self.error, FormatError)


def compress_or_hold(compressor: Compressor, payload: Payload, options: Options) -> Outcome:
    """Compress a request, or failing that repeat the earlier cuts, or failing that leave it. This never raises."""
    outcome = try_compress(compressor, payload, options)
    return hold_instead(compressor, payload, options, outcome.error) if outcome.may_hold else outcome


def try_compress(compressor: Compressor, payload: Payload, options: Options) -> Outcome:
    """The first step of `compress_or_hold`. While the user has paused us, it makes no new cut."""
    try:
        if is_paused():
            return Outcome(compressor.hold(payload, **options | {"_paused": True}))
        result = compressor.compress(payload, **options)
    except FormatError as error:
        log.warning("a request goes as it came: %s", error)
        return Outcome(None, error)
    except Exception as error:  # noqa: BLE001 - an agent must outlive our faults, and `hold_instead` logs this one.
        return Outcome(None, error)
    if result.stats.voids_reasoning:
        log.warning("an edit voids the model's earlier reasoning")
    return Outcome(result)


def hold_instead(compressor: Compressor, payload: Payload, options: Options, error: Exception | None) -> Outcome:
    """The second step of `compress_or_hold`, after the first has failed with this error."""
    traceback = None if isinstance(error, AttnCompressError | TimeoutError) else error
    try:
        result = compressor.hold(payload, **options)
    except Exception:
        log.warning("compression failed, so the request goes as it came: %s", error, exc_info=traceback)
        return Outcome(None, error)
    log.warning("compression failed, so only the earlier cuts are made: %s", error, exc_info=traceback)
    return Outcome(result, error)
