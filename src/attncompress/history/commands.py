"""What a tool call is for, and how that is judged for a shell script: by the programs that the script runs."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from attncompress.history.instructions import is_rule_file, runs_an_agent
from attncompress.history.recalls import script_recalls
from attncompress.history.selection import script_selects
from attncompress.history.shell import Command, Pipeline, pipelines, unwrapped

Kind = Literal["recall", "instruction", "read", "diff", "search", "edit", "listing", "run"]

# A script that does several things counts as the first of these kinds: the one whose output is cut most carefully.
_KINDS_BY_PRIORITY: tuple[Kind, ...] = ("recall", "instruction", "read", "diff", "search", "edit", "run", "listing")

_PROGRAMS: dict[Kind, set[str]] = {
    "read": {"cat", "sed", "nl", "head", "tail", "less", "more", "bat", "awk", "open", "type", "get-content", "gc"},
    "search": {"grep", "egrep", "rg", "ag", "ack", "select-string"},
    "listing": {"ls", "find", "fd", "tree", "cd", "echo", "printf", "pwd", "get-childitem"},
    "diff": {"diff"},
}
_PATCHERS = ("apply_patch", "applypatch", "patch", "git")
_REDIRECTED_WRITERS = ("cat", "echo", "printf", "tee", "sed", "awk", "head", "tail")
"""Programs that edit a file when their output is redirected into it. Any other program only leaves a log there."""
_SEARCHED_CHARS = 4000
"""How much of a script's start is searched for a recall or for JavaScript."""
_LONGEST_FILE_NAME = 300

_LOG_FILE = re.compile(r"\.(?:log|out|err|output)$")
_DIFF = re.compile(
    r"(?:gh pr|glab mr|jj|hg|svn) diff\b|jj show\b"
    r"|git (?:-[Cc] \S+ |--\S+ )*+(?:(?:diff|show|range-diff|stash show)\b|log(?= ).* (?:-p|-u|--patch|-L\S*)(?!\S))"
)
_IN_PLACE = re.compile(r"-[nprEaw0-9l]*i|--in-place")
_PATCHED_FILE = re.compile(
    r"^(?:\*\*\* (?:Update|Add) File: |\+\+\+ b/)(\S+(?: \S+)*)"
    r"|\\n\*\*\* (?:Update|Add) File: ([^\s\\]+(?: [^\s\\]+)*)",
    re.MULTILINE,
)
_JAVASCRIPT = re.compile(r"\s*(?://|(?:const|let|var)[ {\[]|(?:await|async|try) |(?:for|if) \((?!\()|[\w.]+\((?!\)))")
_JAVASCRIPT_FILTER = re.compile(r"\.(?:filter|match|matchAll|sort|reduce|slice)\(")
_PLAIN_READ = re.compile(r"(?:cat|nl|head|tail|sed -n '?[\d,]+p'?)(?: +[\w./~@+=,-]+)+")
_SCRIPTED_COMMAND = re.compile(r"""\b(?:cmd|command)["']?\s*:\s*(["'`])((?:(?!\1)[^\\]|\\.)*+)\1""")
_FILE_NAME = re.compile(r"(?:[A-Za-z]:)?(?=.*[./])[\w.~/@+-]+[A-Za-z]\d?|[A-Z][a-z]+file")
_NOT_A_FILE = re.compile(r"/dev/.*|\$null|nul", re.IGNORECASE)
# Programs that pass on one stretch of their input. A group holds the line at which it starts.
_STRETCH = re.compile(
    r"cat(?: -[nAvetET]+)*|nl(?: -b ?a)?|head(?: -(?:n ?)?\d+)?|(?:get-content|gc)(?: -(?:literal)?path)?"
    r"|tail (?:-n ?)?\+([1-9]\d{0,8})|sed -n(?: -e)? ([1-9]\d{0,8})(?:,(?:\+?\d+|\$))?p",
    re.IGNORECASE,
)
_ONE_FILE = re.compile(r"[^-*?\[{$`<][^*?\[{$`]*")
# Cmdlets, their aliases, .NET's methods, and a redirection of standard output.
_POWERSHELL_WRITE = re.compile(
    r"(?:^|[|;&({])\s*(?:(?:Set|Add)-Content|Out-File|Tee-Object|New-Item|sc|ac|ni|tee)\s"
    r"|::(?:Write|Append)All|(?<![2-6>=-])>>?(?!>|&|\s*\$null)",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True, kw_only=True)
