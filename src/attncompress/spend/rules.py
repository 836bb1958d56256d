"""The changes to a client's settings whose saving can be simulated for any conversation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from attncompress.logs import claude_code, codex, gemini_cli, opencode
from attncompress.spend import savings
from attncompress.spend.split import Charge

CLAUDE_CODE = claude_code.NAME
CODEX = codex.NAME
GEMINI_CLI = gemini_cli.NAME
OPENCODE = opencode.NAME

CODEX_CONFIG = "~/.codex/config.toml"
OPENCODE_CONFIG = "opencode.json"


@dataclass(frozen=True, kw_only=True, eq=False)
class Rule:
    """A change that a user can make, and the way to work out what it would have saved."""

    action: str
    caveat: str
    """What the user gives up."""
    basis: str
    """Where the dollars come from."""
    saving: Callable[[Sequence[Charge]], float]
    """The dollars saved in one conversation."""
    settings: Mapping[str, str]
    """What to set or type, by client."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The file that the setting goes in, by client. A command or a variable has none."""
    other_clients: str | None = None
    """What to do in a client that `settings` lacks. None if the rule is not for those."""

    def setting_for(self, client: str) -> str | None:
        return self.settings.get(client, self.other_clients)


TRIM_PREFIX = Rule(
    action="Trim the prefix by 10%",
    caveat="The agent loses the tools and rules that you take out.",
    basis="A tenth of what the prefix cost. Switch off tools that you do not use, and shorten your rules file.",
    saving=savings.with_smaller_prefix,
    settings={
        CLAUDE_CODE: "/context, then /mcp",
        CODEX: "mcp_servers.NAME.enabled = false",
        OPENCODE: "mcp.NAME.enabled: false",
    },
    files={CODEX: CODEX_CONFIG, OPENCODE: OPENCODE_CONFIG},
)

RULES = (
    Rule(
        action="Cache for an hour",
        caveat="Every write costs more, so it pays only while you pause as often.",
        basis="Simulated: the misses after pauses of 5 to 60 minutes, less the dearer writes.",
        saving=savings.with_longer_cache,
        settings={CLAUDE_CODE: "ENABLE_PROMPT_CACHING_1H=1"},
    ),
    Rule(
        action="Cache for five minutes",
        caveat="After any longer pause, the whole history is written again.",
        basis="Simulated: the cheaper writes, less the misses after pauses of 5 to 60 minutes.",
        saving=savings.with_shorter_cache,
        settings={CLAUDE_CODE: "FORCE_PROMPT_CACHING_5M=1"},
    ),
    Rule(
        action="Turn prompt caching on",
        caveat="The cause may be a gateway that drops caching or does not report it.",
        basis="Simulated: the conversations in which nothing was cached, with a five-minute cache.",
        saving=savings.with_caching,
        settings={CLAUDE_CODE: "unset DISABLE_PROMPT_CACHING"},
        other_clients="Use an endpoint that caches; Claude needs cache_control in each request",
    ),
    Rule(
        action="Switch models between sessions",
        caveat="The new session knows nothing of the old one.",
        basis="What the misses after a change of model cost. Each model has its own cache.",
        saving=savings.without_model_switches,
        settings={
            CLAUDE_CODE: "/clear, then /model",
            CODEX: "/new, then /model",
            GEMINI_CLI: "/clear, then /model",
            OPENCODE: "/new, then /models",
        },
        other_clients="Keep one model for a whole session",
    ),
    Rule(
        action=f"Compact at {savings.COMPACT_AT_TOKENS // 1000}k tokens",
        caveat="A summary loses detail.",
        basis=(
            f"Simulated: each compaction writes {savings.SUMMARY_TOKENS:,} tokens, "
            f"and {savings.REREAD_TOKENS:,} are read again."
        ),
        saving=savings.with_earlier_compaction,
        settings={
            CLAUDE_CODE: f"CLAUDE_CODE_AUTO_COMPACT_WINDOW={savings.COMPACT_AT_TOKENS}",
            CODEX: f"model_auto_compact_token_limit = {savings.COMPACT_AT_TOKENS}",
        },
        files={CODEX: CODEX_CONFIG},
    ),
    Rule(
        action="Start anew after breaks",
        caveat="The new session knows nothing of the old one.",
        basis="What it cost to send old history again after more than an hour.",
        saving=savings.with_fresh_starts,
        settings={CLAUDE_CODE: "/clear", CODEX: "/new", GEMINI_CLI: "/clear", OPENCODE: "/new"},
    ),
    Rule(
        action="Think 25% less",
        caveat="Hard tasks may be done worse.",
        basis="A quarter of what thinking cost. How much a lower effort removes varies.",
        saving=savings.with_less_thinking,
        settings={CLAUDE_CODE: "/effort, one step lower", CODEX: "model_reasoning_effort, one step lower"},
        files={CODEX: CODEX_CONFIG},
    ),
    TRIM_PREFIX,
)
