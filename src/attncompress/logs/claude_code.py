"""Claude Code's session files, ~/.claude/projects/*/*.jsonl: a tree of entries, one content block to an entry."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from attncompress.formats.events import dig
from attncompress.history.turns import Message
from attncompress.logs.extras import extras_in, extras_used_in
from attncompress.logs.log import COPIED, Log, objects
from attncompress.logs.replies import Reply, count, seconds, word

NAME = "Claude Code"

_BOOKKEEPING = ("ai-title", "custom-title", "file-history-snapshot", "fork-context-ref", "queue-operation")
_KEPT = "attncompress_kept"
_NO_MODEL = "<synthetic>"
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_REPLY_ITERATIONS = ("message", "fallback_message")

Entry = dict[str, Any]


def files(home: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    """Some versions kept them under ~/.config."""
    named = environ.get("CLAUDE_CONFIG_DIR")
    config = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
    for folder in [Path(named)] if named else [home / ".claude", config / "claude"]:
        yield from (folder / "projects").rglob("*.jsonl")


def matches(value: Any) -> bool:
    """Other clients' logs have a `sessionId` too."""
    return any(
        "leafUuid" in entry
        or entry.get("type") in _BOOKKEEPING
        or ("sessionId" in entry and ("isSidechain" in entry or dig(entry, "message", "content")))
        for entry in objects(value)
    )


def read(value: Any) -> Iterator[Log]:
    """The subagents' conversations first, then the main one's parts between compactions."""
    trees = [tree for tree in _trees(_joined(objects(value))) if not all(entry.get(COPIED) for entry in tree)]
    for tree in sorted(trees, key=lambda tree: not tree[0].get("isSidechain")):
        branch = _live_branch(tree)
        sent = [entry["message"] for entry in branch if not entry.get(_KEPT)]
        replies = [reply for reply in sent if reply["role"] == "assistant" and reply.get("model") != _NO_MODEL] or [{}]
        first_usage = next((part for part in _billed_parts(replies[0].get("usage")) if _is_reply(part)), None)
        first_input = sum(count(first_usage, name) for name in _INPUT_COUNTS)
        kept, copied = (_messages_up_to(mark, branch) for mark in (_KEPT, COPIED))
        messages, positions = _merged([entry["message"] for entry in branch])
        yield Log(
            *(messages, "anthropic", replies[-1].get("model"), first_input),
            kept=kept,
            copied=copied,
            forks=True,
            replies=tuple(_replies(tree, positions)),
            project=next(filter(None, (word(entry.get("cwd")) for entry in tree)), None),
            session=word(tree[-1].get("sessionId")),
            extras=extras_in(tree, positions),
            extras_used=extras_used_in(tree),
        )


def _replies(tree: list[Entry], positions: dict[str, int]) -> Iterator[Reply]:
    """Each entry of a reply repeats its usage, with the output as far as it had come."""
    groups: dict[str, list[Entry]] = {}
    for entry in tree:
        if entry.get("type") == "assistant" and not entry.get(_KEPT) and dig(entry, "message", "usage"):
            groups.setdefault(entry["message"].get("id") or entry["uuid"], []).append(entry)
    for key, entries in groups.items():
        messages = [entry["message"] for entry in entries]
        usage = max((message["usage"] for message in reversed(messages)), key=lambda u: count(u, "output_tokens"))
        model, reply_id = word(messages[0].get("model")), word(messages[0].get("id"))
        thinks = any("thinking" in str(block.get("type")) for message in messages for block in _blocks(message))
        for number, part in enumerate(_billed_parts(usage)):
            long_write = count(part, "cache_creation", "ephemeral_1h_input_tokens")
            yield Reply(
                positions.get(key) if _is_reply(part) else None,
                input=count(part, "input_tokens"),
                cache_read=count(part, "cache_read_input_tokens"),
                cache_write_5m=max(count(part, "cache_creation_input_tokens") - long_write, 0),
                cache_write_1h=long_write,
                output=count(part, "output_tokens"),
                reasoning=count(part, "output_tokens_details", "thinking_tokens") or None,
                thinks=thinks,
                time=seconds(entries[0].get("timestamp")),
                model=word(part.get("model")) or model,
                id=f"{reply_id}/{number}" if reply_id and number else reply_id,
                copied=bool(entries[0].get(COPIED)),
            )


