"""Decide what would have been sent, once the request has gone as it came."""

import logging

from attncompress.compressor import Options
from attncompress.errors import AttnCompressError, FormatError
from attncompress.history.text import digest
from attncompress.proxy.rewrite import Job, Rewriter
from attncompress.settings import RecallKind

log = logging.getLogger(__name__)


def shadow_of(owner: str) -> str:
    """Owns the decisions that were never sent, so that no real request can continue one."""
    return digest("shadow", owner)


def rehearse(job: Job, rewriter: Rewriter, recall: RecallKind) -> None:
    """Set `job.result`, as if the agent had this way to recall."""
    options = Options(owner=shadow_of(job.owner), recall=recall, at=job.arrived)
    decide = rewriter.hold if job.endpoint.kind == "compact" else rewriter.compress
    try:
        result = decide(job, **options)
    except FormatError:
        job.events["unreadable"] = 1
    except Exception as error:  # The request still has to be counted.
        log.warning("compression failed in shadow: %s", error, exc_info=not isinstance(error, AttnCompressError))
        job.events["failures"] = 1
    else:
        job.events["server_held"] = int(result.request.is_held_by_server)
        job.result = None if job.events["server_held"] else result
