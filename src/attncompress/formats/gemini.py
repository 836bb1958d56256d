"""Gemini's generateContent: on Google's API, on Vertex, and in the wrapper that Google logins use."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

from attncompress.billing.prices import Usage
from attncompress.formats.api import Api, Body, EndpointKind, Tool, declared_tool
from attncompress.formats.events import Event, Returned, Said, UserText, dig, make_call, parts
from attncompress.formats.wrapped import strings_in
from attncompress.history.turns import Message

_WRAPPERS = ("request", "generateContentRequest")
_METHOD = r"(?:/models/(?P<model>[^/:]+)|/(?:endpoints|tunedModels)/[^/:]+|/v1internal):"
_ERRORS = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 502: "UNAVAILABLE", 503: "UNAVAILABLE"}


class Gemini(Api):
    name, provider = "gemini", "google"
    places = (("contents",), *((wrapper, "contents") for wrapper in _WRAPPERS))
    routes: ClassVar[Mapping[str, EndpointKind]] = {
        f"{_METHOD}(?:generateContent|streamGenerateContent)": "reply",
        f"{_METHOD}countTokens": "count",
    }

    def recognises(self, messages: Sequence[Message], body: Body) -> bool:
        return any("parts" in message and "content" not in message for message in messages)

    def foreign(self, message: Message) -> str | None:
        if "parts" not in message and ("content" in message or "role" not in message):
            return "no `parts`"
        return "a part with a `type`" if any("type" in part for _, part in parts(message.get("parts"))) else None

    def events(self, message: Message, position: int) -> Iterator[Event]:
        if message.get("role") == "model":
            yield Said("\n".join(text for _, text in _texts(message)))
            for _, part in parts(message.get("parts")):
                if isinstance(call := _get(part, "functionCall"), dict):
                    yield Said(call=make_call(call.get("name"), call.get("args") or {}), call_id=call.get("id"))
            return
        answered = Counter[str]()
        for index, part in parts(message.get("parts")):
            key = _spelled(part, "functionResponse")
            if isinstance(result := part.get(key), dict):
                name, failed = str(result.get("name")), bool(dig(result, "response", "error"))
                for text, path in strings_in(result.get("response"), (position, "parts", index, key, "response")):
                    yield Returned(text, path, result.get("id"), failed, (name, answered[name]))
                answered[name] += 1
        yield from (UserText(text, (position, "parts", index, "text")) for index, text in _texts(message))

    def user_message(self, text: str) -> Message:
        return {"role": "user", "parts": [{"text": text}]}

    def without_thinking(self, messages: Sequence[Message], body: Body) -> Iterator[Message]:
        """It all stays: a call without its signature is a 400, and no edit is known to void one."""
        return iter(messages)

    def counts_in(self, event: Any) -> Iterator[tuple[str, Any]]:
        counts = dig(event, "usageMetadata") or dig(event, "response", "usageMetadata")
        return iter(counts.items() if isinstance(counts, dict) else ())

    def usage(self, counts: Mapping[str, int]) -> Usage | None:
        if "promptTokenCount" not in counts:
            return None
        output = counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0)
        # A miss leaves the count out. The cache is best effort, so that does not show that there is none.
        return Usage(counts["promptTokenCount"], counts.get("cachedContentTokenCount"), 0, output)

    def error(self, status: int, message: str) -> dict[str, Any]:
        return {"error": {"code": status, "message": message, "status": _ERRORS.get(status, "INVALID_ARGUMENT")}}

    def system(self, body: Body) -> str:
        given = _get(_unwrapped(body), "systemInstruction")
        return given if isinstance(given, str) else "\n".join(text for _, text in _texts(given)) or super().system(body)

    def cached_tools(self, body: Body) -> str:
        return repr([_get(_unwrapped(body), name) for name in ("cachedContent", "tools")])

    def tools(self, body: Body) -> Iterator[Tool]:
        for _, entry in parts(_unwrapped(body).get("tools")):
            yield from (declared_tool(function) for _, function in parts(_get(entry, "functionDeclarations")))


def _unwrapped(body: Body) -> Body:
    return next((body[wrapper] for wrapper in _WRAPPERS if isinstance(body.get(wrapper), dict)), body)


def _texts(content: Any) -> Iterator[tuple[int, str]]:
    for index, part in parts(dig(content, "parts")):
        if isinstance(part.get("text"), str) and not part.get("thought"):
            yield index, part["text"]


def _get(holder: Body, name: str) -> Any:
    return holder.get(_spelled(holder, name))


def _spelled(holder: Body, name: str) -> str:
    """The API and its Python SDK take each field in snake case too."""
    return name if name in holder else _snake_case(name)


@cache
def _snake_case(name: str) -> str:
    return re.sub("(?=[A-Z])", "_", name).lower()
