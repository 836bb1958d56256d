"""What Claude Code turns off when its base URL is not Anthropic's: restored by a variable, or told to the user."""

from attncompress.clients.address import direct
from attncompress.clients.claude_release import Release
from attncompress.clients.launch import Launch

API_URL = "https://api.anthropic.com"
HAIKU_MODEL = "ANTHROPIC_DEFAULT_HAIKU_MODEL"
STREAMED_INPUTS = "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING"
HINT_HEADERS = {"CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"}
"""Asks for the headers by which the proxy tells side requests from the main conversation."""

KEEPS_TOOL_SEARCH_FROM = (2, 1, 304)
KEEPS_LONG_WINDOW_FROM = (2, 1, 285)


def is_anthropic(url: str) -> bool:
    """Whether a base URL leads to Anthropic's own API. With any other, the user never had these features."""
    return direct(url).rstrip("/").removesuffix("/v1") == API_URL


def restoring_variables(release: Release) -> dict[str, str]:
    """The variables that make this release behave behind a proxy as it does with Anthropic's own API."""
    # Without a Haiku model, the main model reads fetched pages and writes titles.
    variables = {HAIKU_MODEL: release.haiku, STREAMED_INPUTS: "1"}
    if release.version is None or release.version < KEEPS_TOOL_SEARCH_FROM:
        variables["ENABLE_TOOL_SEARCH"] = "true"
    return variables


def losses(launch: Launch, release: Release) -> list[str]:
    """A line for the user on each feature that this run loses and no variable restores."""
    lines = []
    if not launch.has("-p", "--print"):
        lines.append("Remote Control is off under wrap, as behind any proxy")
    if release.version is not None and release.version < KEEPS_LONG_WINDOW_FROM:
        lines.append(
            "behind a proxy, this old Claude Code may take a 1M context window for 200k and compact early; "
            "run `claude update`"
        )
    return lines