class Purpose:
    """What a tool call does, as far as its name and arguments show."""

    kind: Kind
    reads: tuple[str, ...] = ()
    """The paths of the files that the call prints."""
    writes: tuple[str, ...] = ()
    """The paths of the files that the call changes."""
    only_reads: bool = False
    """The call surely does nothing but read, so making it again is harmless."""
    first_line: int | None = None
    """The number in the file of the first line printed, if the call surely prints only one stretch of one file."""
    selects: bool = False
    """The call filters, queries or measures, so each line that it prints was asked for."""


def purpose_of_reading(paths: tuple[str, ...]) -> Purpose:
    """The purpose of a call that prints these files. A rule file holds instructions, and a log is a run's output."""
    if any(map(is_rule_file, paths)):
        return Purpose(kind="instruction", reads=paths)
    if paths and all(map(_LOG_FILE.search, paths)):
        return Purpose(kind="run", reads=paths)
    return Purpose(kind="read", reads=paths)


def script_purpose(script: str) -> Purpose:
    """The purpose of a shell script, or of JavaScript that calls a shell."""
    opening = script[:_SEARCHED_CHARS]
    if script_recalls(opening):
        return Purpose(kind="recall")
    steps = script_steps(script)
    purposes = [pipeline_purpose(step) for step in steps]
    patched = patched_files(script)
    if patched:
        patcher = None if is_javascript(script) else _first_patcher(steps)
        paths = tuple(map(patcher.path, patched)) if patcher else patched
        purposes.append(Purpose(kind="edit", writes=tuple(path.replace("\\", "/") for path in paths)))
    if is_javascript(script):
        # The first step stands for the JavaScript itself.
        selects = bool(_JAVASCRIPT_FILTER.search(opening)) or script_selects(steps[1:])
    else:
        selects = script_selects(steps)
    printing_steps = [step for step in steps if step[0].program != "cd"]
    return Purpose(
        kind=min((purpose.kind for purpose in purposes), key=_KINDS_BY_PRIORITY.index, default="run"),
        reads=tuple(path for purpose in purposes for path in purpose.reads),
        writes=tuple(path for purpose in purposes for path in purpose.writes),
        only_reads=bool(_PLAIN_READ.fullmatch(script)),
        first_line=_first_line(printing_steps[0]) if len(printing_steps) == 1 else None,
        selects=selects,
    )


def is_javascript(script: str) -> bool:
    """Whether a script is JavaScript that calls the agent's tools, and not one for a shell."""
    return bool(_JAVASCRIPT.match(script, 0, _SEARCHED_CHARS))


def writes_in_powershell(script: str) -> bool:
    """Whether a script may write a file if PowerShell runs it."""
    return bool(_POWERSHELL_WRITE.search(script))


def script_steps(script: str) -> list[Pipeline]:
    """The pipelines that a script runs, with wrappers such as `sudo` and `bash -c` taken off.

    Some agents call their shell from JavaScript. The first step is then `node`, which stands for whatever the
    JavaScript prints around the commands' output.
    """
    if not is_javascript(script):
        return unwrapped(pipelines(script))
    steps = [[Command(["node"])]]
    for match in _SCRIPTED_COMMAND.finditer(script[:_SEARCHED_CHARS]):
        command_line = match[2].replace('\\"', '"').replace("\\n", "\n")
        steps += pipelines(command_line)
    return unwrapped(steps)


