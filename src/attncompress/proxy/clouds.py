"""The clouds' own servers. A region may come from a request, so it must not be able to name another host."""

import re

GEMINI = "https://generativelanguage.googleapis.com"
CODE_ASSIST = "https://cloudcode-pa.googleapis.com"

_AWS_REGION = re.compile(r"[a-z]{2}(?:-[a-z]+){1,2}-\d{1,2}")
_GOOGLE_REGION = re.compile(r"[a-z]+-[a-z]+\d{1,2}")
_LOCATION = re.compile(r"/projects/[^/]+/locations/([^/]+)/")


def bedrock(region: str) -> str | None:
    """The base URL of Bedrock in a region, or None if that is not a region's name."""
    return f"https://bedrock-runtime.{region}.amazonaws.com" if _AWS_REGION.fullmatch(region) else None


def vertex(location: str) -> str | None:
    """The base URL of Vertex in a location, or None if that is not a location's name."""
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com" if _GOOGLE_REGION.fullmatch(location) else None


def google(path: str) -> str | None:
    """The base URL of the Google server that has this route, or None if the route names an invalid location."""
    location = _LOCATION.search(path)
    if location:
        return vertex(location[1])
    if "/publishers/" in path:
        return vertex("global")
    if "/v1internal" in path:
        return CODE_ASSIST
    return GEMINI
