"""Claude Code's session files, ~/.claude/projects/*/*.jsonl: a tree of entries, one content block to an entry."""

from collections.abc import Iterator, Mapping
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from attncompress.formats.events import dig
from attncompress.formats.iterations import billed_iterations, writes_reply
from attncompress.history.turns import Message
from attncompress.logs.extras import extras_in, extras_used_in
from attncompress.logs.log import COPIED, Compaction, Log, objects
from attncompress.logs.replies import Reply, count, seconds, word

NAME = "Claude Code"

_BOOKKEEPING = ("ai-title", "custom-title", "file-history-snapshot", "fork-context-ref", "queue-operation")
_KEPT = "attncompress_kept"
_NO_MODEL = "<synthetic>"
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")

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
    """The subagents' conversations first, then the main one's stretches between compactions."""
    entries = objects(value)
    trees = [*_inline_subagents(entries), *_trees(_joined(entries))]
    own_trees = [tree for tree in trees if not all(entry.get(COPIED) for entry in tree)]
    return map(_log, sorted(own_trees, key=lambda tree: _subagent(tree) is None))


def _log(tree: list[Entry]) -> Log:
    branch = _live_branch(tree)
    sent = [entry["message"] for entry in branch if not entry.get(_KEPT)]
    replies = [reply for reply in sent if reply["role"] == "assistant" and reply.get("model") != _NO_MODEL] or [{}]
    first_usage = next(filter(writes_reply, _iterations(replies[0].get("usage"))), None)
    messages, positions = _merged([entry["message"] for entry in branch])
    return Log(
        messages,
        format="anthropic",
        model=replies[-1].get("model"),
        first_input_tokens=sum(count(first_usage, name) for name in _INPUT_COUNTS),
        kept=_messages_up_to(_KEPT, branch),
        copied=_messages_up_to(COPIED, branch),
        forks=True,
        replies=tuple(_replies(tree, positions)),
        project=next(filter(None, (word(entry.get("cwd")) for entry in tree)), None),
        session=word(tree[-1].get("sessionId")),
        extras=extras_in(tree, positions),
        extras_used=extras_used_in(tree),
        subagent=_subagent(tree),
        compaction=_compaction(tree, branch),
    )


def _subagent(tree: list[Entry]) -> str | None:
    """The id of the subagent whose entries these are. A forked one's open with its parent's."""
    last = tree[-1]
    if not (tree[0].get("isSidechain") or last.get("isSidechain")):
        return None
    return word(last.get("agentId")) or ""


def _compaction(tree: list[Entry], branch: list[Entry]) -> Compaction | None:
    """The compaction that these entries follow, if any."""
    boundary = tree[0]
    is_boundary = "compactMetadata" in boundary or boundary.get("subtype") == "compact_boundary"
    if not (is_boundary or boundary.get("isCompactSummary")):
        return None
    new_entries = (entry for entry in branch if not entry.get(_KEPT))
    before_reply = list(takewhile(lambda entry: entry["type"] == "user", new_entries))
    # The summary comes first.
    new_messages, _ = _merged([entry["message"] for entry in before_reply[1:]])
    return Compaction(was_asked_for=dig(boundary, "compactMetadata", "trigger") == "manual", new_messages=new_messages)


def _inline_subagents(entries: list[Entry]) -> list[list[Entry]]:
    """Some releases log each message of a subagent inside a `progress` entry of its parent's."""
    trees: dict[str, list[Entry]] = {}
    seen: set[str] = set()
    for entry in entries:
        if entry.get("type") != "progress" or entry.get(COPIED):
            continue
        inner = dig(entry, "data", "message")
        if dig(inner, "type") not in ("user", "assistant") or not dig(inner, "message", "content"):
            continue
        uuid = inner.get("uuid") or entry.get("uuid") or str(len(seen))
        if uuid in seen:
            continue
        seen.add(uuid)
        agent = word(dig(entry, "data", "agentId")) or word(entry.get("parentToolUseID")) or ""
        tree = trees.setdefault(agent, [])
        place = {"uuid": uuid, "parentUuid": tree[-1]["uuid"] if tree else None, "isSidechain": True, "agentId": agent}
        tree.append(entry | inner | place)
    return list(trees.values())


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
        for number, part in enumerate(_iterations(usage)):
            long_write = count(part, "cache_creation", "ephemeral_1h_input_tokens")
            yield Reply(
                positions.get(key) if writes_reply(part) else None,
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


def _iterations(usage: Any) -> list[dict[str, Any]]:
    return billed_iterations(usage) if isinstance(usage, dict) else []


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
