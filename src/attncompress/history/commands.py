"""What a shell script does, and to which files, judged by the programs that it runs."""

import re
from dataclasses import replace

from attncompress.history.instructions import is_rule_file, runs_an_agent
from attncompress.history.purpose import LOG_FILE, Kind, Purpose, reading
from attncompress.history.recalls import script_recalls
from attncompress.history.selection import script_selects
from attncompress.history.shell import Command, Pipeline, pipelines
from attncompress.history.wrappers import unwrapped

# A command line that does several things counts as the first of these: the one that needs most care.
_BY_CARE: tuple[Kind, ...] = ("recall", "instruction", "read", "diff", "search", "edit", "run", "listing")

_PROGRAMS: dict[Kind, set[str]] = {
    "read": {"cat", "sed", "nl", "head", "tail", "less", "more", "bat", "awk", "open", "type", "get-content", "gc"},
    "search": {"grep", "egrep", "rg", "ag", "ack", "select-string"},
    "listing": {"ls", "find", "fd", "tree", "cd", "echo", "printf", "pwd", "get-childitem"},
    "diff": {"diff"},
}
_PATCHERS = ("apply_patch", "applypatch", "patch", "git")
_SEARCHED_CHARS = 4000

_DIFF = re.compile(
    r"(?:gh pr|glab mr|jj|hg|svn) diff\b|jj show\b"
    r"|git (?:-[Cc] \S+ |--\S+ )*+(?:(?:diff|show|range-diff|stash show)\b|log(?= ).* (?:-p|-u|--patch|-L\S*)(?!\S))"
)
_IN_PLACE = re.compile(r"-[nprEaw0-9l]*i|--in-place")
_PATCHED_FILE = re.compile(
    r"^(?:\*\*\* (?:Update|Add) File: |\+\+\+ b/)(\S+)|\\n\*\*\* (?:Update|Add) File: ([^\s\\]+)", re.MULTILINE
)
_JAVASCRIPT = re.compile(r"\s*(?://|(?:const|let|var|await|async|try) |(?:for|if) \((?!\()|[\w.]+\((?!\)))")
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


def script_purpose(script: str) -> Purpose:
    opening = script[:_SEARCHED_CHARS]
    if script_recalls(opening):
        return Purpose("recall")
    steps, scripted = script_steps(script), _JAVASCRIPT.match(opening)
    found = list(map(_pipeline_purpose, steps))
    if patched := patched_files(script):
        patchers = (command for step in steps for command in step if command.program in _PATCHERS and not scripted)
        found.append(Purpose("edit", writes=tuple(map(next(patchers, Command([])).path, patched))))
    printing = [step for step in steps if step[0].program != "cd"]
    if scripted:
        # The first step stands for the JavaScript itself.
        selects = bool(_JAVASCRIPT_FILTER.search(opening)) or script_selects(steps[1:])
    else:
        selects = script_selects(steps)
    return Purpose(
        min((purpose.kind for purpose in found), key=_BY_CARE.index, default="run"),
        tuple(path for purpose in found for path in purpose.reads),
        tuple(path for purpose in found for path in purpose.writes),
        only_reads=bool(_PLAIN_READ.fullmatch(script)),
        first_line=_first_line(printing[0]) if len(printing) == 1 else None,
        selects=selects,
    )


def writes_in_powershell(script: str) -> bool:
    return bool(_POWERSHELL_WRITE.search(script))


def script_steps(script: str) -> list[Pipeline]:
    """Some agents call their shell from JavaScript, which may print anything around the output."""
    opening = script[:_SEARCHED_CHARS]
    if not _JAVASCRIPT.match(opening):
        return unwrapped(pipelines(script))
    inner = (match[2].replace('\\"', '"').replace("\\n", "\n") for match in _SCRIPTED_COMMAND.finditer(opening))
    return unwrapped([[Command(["node"])], *(pipeline for line in inner for pipeline in pipelines(line))])


def patched_files(text: str) -> tuple[str, ...]:
    """The patch may be in a string literal, with its line ends escaped."""
    return tuple(plain or quoted for plain, quoted in _PATCHED_FILE.findall(text))


def _pipeline_purpose(pipeline: Pipeline) -> Purpose:
    first = pipeline[0]
    purpose = _command_purpose(first)
    copies = tuple(c.path(word) for c in pipeline if c.program == "tee" for word in _operands(c))
    targets = tuple(c.path(word) for c in pipeline for word in c.targets if not _NOT_A_FILE.fullmatch(word))
    if (targets or copies) and first.program in ("cat", "echo", "printf", "tee", "sed", "awk", "head", "tail"):
        # What goes through tee is printed too.
        kind = purpose.kind if purpose.reads and not targets else "edit"
        return Purpose(kind, purpose.reads if kind != "edit" else (), purpose.writes + targets + copies)
    edited = tuple(path for command in pipeline[1:] for path in _command_purpose(command).writes)
    return replace(purpose, writes=purpose.writes + edited + tuple(p for p in copies if not LOG_FILE.search(p)))


def _command_purpose(command: Command) -> Purpose:
    program, words, operands = command.program, command.words, _operands(command)
    if program in ("sed", "perl", "awk") and "-f" not in words:
        # Its script may look like a path: s/a/b/g.
        scripts = [words[n] for n in range(1, len(words)) if re.fullmatch(r"-\w*e", words[n - 1])] or operands[:1]
        operands = [word for word in operands if word not in scripts]
    names = (word.replace("\\", "/") for word in operands if len(word) < 300)
    files = tuple(command.path(name) for name in names if _FILE_NAME.fullmatch(name))
    if program in ("sed", "perl") and any(map(_IN_PLACE.match, words)):
        return Purpose("edit", writes=files)
    if program == "git" and "show" in words and any(":" in word for word in operands):
        return reading(files)
    if _DIFF.match(" ".join([program, *words[1:]])):
        return Purpose("diff")
    if program == "git" and "grep" in words:
        return Purpose("search")
    kind: Kind = next((kind for kind, known in _PROGRAMS.items() if program in known), "run")
    # A path with a space or a variable in it is not among the files.
    if runs_an_agent(command) or (kind == "read" and any(map(is_rule_file, operands))):
        return Purpose("instruction", files if kind == "read" else ())
    if kind == "read":
        return reading(files) if operands else Purpose("run")
    return Purpose(kind)


def _operands(command: Command) -> list[str]:
    return [word for word in command.words[1:] if word and word[0] != "-" and not _NOT_A_FILE.fullmatch(word)]


def _first_line(pipeline: Pipeline) -> int | None:
    source, *filters = ([command.program, *command.words[1:]] for command in pipeline)
    if any(command.targets for command in pipeline) or not _ONE_FILE.fullmatch(source.pop()):
        return None
    stretches = [found for words in (source, *filters) if (found := _STRETCH.fullmatch(" ".join(words)))]
    return 1 + sum(int(s[1] or s[2] or 1) - 1 for s in stretches) if len(stretches) == len(pipeline) else None
