"""Text in a tool's result that speaks to the agent: instructions, a subagent's report, and the user's words."""

import re
from collections.abc import Iterator

from attncompress.history.text import Span, merge_spans
from attncompress.history.turns import Output

LONGEST_INSTRUCTIONS_CHARS = 40_000
"""A result longer than this is not left whole on the evidence of its text alone."""
OPENING_CHARS = 600
"""A result that says what it is does so within this many characters of its start or its end."""
FEWEST_DIRECTIVES = 5
"""The fewest lines that must tell the reader what to do for a text to be a set of rules."""
DIRECTIVE_SHARE = 0.4
"""A text is a set of rules if this share of its lines tell the reader what to do."""
NAMED_NOTE_CHARS = 20_000
"""How far from a result's end a note may start if its envelope names the user or the client's context."""
OTHER_NOTE_CHARS = 3000
"""How far from a result's end a note may start if its envelope names no speaker."""
PROSE_SHARE = 0.75
"""A text is prose if this share of its words are plain words."""

_OPENS_AS_INSTRUCTIONS = re.compile(
    r"^(?: *\d+[\t→|:] ?)?---\r?\n(?:.*\n){0,6}?(?: *\d+[\t→|:] ?)?(?:alwaysApply|applyTo|allowed-tools):"
    r"|^(?: *\d+[\t→|:] ?)?---\r?\n.{0,12}name: .*\n.{0,12}description: "
    r"|^<(?:[a-z]+[_-])?(?:skill|instructions?|rules|sub[_-]?agent|agent[_-](?:re\w+|output)|task[_-]result)[\w-]*[ >]"
    r"|^Base directory for this skill|^\W{0,4}(?:\S+ ){0,2}(?:instructions|guidelines) for (?:\S+ )?(?:agents?\b|/)"
    r"|^\W{0,4}(?:sub-?agent|delegated (?:agent|task))\b.{0,60}\b(?:finished|completed|report|result|returned)"
    r"|^\W{0,4}(?:final )?(?:report|result|response) (?:from|of) (?:\S+ ){0,2}(?:sub-?)?agent\b",
    re.IGNORECASE | re.MULTILINE,
)
_ENDS_AS_REPORT = re.compile(r"^(?:agentId: \w|</(?:task_result|task_metadata|subagent\w*)>)", re.MULTILINE)
_DIRECTIVE = re.compile(
    r"[\W\d]{0,16}(?:Always|Never|Do not|Don't|Avoid|Prefer|Make sure|Ensure|Remember|Follow|Ask|Use|Keep|Only"
    r"|(?:Before|After|When|Whenever|If) you)\b "
)
_DUTY = re.compile(r"\b[Yy]ou (?:must|should|may not|are to)\b")

_USER = r"(?:user|human|person|operator|owner)"
_SPEECH = (
    r"(?:messages?|said|says|typed|sent|wrote|writes|added|adds|notes?|feedback|guidance|input|repl(?:y|ied)|comment"
    r"|steer\w*|interrupt\w*|interject\w*|instructions?|correction|update|follow-up|answer(?:ed)?|respon(?:se|ded))"
)
_NAMES_A_SPEAKER = re.compile(
    rf"\b{_USER}\b.*\b{_SPEECH}\b|\b{_SPEECH}\b.*\b{_USER}\b|^\W*{_USER}\W*$"
    r"|\b(?:steer(?:ing)?|interjection|out.of.band|mid.(?:turn|task|run)|queued message|while you were)\b"
    r"|\b(?:project|subdirectory) context\b|^<extra info>",
    re.IGNORECASE,
)
# Every match of the pattern above has one of these in lower case, and they are far quicker to look for.
_SPEAKER_HINT = re.compile(r"user|human|person|operator|owner|steer|interjection|band|mid|queued|while|context|extra")
# The first line of an envelope: a tag, a bracket, a title between rules or stars, a heading, or a label and a colon.
_ENVELOPE = re.compile(
    r"^(?:<[A-Za-z][^<>\n]{0,200}>|\[(?!/)[^\]\n]{1,300}\]|\([A-Z][^)\n]{1,300}\)"
    r"|(?:([-=*<>─━])\1+|#{1,4}) ?[^\W\d][^\n]{0,200}"
    r"|(?:[^\x00-\x7f]{1,2} )?(?:[A-Z][\w ,'()@—-]{1,120}|user|human):(?=\s))",
    re.MULTILINE,
)
_NAMES_SPEECH = re.compile(rf"\b{_SPEECH}\b|^\W*from\b", re.IGNORECASE)
_MARKUP = re.compile(r"#|\*\*|<(?:details|summary|div|p|br|li|https?:)\b|\[[a-z_.-]+\]")
_CLOSER = re.compile(r"^(?:</|\[/)([^\n>\]]{1,200})[>\]]", re.MULTILINE)
_ANSWER = re.compile(
    r"(?:[Tt]he u|U)ser(?:'s)? (?:said|says|(?:has )?(?:answered|replied|responded|rejected|denied|sent)|provided the"
    r"|doesn't want|response:|feedback|answer:)|<(?:user_message|feedback|answer)>"
)
_USER_KEY = re.compile(r"user|human|feedback|answer|steer")
_REMINDER = re.compile(r"<system-reminder>.*?(?:</system-reminder>|\Z)", re.DOTALL)
# Gemini CLI's warning to the model about the text between these lines.
_FENCE = re.compile(r"^</?untrusted_context\b.*", re.MULTILINE)
_PLAIN_WORD = re.compile(r"""["'(]?[^\W\d_]+(?:['\u2019-][^\W\d_]+)*[.,;:!?"')。、]*""")
_PARAGRAPH_END = re.compile(r"\n\s*?\n")


