"""Recognise calls that bring instructions, a subagent's report or the user's answer, by their words, in any client."""

import re
from typing import Any

from attncompress.history.shell import Command

# A tool with one of these words in its name always counts.
_SURE_WORDS = {
    "skill", "skills", "todo", "todos", "todowrite", "todoread", "subagent", "subagents", "microagent", "delegate",
    "delegation", "handoff", "question", "clarify", "toolsearch", "requestuserinput", "slashcommand", "instruction",
    "instructions", "guidelines", "guidance", "conventions", "onboarding", "playbook", "elicit",
}  # fmt: skip
# Other tools have these words too, as terraform_plan does. They count only among generic words.
_COMMON_WORDS = {"plan", "task", "tasks", "agent", "agents", "ask", "goal", "rules", "memory", "prompt"}
_GENERIC_WORDS = {
    "create", "get", "set", "update", "list", "read", "write", "new", "run", "start", "stop", "spawn", "wait", "close",
    "resume", "send", "fetch", "enter", "exit", "mode", "output", "result", "done", "tracker", "tool", "user", "human",
    "followup", "sub", "to", "for", "mcp", "functions", "load", "respond", "use",
}  # fmt: skip
# Phrases that count under any server or namespace. They are matched against the name's words, joined by spaces.
_PHRASE = re.compile(
    r"\b(?:spawn|run|call|invoke|wait|await|ask|launch|dispatch|resume|close|consult|message|to|of) (?:\w+ )?agents?$"
    r"|\bagent (?:run|result|report|reply|response)s?$|\bsub agents?\b|\btransfer to\b"
    r"|\b(?:ask|prompt|consult|contact) (?:\w+ )?(?:user|human)\b|\b(?:user|human|interactive) (?:input|feedback)$"
    r"|\b(?:project|coding|agent|team|repo|workspace) rules$|\bstyle guide$|\bsystem prompt$|\bread memory$"
)
_AGENT_ARGUMENTS = {"subagent", "subagenttype", "agenttype", "agentname", "skill", "skillname"}
_BRIEF_ARGUMENTS = {"prompt", "task", "tasks", "objective", "goal", "brief", "request", "question", "instructions"}
_OTHER_WORK_ARGUMENTS = {"url", "urls", "command", "cmd", "filepath", "path", "targetfile"}
_OTHER_WORK_WORDS = {"web", "fetch", "search", "image", "browser", "sql", "query", "docs"}
_BRIEF_WORDS = 4
"""The fewest words of a brief. A build tool's `task` is one word."""
_PATH_CHARS = 500
"""How many characters at the end of an argument are taken for a path."""

_AGENT_COMMAND = re.compile(
    r"(?:claude|gemini|qwen|cursor-agent|copilot) (?:.* )?(?:-p|--print|--prompt)(?: |=|$)"
    r"|codex (?:exec|review)\b|(?:opencode|goose|crush) run\b",
    re.DOTALL,
)
_RULE_FILE = re.compile(
    r"(?:^|/)(?:SKILL|AGENTS?|CLAUDE|GEMINI|QWEN|WARP|CRUSH|\.?HERMES|SOUL|MEMORY|PLANS?|CONVENTIONS|GUIDELINES|RULES"
    r"|(?:\w+[-_])?INSTRUCTIONS)(?:\.\w+)?\.md$"
    r"|\.(?:mdc|(?:instructions|prompt|agent|chatmode)\.md)$"
    r"|(?:^|/)\.(?:\w*rules|goosehints)\b"
    r"|(?:^|/)\.(?:config/)?\w+/(?:rules(?:-\w+)?|skills?|plans|commands?|instructions|steering|microagents)/"
    r"|(?:^|/)\.(?:config/)?\w+/(?:agents?|prompts|workflows|memories)/.*\.md$"
    r"|^(?:skills?|rules?|instructions?)://",
    re.IGNORECASE,
)
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NAMESPACE = re.compile(r"__|[./:]")


def words_of(name: str) -> list[str]:
    """The words of a tool's name in lower case, without the server or the namespace that stands before it."""
    return [word.lower() for word in _NAME_WORD.findall(_NAMESPACE.split(name)[-1])]


def is_rule_file(path: str) -> bool:
    """Whether a path, with either slash, names a file of rules, a skill, a plan or an agent's definition."""
    return bool(_RULE_FILE.search(path[-_PATH_CHARS:].replace("\\", "/")))


def runs_an_agent(command: Command) -> bool:
    """Whether a shell command gives a task to another coding agent, and so prints its report."""
    return bool(_AGENT_COMMAND.match(" ".join([command.program, *command.words[1:]])))


def is_instruction_tool(name: str, arguments: dict[str, Any]) -> bool:
    """Whether a tool loads instructions, keeps a plan, asks the user, or hands work to another agent."""
    words = words_of(name)
    if not _SURE_WORDS.isdisjoint([*words, "".join(words)]) or _PHRASE.search(" ".join(words)):
        return True
    particular = {word.lower() for word in _NAME_WORD.findall(name)} - _GENERIC_WORDS
    if particular and particular <= _COMMON_WORDS:
        return True
    return _OTHER_WORK_WORDS.isdisjoint(words) and _hands_over_work(arguments)


def _hands_over_work(arguments: dict[str, Any]) -> bool:
    """Whether a call's arguments name an agent or hold a brief in plain words. A subagent's tool may have any name."""
    values = {key.lower().replace("_", ""): value for key, value in arguments.items()}
    if not _AGENT_ARGUMENTS.isdisjoint(values):
        return True
    if not _OTHER_WORK_ARGUMENTS.isdisjoint(values):
        return False
    briefs = [str(values[key]) for key in _BRIEF_ARGUMENTS & values.keys()]
    if "agent" in values:
        briefs += [str(value) for value in values.values()]
    return any(len(brief.split(maxsplit=_BRIEF_WORDS)) >= _BRIEF_WORDS for brief in briefs)
