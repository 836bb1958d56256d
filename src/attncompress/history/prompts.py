"""Tell the user's new task from the other things that arrive as user messages.

A client sends notifications, the output of hooks and questions of its own in the user's role. Taking one of those for
a new task would cost the agent its thinking. Missing a real task only puts an edit off, so doubt means "no task".
"""

import re
from collections.abc import Iterable
from typing import Literal

RequestKind = Literal["main", "side", "subagent"]
"""Whose request this is.

- main: a step of the conversation that the user is having.
- side: the client asks something about that conversation, such as a suggestion, a recap or a summary.
- subagent: a step of a conversation that another agent or the client has started.
"""

OPENING_CHARS = 500
"""How much of a message's start is searched for a client's own words. Further on, those words may be quoted."""
MOST_GO_ON_WORDS = 8
"""A message with more words than this is a task, whatever the words are."""

_SIDE_REQUEST = re.compile(
    r"\[SUGGESTION MODE\b|\bthis is a side question\b|\bside conversation boundary\b|\bthe user stepped away\b"
    r"|\bacting as the memory extraction\b|\bCRITICAL: Respond with TEXT ONLY\b|\bCONTEXT CHECKPOINT COMPACTION\b"
    r"|<state_snapshot>|<explicit_instructions type=\"(?:condense|summarize_task)\"|\AWhat did we do so far\?"
    r"|\b(?:summari[sz]e|summary of|recap of|title for|continuing) (?:the|this|our) (?:\w+ )?conversation\b",
    re.IGNORECASE,
)
_CLIENT_MESSAGE = re.compile(
    r"(?:\w+ ){1,2}hook (?:feedback|blocking error|additional context)\b|Output token limit hit\b"
    r"|(?:Your|The) (?:previous )?response (?:was cut off|failed to|had no)|Continue from where you left off\b"
    r"|Continue if you have next steps\b|Continue working toward the active\b|Summarize the task tool output\b"
    r"|Goal check-in:|Message Type: [A-Z_]+\n|System: |\[[A-Z]{4,}[^\]\n]*\b(?:NOTIFICATION|AUTOMATED|NOT USER)\b"
    r"|\[(?:SYSTEM|System)\b|(?:A message from )?[Aa]nother Claude session\b|Caveat: The messages below\b"
)
_OPENING_TAG = re.compile(r"\s*<([A-Za-z][\w-]{0,60})(?:\s[^<>]{0,1000})?>")
_USER_TAGS = {"task", "feedback", "user_query", "user_message", "user_input", "user_request", "user_prompt"}
_BRACKETED_NOTE = re.compile(r"\s*\[[^\[\]]*\](?!\()")
_WORK_IN_HAND = re.compile(r"\b(?:the|your) (?:task|plan|work)\b|\bfrom where you left off\b")
_WORD = re.compile(r"\w+")
_GO_ON_WORDS = set(
    """
    yes yeah yep yup ok okay sure right fine good great perfect sounds looks lgtm approved agreed thanks thank you
    go on ahead for continue proceed resume keep going carry working finish retry try again
    please pls sorry just now then and so do make it that this with let lets until done option
    ja weiter mach bitte oui continuer continuez vas si sí sigue continúa continua continuar adelante sim
    да давай продолжай продолжи дальше
    继续 請繼續 请继续 繼續 好 好的 是 可以 はい 続けて 続けてください 続行 네 계속 계속해
    """.split()  # noqa: SIM905
)


def is_side_request(texts: Iterable[str]) -> bool:
    """Whether the texts of a user message show that the client is asking about the conversation, not continuing it."""
    return any(_SIDE_REQUEST.search(text[:OPENING_CHARS]) for text in texts)


def gives_new_task(texts: list[str]) -> bool:
    """Whether the user asks for new work in these user texts, which follow a final reply of the agent's."""
    if is_side_request(texts):
        return False
    typed = map(_typed_part, texts)
    return any(not _only_says_go_on(words) for words in typed)


def is_typed(text: str) -> bool:
    """Whether a user message holds more than the client's own notes."""
    return bool(_typed_part(text).strip())


def _typed_part(text: str) -> str:
    """What is left of a text without the notes that a client puts first, each in a tag or in brackets."""
    position = 0
    while not _CLIENT_MESSAGE.match(text[position : position + OPENING_CHARS].lstrip()):
        if note := _BRACKETED_NOTE.match(text, position):
            position = note.end()
            continue
        tag = _OPENING_TAG.match(text, position)
        if tag is None:
            return text[position:]
        closing_tag = f"</{tag[1]}>"
        end = text.find(closing_tag, tag.end())
        if end < 0:
            return text[position:]
        if tag[1] in _USER_TAGS:
            return text[tag.end() : end]
        position = end + len(closing_tag)
    return ""


def _only_says_go_on(text: str) -> bool:
    """Whether a text is empty or only tells the agent to go on. A lone letter or digit picks one of its options."""
    opening = text.strip()[:OPENING_CHARS].lower()
    words = _WORD.findall(_WORK_IN_HAND.sub("", opening))
    if len(words) > MOST_GO_ON_WORDS:
        return False
    return all(word in _GO_ON_WORDS or len(word) == 1 for word in words)