def patched_files(text: str) -> tuple[str, ...]:
    """The files that a patch in this text changes. The patch may be in a string literal, with its line ends escaped."""
    return tuple(plain or quoted for plain, quoted in _PATCHED_FILE.findall(text))


def _first_patcher(steps: list[Pipeline]) -> Command | None:
    """The first command that may apply a patch. The patch's paths are relative to its folder."""
    for step in steps:
        for command in step:
            if command.program in _PATCHERS:
                return command
    return None


def pipeline_purpose(pipeline: Pipeline) -> Purpose:
    """The purpose of a pipeline's first command, with the files that the rest of the pipeline writes."""
    purpose = _command_purpose(pipeline[0])
    redirected: list[str] = []
    teed: list[str] = []
    for command in pipeline:
        redirected += [command.path(word) for word in command.targets if not _NOT_A_FILE.fullmatch(word)]
        if command.program == "tee":
            teed += [command.path(word) for word in _operands(command)]
    if (redirected or teed) and pipeline[0].program in _REDIRECTED_WRITERS:
        writes = (*purpose.writes, *redirected, *teed)
        if purpose.reads and not redirected:
            # What goes through tee is printed too.
            return Purpose(kind=purpose.kind, reads=purpose.reads, writes=writes)
        return Purpose(kind="edit", writes=writes)
    edited = [path for command in pipeline[1:] for path in _command_purpose(command).writes]
    copied = [path for path in teed if not _LOG_FILE.search(path)]
    return replace(purpose, writes=(*purpose.writes, *edited, *copied))


def _command_purpose(command: Command) -> Purpose:
    program = command.program
    words = command.words
    operands = _operands(command)
    if program in ("sed", "perl", "awk") and "-f" not in words:
        # The program's own script may look like a path: s/a/b/g.
        scripts = [word for option, word in pairwise(words) if re.fullmatch(r"-\w*e", option)] or operands[:1]
        operands = [word for word in operands if word not in scripts]
    names = (word.replace("\\", "/") for word in operands if len(word) < _LONGEST_FILE_NAME)
    files = tuple(command.path(name) for name in names if _FILE_NAME.fullmatch(name))
    if program in ("sed", "perl") and any(map(_IN_PLACE.match, words)):
        return Purpose(kind="edit", writes=files)
    if program == "git" and "show" in words and any(":" in word for word in operands):
        return purpose_of_reading(files)
    if _DIFF.match(" ".join([program, *words[1:]])):
        return Purpose(kind="diff")
    if program == "git" and "grep" in words:
        return Purpose(kind="search")
    if runs_an_agent(command):
        return Purpose(kind="instruction")
    kind: Kind = next((kind for kind, known in _PROGRAMS.items() if program in known), "run")
    if kind != "read":
        return Purpose(kind=kind)
    # The operands are checked too, because a path with a space or a variable in it is not among the files.
    if any(map(is_rule_file, operands)):
        return Purpose(kind="instruction", reads=files)
    if not operands:
        return Purpose(kind="run")
    return purpose_of_reading(files)


def _operands(command: Command) -> list[str]:
    """A command's arguments, without options and without devices such as /dev/null."""
    return [word for word in command.words[1:] if word and word[0] != "-" and not _NOT_A_FILE.fullmatch(word)]


def _first_line(pipeline: Pipeline) -> int | None:
    """The number of the first line that a pipeline prints, if it surely prints one stretch of one file."""
    if any(command.targets for command in pipeline):
        return None
    stages = [[command.program, *command.words[1:]] for command in pipeline]
    file = stages[0].pop()
    if not _ONE_FILE.fullmatch(file):
        return None
    skipped_lines = 0
    for words in stages:
        stretch = _STRETCH.fullmatch(" ".join(words))
        if not stretch:
            return None
        skipped_lines += int(stretch[1] or stretch[2] or 1) - 1
    return skipped_lines + 1
