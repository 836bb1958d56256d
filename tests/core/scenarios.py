"""Random conversations, and checks on what was sent that rely on nothing but the wire."""

import json
import random
import re

from hypothesis import strategies as st

from tests.histories import ALL_FORMATS, Step, Use, log, new_task, run, source

MARKER = re.compile(r"\[\.\.\. (part of )?lines? (\d+)(?::\d+)?(?:-(\d+)(?::\d+)?)? cut(?:: .*?)? \.\.\.\]")
ALL_CUT = re.compile(r"\[Partial output[^.]*, all of lines? (\d+)(?:-(\d+))? cut")
NOTICE = re.compile(r"\[Partial output[^\n]*?\. For cut lines call expand with id (\w+)\]\n")

_names = st.sampled_from(["alpha", "beta", "gamma", "delta"])
_logs = st.builds(log, st.sampled_from([30, 60, 150]), _names, st.sampled_from(["\n", "\r\n"]))
_awkward = st.builds(
    lambda name, tail: log(12, name) + f"設定 {name} 🚫 " * 150 + tail,
    _names,
    st.sampled_from(["", "\n", "\n\ud83d\n\n"]),
)
_wrapped = st.builds(lambda text: json.dumps({"returncode": 1, "output": text}), _logs | _awkward)
_outputs = (
    _logs | _awkward | _wrapped | st.sampled_from(["", "ok"]) | st.builds(lambda text: [text, None, "done"], _logs)
)
_commands = st.builds(lambda n: {"command": f"make target{n}"}, st.integers(0, 20))
_reads = st.builds(
    lambda name, size, first: Use(source(size, name), {"command": f"tail -n +{first} {name}.py"}),
    st.sampled_from(["alpha", "beta"]),
    st.sampled_from([6, 12, 20]),
    st.sampled_from([1, 70]),
)
_steps = st.builds(
    Step,
    uses=st.lists(st.builds(Use, _outputs, _commands) | _reads, min_size=1, max_size=2),
    said=st.sampled_from(["", "Look at alpha_stage_3 next.", "The cursor is off by one."]),
    thinking=st.booleans(),
    note=st.sampled_from(["", "", "", "Also see this:\n" + log(40, "pasted")]),
)

_tasks = st.builds(new_task, thinking=st.booleans())
conversations = st.lists(st.one_of(_steps, _steps, _steps, _tasks), min_size=5, max_size=8)
formats = st.sampled_from(ALL_FORMATS)


def long_conversation(seed, turns):
    """Long enough for `auto` to edit under the policy that ships."""
    pick, steps = random.Random(seed), []
    for n in range(turns):
        thinking = pick.random() < 0.8
        name = f"part{pick.randrange(25)}"
        choices = [
            Step([Use(source(pick.choice([8, 25, 60]), name), {"path": f"{name}.py"}, "read")], thinking=thinking),
            run(f"make {n}", log(pick.choice([20, 300]), f"job{n}"), thinking=thinking),
            run(f"echo {n}", f"{n}", said=f"Next I look at {name}_stage_3.", thinking=thinking),
            Step([Use("Done.", {"path": f"{name}.py", "old": "a", "new": "b"}, "edit")], thinking=thinking),
            new_task(f"Now fix {name}_stage_2.", thinking=thinking),
            new_task("go on", thinking=thinking),
        ]
        steps += pick.choices(choices, weights=[40, 10, 30, 10, 8, 2])
    return steps


def differences(raw, sent, path=()):
    """Each place where two JSON values differ: its path and both values. Their shapes must be equal."""
    if isinstance(raw, dict):
        assert list(raw) == list(sent)
        return [found for key in raw for found in differences(raw[key], sent[key], (*path, key))]
    if isinstance(raw, list):
        return [f for n, pair in enumerate(zip(raw, sent, strict=True)) for f in differences(*pair, (*path, n))]
    return [] if raw == sent else [(path, raw, sent)]


def cut_texts(raw, sent):
    """The original and the shown text of each cut, taken out of any JSON wrapper."""
    pairs = []
    for _, before, after in differences(raw, sent):
        if before.startswith("{"):
            pairs += [(inner, shown) for _, inner, shown in differences(json.loads(before), json.loads(after))]
        else:
            pairs.append((before, after))
    return pairs


def rebuild(shown, expand):
    """Do what an agent would: fill each gap from `expand`, by the id and the line numbers in the text."""
    notice = NOTICE.match(shown)
    if whole := ALL_CUT.match(shown):
        return expand(notice[1], int(whole[1]), int(whole[2] or whole[1]))
    original, text, position = expand(notice[1]), "", notice.end()
    markers = list(MARKER.finditer(shown))
    for marker, following in zip(markers, [*markers[1:], None], strict=True):
        is_part, first, last = marker.groups()
        gap = expand(notice[1], int(first), int(last or first))
        text += shown[position : marker.start()]
        if is_part:
            # The lines that are recalled begin and end with what is shown on both sides of the marker.
            start = text.rfind("\n") + 1
            assert original.startswith(text[:start] + gap) and gap.startswith(text[start:])
            after = shown[marker.end() : following.start() if following else None]
            rest = original[len(text) : start + len(gap)]
            sizes = (size for size in range(1, len(rest) + 1) if _goes_on(original[len(text) + size :], after))
            gap = rest[: next(sizes) if following else max(sizes)]
        text += gap
        position = marker.end() + (gap.endswith("\n") and marker.end() < len(shown))
    return text + shown[position:]


def _goes_on(rest, shown):
    return rest.startswith(shown) or (shown.startswith("\n") and rest.startswith(shown[1:]))


def _is_thinking(item):
    return isinstance(item, dict) and (item.get("type") in ("thinking", "reasoning") or "reasoningContent" in item)


def without_thinking(value):
    """A history as it would be had the model never thought."""
    if isinstance(value, list):
        return [without_thinking(item) for item in value if not _is_thinking(item)]
    if not isinstance(value, dict):
        return value
    return {key: without_thinking(item) for key, item in value.items() if key != "thinking_blocks"}


def thinking_prefixes(messages):
    """For each piece of thinking, what a provider binds it to: all before it, other thinking aside."""
    thinks = [n for n, message in enumerate(messages) if [message] != without_thinking([message])]
    return [json.dumps(without_thinking(messages[:n])) for n in thinks]
