"""Tell the observations of an agent without tool calls from what a person typed. Both are user messages.

It takes two signs: the model's message holds an action, and the reply wears a harness's envelope. A person
who pastes a log after a suggested command shows only the first.
"""

import re

from attncompress.formats.events import make_call
from attncompress.history.turns import Call

_ENVELOPE_START = re.compile(
    r"\s*(?:<returncode>|<exception>|<(?:tool_response|tool_result|observation|function_results)>"
    r'|\{\s*"returncode"|OBSERVATION:|Observation:|EXECUTION RESULT of \[|New Terminal Output:'
    r"|Current Terminal Screen:|\[\w+(?: for [^\n]{0,300})?\] Result:)"
)
_ENVELOPE_END = re.compile(r"\(Current directory: [^\n]*\)\s+bash-\$\s*\Z")
_FUNCTION = re.compile(r"<function=([\w.-]+)>")
_PARAMETER = re.compile(r"<parameter=(\w+)>([^<]*+(?:<(?!/?parameter)[^<]*+)*+)")
_OTHER_ACTION = re.compile(r'^Action:|</\w+>\s*\Z|"(?:keystrokes|command|action)"\s*:', re.MULTILINE)


def observed_call(said: str, reply: str) -> Call | None:
    """The action in `said` that `reply` answers. None if a person may have written the reply."""
    if not (_ENVELOPE_START.match(reply) or _ENVELOPE_END.search(reply[-500:])):
        return None
    if function := _FUNCTION.search(said):
        return make_call(function[1], dict(_PARAMETER.findall(said, function.end())))
    if len(fenced := said.split("```")) >= 3:
        return make_call("bash", {"command": fenced[-2].partition("\n")[2].strip()})
    return make_call("action", {"input": said}) if _OTHER_ACTION.search(said) else None