def holds_instructions(output: Output) -> bool:
    """Whether a whole result is instructions or a subagent's report, by its call or else by its text."""
    kind = output.call.purpose.kind
    text = output.text
    if kind == "instruction":
        return True
    if kind not in ("read", "run") or len(text) > LONGEST_INSTRUCTIONS_CHARS:
        return False
    if _OPENS_AS_INSTRUCTIONS.search(text, 0, OPENING_CHARS) or _ENDS_AS_REPORT.search(text[-OPENING_CHARS:]):
        return True
    filled = [line for line in text.splitlines() if line.strip()]
    directives = sum(1 for line in filled if _DIRECTIVE.match(line) or ("ou " in line and _DUTY.search(line)))
    return directives >= max(FEWEST_DIRECTIVES, DIRECTIVE_SHARE * len(filled))


def spoken_spans(output: Output) -> Iterator[Span]:
    """The parts of a result that the user or the client wrote, and not the tool."""
    text = output.text
    if _USER_KEY.search(output.key):
        yield 0, len(text)
    yield from (match.span() for match in _REMINDER.finditer(text))
    if "untrusted_context" in text:
        yield from (match.span() for match in _FENCE.finditer(text))
    # In a file or a search hit, these words are only text.
    is_log = output.failed or output.call.purpose.kind == "run"
    answer = _ANSWER.search(text) if is_log else None
    if answer:
        yield answer.start(), len(text)
    yield from _appended_notes(text)


def spoken_texts(output: Output) -> list[str]:
    return [output.text[start:end] for start, end in merge_spans(spoken_spans(output))]


def reminders_in(output: Output) -> list[str]:
    """The client's own reminders in a result. One that passes on somebody's words is not among them."""
    tagged = (text for text in output.analysis(spoken_texts) if _REMINDER.fullmatch(text))
    return [text for text in tagged if not names_speaker(text)]


def names_speaker(text: str) -> bool:
    """Whether a text opens by saying that it passes on somebody's words."""
    return bool(_NAMES_A_SPEAKER.search(text[:OPENING_CHARS]) or _ANSWER.search(text))


def _appended_notes(text: str) -> Iterator[Span]:
    """The notes at a result's end. Clients put there what the user types mid-task, each in an envelope of its own."""
    position = max(len(text) - NAMED_NOTE_CHARS, 0)
    while envelope := _ENVELOPE.search(text, position):
        position = envelope.end()
        if _opens_named_note(envelope) or _opens_other_note(envelope):
            position = _end_of_note(envelope)
            yield envelope.start(), position


def _end_of_note(envelope: re.Match[str]) -> int:
    """Where the tag or the bracket that opened a note is closed, or else the end of the result."""
    for closer in _CLOSER.finditer(envelope.string, envelope.end()):
        if envelope[0][1:].startswith(closer[1]):
            return closer.end()
    return len(envelope.string)


def _opens_named_note(envelope: re.Match[str]) -> bool:
    """Whether an envelope names who speaks, and opens a note. Only its first words need be prose: users paste code."""
    title = envelope[0]
    if not (_SPEAKER_HINT.search(title.lower()) and _NAMES_A_SPEAKER.search(title.replace("_", " "))):
        return False
    if title.startswith(("<", "[")):
        return True
    opening = envelope.string[envelope.end() : envelope.end() + OPENING_CHARS].lstrip()
    paragraph = _PARAGRAPH_END.split(opening, maxsplit=1)[0]
    first_line = paragraph.partition("\n")[0]
    return _is_prose(paragraph) or _is_prose(first_line)


def _opens_other_note(envelope: re.Match[str]) -> bool:
    """Whether an envelope that names no speaker opens a note: it stands apart, and prose follows to the end."""
    text = envelope.string
    start = envelope.start()
    title = envelope[0]
    if not start or len(text) - start > OTHER_NOTE_CHARS:
        return False
    body = text[envelope.end() :]
    is_banner = body.startswith(("\n", "\r\n")) and not title.endswith(":") and not _MARKUP.match(title)
    stands_apart = title.startswith(("<", "[")) or text.endswith(("\n\n", "\n\r\n"), 0, start)
    names_speech = bool(_NAMES_SPEECH.search(title)) and not title.startswith("#")
    return stands_apart and (is_banner or names_speech) and _is_prose(body)


def _is_prose(text: str) -> bool:
    """Whether most of a text is plain words, as it is not in code or in a log."""
    words = [word for word in text.split() if word not in ("-", "*", ">", "—")]
    plain_words = sum(1 for word in words if _PLAIN_WORD.fullmatch(word))
    return bool(words) and plain_words >= PROSE_SHARE * len(words)
