"""What the user could change to pay less, the largest saving first."""

from collections import defaultdict
from collections.abc import Iterator

from attncompress.display.words import dollars, plural
from attncompress.spend.context import TOOL_OUTPUT
from attncompress.spend.rules import CLAUDE_CODE, CODEX, GEMINI_CLI, OPENCODE, TRIM_PREFIX
from attncompress.spend.tip import Tip
from attncompress.spend.totals import ClientTotals, SpendTotals
from attncompress.spend.unused import tips_on_extras
from attncompress.spend.what_if import WhatIf

MOST_COMMANDS = 3
"""Advice is given on this many of each client's dearest commands. `--by tool` lists them all."""
LEAST_USD = 1e-6
"""A smaller saving is an error of rounding."""

_PROGRAMS = {CLAUDE_CODE: "claude", CODEX: "codex", GEMINI_CLI: "gemini", OPENCODE: "opencode"}
_RULES_FILES = {CLAUDE_CODE: "CLAUDE.md", CODEX: "AGENTS.md", GEMINI_CLI: "GEMINI.md", OPENCODE: "AGENTS.md"}
_READING_TOOLS = ("Read", "read", "read_file")
_SHORTER_OUTPUT = {
    ("git diff", "git show"): "Run {command} with --stat first, then on single files.",
    ("git log",): "Run git log with --oneline -n 20.",
    ("git status",): "Run git status with --short.",
    ("rg", "grep", "git grep"): "Run {command} with -l first, then on single files.",
    ("pytest",): "Run pytest with -q --tb=short.",
    ("cargo test", "cargo build", "cargo check", "cargo clippy"): "Run {command} with -q.",
    ("go test",): "Run go test without -v.",
    ("cat", "sed", "nl", *_READING_TOOLS): "Search first, then read at most 100 lines at a time.",
    ("ls", "find", "tree"): "Run {command} on one folder at a time.",
}
"""For some commands, an instruction that makes the agent ask for less output."""


def advise(totals: SpendTotals, *, auto: WhatIf | None) -> list[Tip]:
    """Every change that would have saved money, the largest first."""
    tips: list[Tip] = []
    for client, sums in totals.clients.items():
        on_extras = list(tips_on_extras(client, sums))
        tips += on_extras
        tips += _tips_from_rules(client, sums, names_unused=bool(on_extras))
        tips += _tips_on_commands(client, sums)
    if auto:
        tips.append(_tip_to_compress(totals, auto))
    return sorted((tip for tip in tips if tip.saved_usd > LEAST_USD), key=lambda tip: -tip.saved_usd)


def _tips_from_rules(client: str, sums: ClientTotals, *, names_unused: bool) -> Iterator[Tip]:
    for rule, usd in sums.savings.items():
        if rule is TRIM_PREFIX and names_unused:
            continue  # The other advice says exactly what to trim.
        yield Tip(
            action=rule.action,
            client=client,
            setting=rule.setting_for(client) or "",
            where=rule.files.get(client),
            saved_usd=usd,
            caveat=rule.caveat,
            basis=rule.basis,
        )


def _tips_on_commands(client: str, sums: ClientTotals) -> Iterator[Tip]:
    usd_by_command: dict[str, float] = defaultdict(float)
    for (part, label), usd in sums.parts.items():
        tool, _, program = label.partition(": ")
        if part == TOOL_OUTPUT and (program or tool in _READING_TOOLS):
            usd_by_command[program or tool] += usd
    dearest = sorted(usd_by_command.items(), key=lambda pair: -pair[1])
    for command, usd in dearest[:MOST_COMMANDS]:
        yield Tip(
            action=f"Halve the output of {command}",
            client=client,
            setting=_instruction_for(command),
            where=_RULES_FILES.get(client, "the agent's prompt"),
            saved_usd=usd / 2,
            caveat="The agent may need more calls to see enough.",
            basis=f"Half of the {dollars(usd)} that its output cost. How much an instruction removes varies.",
        )


def _instruction_for(command: str) -> str:
    for commands, instruction in _SHORTER_OUTPUT.items():
        if command in commands:
            return instruction.format(command=command)
    return f"Filter the output of {command} to the lines that you need."


def _tip_to_compress(totals: SpendTotals, auto: WhatIf) -> Tip:
    clients = {session.client for session in totals.sessions.values() if not session.is_compressed}
    client = clients.pop() if len(clients) == 1 else None
    if client is None:
        setting = "attncompress wrap AGENT"
    elif client in _PROGRAMS:
        setting = f"attncompress wrap {_PROGRAMS[client]}"
    else:
        setting = "attncompress serve"
    return Tip(
        action="Cut old tool output",
        client=client,
        setting=setting,
        saved_usd=auto.saved_usd,
        caveat="A replay cannot see the extra steps that an agent may take.",
        basis=f"Simulated by replaying {auto.replayed:,} of {plural(auto.conversations, 'run')}, net of look-ups.",
    )
