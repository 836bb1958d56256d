"""The routes of Google and AWS. Each request is put in the shape of Messages, so that one set of rules judges it."""

import json
import re
from urllib.parse import unquote

from starlette.responses import Response, StreamingResponse

from tests.mock_provider import aws_wire, gemini_wire
from tests.mock_provider.script import Rejected

_ROUTES = {
    "gemini": r"(?:/models/(?P<model>[^/:]+)|/v1internal):(?:streamG|g)enerateContent$",
    "vertex": r"/models/(?P<model>[^/:]+):(?:streamR|r)awPredict$",
    "bedrock": r"/model/(?P<model>[^/]+)/invoke(?:-with-response-stream)?$",
    "converse": r"/model/(?P<model>[^/]+)/converse(?:-stream)?$",
}


def route(path):
    return next((name for name, pattern in _ROUTES.items() if re.search(pattern, path)), None)


def as_messages(seen, body):
    model = re.search(_ROUTES[seen.cloud], seen.path)["model"]
    if seen.cloud in ("bedrock", "converse") and not aws_wire.is_authentic(seen):
        raise Rejected("The request signature we calculated does not match the signature you provided.")
    if seen.cloud in ("bedrock", "vertex") and ("model" in body or "anthropic_version" not in body):
        raise Rejected("The body must have anthropic_version, and no model.")
    if seen.cloud == "gemini":
        model, body = model or body["model"], gemini_wire.as_messages(body if model else body["request"])
    elif seen.cloud == "converse":
        body = aws_wire.as_messages(body)
    return {**body, "model": unquote(model)}


def from_aws(seen, message):
    whole = aws_wire.converse(message) if seen.cloud == "converse" else message
    if not seen.path.endswith("stream"):
        return Response(json.dumps(whole), media_type="application/json")
    frames = aws_wire.converse_frames(whole) if seen.cloud == "converse" else aws_wire.invoke_frames(seen, message)
    return _stream(seen, frames, aws_wire.STREAM)


def from_gemini(seen, reply):
    chunks = gemini_wire.chunks(seen, reply)
    chunks = [json.dumps({"response": chunk} if "/v1internal" in seen.path else chunk) for chunk in chunks]
    if ":stream" not in seen.path:
        return Response(chunks[-1], media_type="application/json")
    if "alt=sse" in seen.query:
        return _stream(seen, [f"data: {chunk}\r\n\r\n".encode() for chunk in chunks], "text/event-stream")
    return _stream(seen, [f"[{chunks[0]}".encode(), f",\r\n{chunks[1]}".encode(), b"]"], "application/json")


def _stream(seen, pieces, kind):
    seen.streamed = b"".join(pieces)

    async def send():
        for piece in pieces:
            yield piece

    return StreamingResponse(send(), media_type=kind)
