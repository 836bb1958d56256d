"""The clouds' own servers. A region may come from a request, so it must not be able to name another host."""

import re

GEMINI = "https://generativelanguage.googleapis.com"
CODE_ASSIST = "https://cloudcode-pa.googleapis.com"

_AWS_REGION = re.compile(r"[a-z]{2}(?:-[a-z]+){1,2}-\d{1,2}")
_GOOGLE_REGION = re.compile(r"[a-z]+-[a-z]+\d{1,2}")
_LOCATION = re.compile(r"/projects/[^/]+/locations/([^/]+)/")


def bedrock(region: str) -> str | None:
    return f"https://bedrock-runtime.{region}.amazonaws.com" if _AWS_REGION.fullmatch(region) else None


def vertex(location: str) -> str | None:
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com" if _GOOGLE_REGION.fullmatch(location) else None


def google(path: str) -> str | None:
    """The one of Google's servers that has this route."""
    if located := _LOCATION.search(path):
        return vertex(located[1])
    return vertex("global") if "/publishers/" in path else CODE_ASSIST if "/v1internal" in path else GEMINI
