"""What a call did that is worth remembering: the files that it changed, and the commands that did more than look."""

import re
import shlex
from dataclasses import dataclass

from attncompress.history.commands import is_javascript, pipeline_purpose, script_steps
from attncompress.history.shell import Command, Pipeline
from attncompress.history.turns import Output

LONGEST_QUOTE = 120
"""A longer command is named by its program and subcommand. It is never clipped, since models copy clipped calls."""
MOST_STEPS = 4
"""The most commands of one script that are named."""

_LOOKS_ONLY = re.compile(
    r"(?:wc|which|whoami|date|sleep|ps|pgrep|lsof|jq|sort|uniq|cut|stat|file|du|df|true|set|printenv|realpath|basename"
    r"|dirname|command|cmp|xxd|od|for|while|if|case|\w+_(?:command|substitution|definition)|unparsed|filter"
    r"|git (?:-[Cc] \S+ |--\S+ )*+(?:status|log|blame|rev-\w+|ls-\w+|merge-base|cat-file|describe|shortlog|show-ref"
    r"|for-each-ref|reflog|check-ignore|(?:branch|remote|tag)(?= -[avrl]+$| --(?:show|list|contains)|$)|\w+ list)"
    r"|gh (?:\w+ (?:view|list|status)|search)|go (?:doc|list|env|version)|\S+ (?:--version|--help)$)(?![^ ])"
)
_CHECK = re.compile(
    r"(?!git |gh (?!pr checks)|rm |mv |cp |mkdir |\S+ (?:install|add)\b)(?:\S+ ){0,3}?(?:\S*[/:_-])?"
    r"(?:(?:py|vi|unit|next|c)?tests?|jest|mocha|rspec|tox|(?:type)?checks?|(?:es)?lint|vet|build|clippy|tsc|mypy)\b"
    r"(?![/.])(?!.*-(?:fix|write)\b)"
)
_SUBCOMMAND = re.compile(r"\w[\w:./-]{0,40}")
_REMOVED_FILE = re.compile(r"\*\*\* (?:Delete File|Move to): ([^\s\\]+)")


@dataclass(frozen=True, kw_only=True)
class Deed:
    """What one call did."""

    changed: tuple[str, ...]
    """The paths of the files that it wrote, moved or deleted, as far as its arguments show."""
    command: str
    """Names what it ran that may have changed something, or that was a check. Empty if it only looked or wrote."""
    is_check: bool
    """It ran nothing but tests, builds and linters, of which only the last result matters."""


def deed_of(result: Output) -> Deed:
    call = result.call
    script = call.command
    changed = (*call.purpose.writes, *_REMOVED_FILE.findall(call.text))
    steps = _acting_steps(script) if script and not script.lstrip().startswith("*** Begin Patch") else []
    is_check = bool(steps) and all(_CHECK.match(_spelled(step[0])) for step in steps)
    if not steps:
        command = ""
    elif len(script) <= LONGEST_QUOTE and "\n" not in script.strip() and not is_javascript(script):
        command = script.strip()
    else:
        names = list(dict.fromkeys(_named(step[0]) for step in steps))
        command = "; ".join(names if len(names) <= MOST_STEPS else [names[0], *names[1 - MOST_STEPS :]])
    return Deed(changed=changed, command=command, is_check=is_check)


def _acting_steps(script: str) -> list[Pipeline]:
    """The pipelines of a script that do more than read, search or write a file."""
    steps = script_steps(script)
    if is_javascript(script):
        steps = steps[1:]
    running = (step for step in steps if pipeline_purpose(step).kind == "run" and step[0].program != "apply_patch")
    return [step for step in running if step[0].words and not _only_looks(step)]


def _only_looks(step: Pipeline) -> bool:
    shows_log = bool(pipeline_purpose(step).reads)
    return shows_log or bool(_LOOKS_ONLY.match(_spelled(step[0])))


def _spelled(command: Command) -> str:
    return " ".join([command.program, *command.words[1:]])


def _named(command: Command) -> str:
    """A command as a whole if it is short, and otherwise its program and subcommands."""
    whole = shlex.join(command.words)
    if len(whole) <= LONGEST_QUOTE and "\n" not in whole:
        return whole
    name = [command.program]
    for word in command.words[1:3]:
        if not _SUBCOMMAND.fullmatch(word):
            break
        name.append(word)
    return " ".join(name)