def _billed_parts(usage: Any) -> list[dict[str, Any]]:
    """The usage of each run of a model that one reply took, in order.

    An advisor and a compaction are billed only under `iterations`: the top-level counts leave them out.
    """
    if not isinstance(usage, dict):
        return []
    iterations = objects(usage.get("iterations"))
    of_reply = [part for part in iterations if _is_reply(part)]
    if not of_reply:
        return [*iterations, usage]
    if len(of_reply) == 1:
        # The top level is then that one's usage, with more detail.
        return [part | usage if part is of_reply[0] else part for part in iterations]
    return iterations


def _is_reply(usage: dict[str, Any]) -> bool:
    """Whether this usage is of writing the reply itself, as opposed to work that was done on the side."""
    return usage.get("type", "message") in _REPLY_ITERATIONS


def _messages_up_to(mark: str, branch: list[Entry]) -> int:
    end = max((n for n, entry in enumerate(branch, 1) if entry.get(mark)), default=0)
    return len(_merged([entry["message"] for entry in branch[:end]])[0])


def _joined(entries: list[Entry]) -> list[Entry]:
    """A forked subagent goes on from its parent's entries. Its own open with a copy of the reply that started it."""
    joined: list[Entry] = []
    for entry in (entry for entry in entries if "uuid" in entry):
        if joined and joined[-1].get(COPIED) and not entry.get(COPIED):
            entry = entry | {"parentUuid": joined[-1]["uuid"], COPIED: entry.get("type") == "assistant"}
        joined.append(entry)
    return joined


def _trees(entries: list[Entry]) -> list[list[Entry]]:
    trees: list[list[Entry]] = []
    tree_of: dict[str, list[Entry]] = {}
    kept_after: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry["uuid"] in tree_of:
            continue
        parent = entry.get("parentUuid")
        if parent is None or not trees:
            trees.append([])
        elif parent not in tree_of:
            # The parent was never written. The conversation went on all the same.
            entry = {**entry, "parentUuid": trees[-1][-1]["uuid"]}
        elif kept := kept_after.get(parent):
            entry = {**entry, "parentUuid": kept[-1]["uuid"]}
        if compaction := entry.get("compactMetadata"):
            kept_after |= _kept(compaction, tree_of)
        tree = tree_of.get(parent or "", trees[-1])
        for added in (entry, *kept_after.get(entry["uuid"], ())):
            tree_of[added["uuid"]] = tree
            tree.append(added)
    return trees


def _kept(compaction: Entry, tree_of: dict[str, list[Entry]]) -> dict[str, list[Entry]]:
    """The entries that a compaction keeps are not written again. It names them, and the entry that they now follow."""
    named = compaction.get("preservedMessages") or compaction.get("preservedSegment") or {}
    uuids = named.get("uuids") or [named.get("headUuid"), named.get("tailUuid")]
    tree = tree_of.get(uuids[-1], [])
    places = {entry["uuid"]: n for n, entry in enumerate(tree)}
    if not named.get("anchorUuid") or not places.keys() >= set(uuids):
        return {}
    if "uuids" not in named:
        live = _live_branch(tree[places[uuids[0]] : places[uuids[-1]] + 1])
        uuids = list(dict.fromkeys([*(entry["uuid"] for entry in live), uuids[-1]]))
    links = pairwise([named["anchorUuid"], *uuids])
    return {named["anchorUuid"]: [tree[places[uuid]] | {"parentUuid": parent, _KEPT: True} for parent, uuid in links]}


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


def _merged(pieces: list[Message]) -> tuple[list[Message], dict[str, int]]:
    """The messages, and the position of each reply by its id."""
    messages: list[Message] = []
    positions: dict[str, int] = {}
    for piece in pieces:
        position = positions.get(piece.get("id", ""))
        if position is None:
            if not messages or messages[-1]["role"] != piece["role"]:
                messages.append({"role": piece["role"], "content": []})
            position = len(messages) - 1
            if piece.get("id"):
                positions[piece["id"]] = position
        messages[position]["content"] += _blocks(piece)
    for message in messages:
        message["content"].sort(key=lambda block: block.get("type") != "tool_result")
    return messages, positions


def _blocks(message: Message) -> list[dict[str, Any]]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)
