"""Claude Code's session files, ~/.claude/projects/*/*.jsonl: a tree of entries, one content block to an entry."""

from collections.abc import Iterator
from typing import Any

from attncompress.history import Message
from attncompress.logs.log import Log, dig, objects

NAME = "Claude Code"

_NO_MODEL = "<synthetic>"
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")

Entry = dict[str, Any]


def matches(value: Any) -> bool:
    return any("sessionId" in entry or "leafUuid" in entry for entry in objects(value))


def read(value: Any) -> Iterator[Log]:
    """The subagents' conversations first, then the main one's parts between compactions."""
    for tree in sorted(_trees(objects(value)), key=lambda tree: not tree[0].get("isSidechain")):
        sent = [entry["message"] for entry in _live_branch(tree)]
        replies = [reply for reply in sent if reply["role"] == "assistant" and reply.get("model") != _NO_MODEL] or [{}]
        first_input = sum(dig(replies[0], "usage", count) or 0 for count in _INPUT_COUNTS)
        yield Log(_merged(sent), "anthropic", replies[-1].get("model"), first_input)


def _trees(entries: list[Entry]) -> list[list[Entry]]:
    trees: list[list[Entry]] = []
    tree_of: dict[str, list[Entry]] = {}
    for entry in entries:
        if "uuid" not in entry or entry["uuid"] in tree_of:
            continue
        parent = entry.get("parentUuid")
        if parent is None or not trees:
            trees.append([])
        elif parent not in tree_of:
            # The parent was never written. The conversation went on all the same.
            entry = {**entry, "parentUuid": trees[-1][-1]["uuid"]}
        tree_of[entry["uuid"]] = tree_of.get(parent or "", trees[-1])
        tree_of[entry["uuid"]].append(entry)
    return trees


def _live_branch(tree: list[Entry]) -> list[Entry]:
    """The messages that lead to the last one: a rewind leaves others behind."""
    spoken = [e for e in tree if e.get("type") in ("user", "assistant") and not e.get("isApiErrorMessage")]
    parents = {entry["uuid"]: entry.get("parentUuid") for entry in tree}
    ancestors, uuid = set(), spoken[-1]["uuid"] if spoken else None
    while uuid in parents:
        ancestors.add(uuid)
        uuid = parents.pop(uuid)
    # Parallel calls and their results hang off the line of ancestors.
    replies = {entry["message"].get("id") for entry in spoken if entry["uuid"] in ancestors} - {None}
    live = ancestors | {entry["uuid"] for entry in spoken if entry["message"].get("id") in replies}
    calls = {block.get("id") for e in spoken if e["uuid"] in live for block in _blocks(e["message"])} - {None}
    return [e for e in spoken if e["uuid"] in live or any(b.get("tool_use_id") in calls for b in _blocks(e["message"]))]


def _merged(pieces: list[Message]) -> list[Message]:
    messages: list[Message] = []
    replies: dict[str, Message] = {}
    for piece in pieces:
        message = replies.get(piece.get("id", ""))
        if message is None:
            if not messages or messages[-1]["role"] != piece["role"]:
                messages.append({"role": piece["role"], "content": []})
            message = messages[-1]
            if piece.get("id"):
                replies[piece["id"]] = message
        message["content"] += _blocks(piece)
    for message in messages:
        message["content"].sort(key=lambda block: block.get("type") != "tool_result")
    return messages


def _blocks(message: Message) -> list[dict[str, Any]]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)
