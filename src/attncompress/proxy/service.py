"""The library over HTTP, for agents in other languages."""

from dataclasses import asdict
from typing import Any, cast

from anyio.to_thread import run_sync
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from attncompress import formats
from attncompress.compressor import Compressor
from attncompress.cuts.excerpt import parse_lines
from attncompress.errors import FormatError, RecallError, UnknownIdError
from attncompress.history.prompts import RequestKind
from attncompress.history.text import to_bytes
from attncompress.options import Options
from attncompress.proxy import bodies
from attncompress.proxy.access import viewer
from attncompress.proxy.apis import Endpoint, Refusal
from attncompress.proxy.rewrite import Job, Rewriter
from attncompress.settings import Edits, Folding, RecallKind, Thinking

PRIVATE = {"cache-control": "no-store", "referrer-policy": "no-referrer", "x-content-type-options": "nosniff"}


class _Query(BaseModel):
    """The options that a caller may state in the query. The owner is not among them: the token decides that."""

    model_config = ConfigDict(extra="forbid")

    model: str | None = None
    format: str | None = None
    recall: RecallKind | None = None
    recall_name: str | None = Field(None, max_length=200)
    edits: Edits | None = None
    thinking: Thinking | None = None
    fold: Folding | None = None
    breakpoints: bool | None = None
    kind: RequestKind | None = None
    too_long: int = Field(0, ge=0)
    dry_run: bool = False


class Service:
    """The routes /v1/compress and /v1/expand."""

    def __init__(self, compressor: Compressor, rewriter: Rewriter) -> None:
        self._compressor = compressor
        self._rewriter = rewriter

    async def compress(self, request: Request) -> Response:
        job = await run_sync(_open, request, await bodies.read(request))
        await self._rewriter.decide(job)
        if job.events["server_held"]:
            raise Refusal(400, "the provider holds this history, so it cannot be compressed")
        result = job.result
        if result is None:
            raise Refusal(503, "compression failed; send the request as it is")
        answer = {
            "messages": result.messages,
            "cuts": [{"id": cut.id, "turn": cut.slot[0], "kept": cut.kept} for cut in result.cuts],
            "folds": [{"id": fold.id, "start": fold.start, "end": fold.end} for fold in result.folds],
            "stats": {**asdict(result.stats), "failed": bool(job.events["failures"])},
            "format": result.format,
            "conversation": result.conversation,
        }
        return Response(await run_sync(bodies.dump, answer), media_type="application/json")

    def expand(self, request: Request) -> Response:
        owner = viewer(request)
        query = request.query_params
        try:
            start, end = parse_lines(query.get("lines") or None)
            text = self._compressor.expand(
                request.path_params["id"],
                start=start,
                end=end,
                pattern=query.get("pattern"),
                paged=query.get("paged") == "true",
                owner=owner,
            )
        except UnknownIdError as error:
            raise Refusal(404, str(error)) from None
        except RecallError as error:
            raise Refusal(400, str(error)) from None
        return Response(to_bytes(text), headers=PRIVATE, media_type="text/plain")


def _open(request: Request, data: bytes) -> Job:
    """The job for a call of /v1/compress. A wrong query or body is refused."""
    try:
        query = _Query.model_validate(dict(request.query_params))
    except ValidationError as error:
        problem = error.errors()[0]
        raise Refusal(400, f"query parameter {problem['loc'][0]!r}: {problem['msg']}") from None
    data = bodies.decode(data, request.headers.get("content-encoding", ""))
    body: Any = bodies.load(data)
    try:
        format = formats.parse(body, query.format).format
    except FormatError as error:
        raise Refusal(400, "the request body is not JSON" if body is None else str(error)) from None
    chosen = cast(Options, query.model_dump(exclude_none=True))
    endpoint = Endpoint(api=formats.APIS[format], kind="reply")
    return Job(endpoint=endpoint, owner=request.state.owner, data=data, body=body, chosen=chosen)
