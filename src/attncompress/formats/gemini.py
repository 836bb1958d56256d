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
    name = "gemini"
    provider = "google"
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
        if any("type" in part for _, part in parts(message.get("parts"))):
            return "a part with a `type`"
        return None

    def events(self, message: Message, position: int) -> Iterator[Event]:
        if message.get("role") == "model":
            yield Said(text=_joined(message))
            for _, part in parts(message.get("parts")):
                call = _get(part, "functionCall")
                if isinstance(call, dict):
                    yield Said(call=make_call(call.get("name"), call.get("args") or {}), call_id=call.get("id"))
            return
        results_so_far = Counter[str]()
        for index, part in parts(message.get("parts")):
            key = _key_for(part, "functionResponse")
            result = part.get(key)
            if not isinstance(result, dict):
                continue
            name = str(result.get("name"))
            failed = bool(dig(result, "response", "error"))
            answers = (name, results_so_far[name])
            for text, path in strings_in(result.get("response"), (position, "parts", index, key, "response")):
                yield Returned(text=text, path=path, call_id=result.get("id"), failed=failed, answers=answers)
            results_so_far[name] += 1
        for index, text in _texts(message):
            yield UserText(text, (position, "parts", index, "text"))

    def user_message(self, text: str) -> Message:
        return {"role": "user", "parts": [{"text": text}]}

    def without_thinking(self, messages: Sequence[Message], body: Body) -> Iterator[Message]:
        """The messages unchanged: a call without its signature is a 400, and no edit is known to void a signature."""
        return iter(messages)

    def may_fold(self, model: str | None) -> bool:
        """Never: Google does not say that whole turns may be left out."""
        return False

    def counts_in(self, event: Any) -> Iterator[tuple[str, Any]]:
        counts = dig(event, "usageMetadata") or dig(event, "response", "usageMetadata")
        if isinstance(counts, dict):
            yield from counts.items()

    def usage(self, counts: Mapping[str, int]) -> Usage | None:
        if "promptTokenCount" not in counts:
            return None
        output = counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0)
        # A miss leaves the cached count out. The cache is best effort, so a miss does not show that there is none.
        return Usage(input=counts["promptTokenCount"], read=counts.get("cachedContentTokenCount"), output=output)

    def error(self, status: int, message: str) -> dict[str, Any]:
        return {"error": {"code": status, "message": message, "status": _ERRORS.get(status, "INVALID_ARGUMENT")}}

    def system(self, body: Body) -> str:
        given = _get(_unwrapped(body), "systemInstruction")
        if isinstance(given, str):
            return given
        return _joined(given) or super().system(body)

    def cached_tools(self, body: Body) -> str:
        return repr([_get(_unwrapped(body), name) for name in ("cachedContent", "tools")])

    def tools(self, body: Body) -> Iterator[Tool]:
        for _, entry in parts(_unwrapped(body).get("tools")):
            for _, function in parts(_get(entry, "functionDeclarations")):
                yield declared_tool(function)


def _unwrapped(body: Body) -> Body:
    """The request itself, which a Google login or a count of tokens wraps in another object."""
    return next((body[wrapper] for wrapper in _WRAPPERS if isinstance(body.get(wrapper), dict)), body)


def _texts(content: Any) -> Iterator[tuple[int, str]]:
    """The texts among a content's parts, with their positions. Thinking is left out."""
    for index, part in parts(dig(content, "parts")):
        if isinstance(part.get("text"), str) and not part.get("thought"):
            yield index, part["text"]


def _joined(content: Any) -> str:
    return "\n".join(text for _, text in _texts(content))


def _get(holder: Body, name: str) -> Any:
    return holder.get(_key_for(holder, name))


def _key_for(holder: Body, name: str) -> str:
    """The key under which an object holds a field. The API and its Python SDK take each name in snake case too."""
    return name if name in holder else _snake_case(name)


@cache
def _snake_case(name: str) -> str:
    return re.sub("(?=[A-Z])", "_", name).lower()
