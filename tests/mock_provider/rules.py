"""The rules that the providers answer with a 400, in their own words where clients depend on them."""

from tests.mock_provider.prompt import THINKING, hashed
from tests.mock_provider.script import Rejected, blocks_of

BINDING_BETA = "thinking-binding-controls-2026-08-01"


def check(seen):
    if not isinstance(seen.body, dict) or not isinstance(seen.body.get("model"), str):
        raise Rejected("model: Field required")
    if not (isinstance(seen.messages, list) and seen.messages and all(isinstance(m, dict) for m in seen.messages)):
        raise Rejected("messages: at least one message is required")
    {"anthropic": _check_messages, "chat": _check_chat, "responses": _check_responses}[seen.api](seen)
    if seen.api != "anthropic":
        _check_results_have_text(seen)


def signature(bound_to, thinking, previous):
    """`previous` is the signature of the last thinking that the model could see."""
    return f"{hashed(bound_to, thinking)}.{previous.partition('.')[0]}"


def voided_thinking(seen, blocks):
    """Paths of the thinking whose prefix has changed. Messages answers 400, unless the request asks to drop it."""
    voided, previous = [], None
    for block in blocks:
        if (given := block.signature) is None:
            continue
        # The oldest may be left out, or the newest. A gap, or one that is put back, breaks the chain.
        follows = given.partition(".")[2] if previous is None else previous
        if given == signature(block.bound_to, block.value.get("thinking", ""), follows):
            previous = given
        else:
            voided.append(block.path)
    if voided and seen.api == "anthropic" and not _drops_blocks(seen):
        raise Rejected(
            f"{voided[0]}: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
        )
    return voided


def _drops_blocks(seen):
    binding = (seen.body.get("thinking") or {}).get("block_binding") or {}
    return binding.get("prefix_mismatch_behavior") == "drop_block"


def _check_messages(seen):
    thinking = seen.body.get("thinking") or {}
    may_bind = BINDING_BETA in seen.headers.get("anthropic-beta", "") and thinking.get("type") not in (None, "disabled")
    if "block_binding" in thinking and not may_bind:
        raise Rejected("thinking.block_binding: Extra inputs are not permitted")
    waiting = set()
    for index, message in enumerate(seen.messages):
        blocks = blocks_of(message)
        _check_content(index, message, last=index == len(seen.messages) - 1)
        if message.get("role") == "system":
            _check_system_message(index, seen.messages)
        kinds = [block.get("type") for block in blocks]
        results = [block for block in blocks if block.get("type") == "tool_result"]
        if unexpected := {block.get("tool_use_id") for block in results} - waiting:
            raise Rejected(f"messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks: {unexpected}")
        if "tool_result" in kinds[len(results) :]:
            raise Rejected(f"messages.{index}: `tool_result` blocks must come first in the message")
        waiting -= {block.get("tool_use_id") for block in results}
        if waiting and not results:
            break
        waiting |= {block.get("id") for block in blocks if block.get("type") == "tool_use"}
    if waiting and not seen.counting:
        raise Rejected(f"`tool_use` ids were found without `tool_result` blocks immediately after: {waiting}")


def _check_system_message(index, messages):
    before = [message.get("role") for message in messages[:index] if message.get("role") != "system"]
    after = [message.get("role") for message in messages[index:] if message.get("role") != "system"]
    if before[-1:] != ["user"] or after[:1] == ["user"]:
        raise Rejected(f"messages.{index}: a system message must follow a user message, and precede an assistant one")
    # The documentation does not say that two in a row are accepted.
    if messages[index - 1].get("role") == "system":
        raise Rejected(f"messages.{index}: system messages must not be consecutive")
    is_marked = any(block.get("cache_control") for block in blocks_of(messages[index]))
    if is_marked and messages[index].get("clear_at") == "next_user_message":
        raise Rejected(f"messages.{index}: cache_control cannot be set on a message with clear_at")


def _check_content(index, message, last):
    may_be_empty = "output_config" in message or (last and message.get("role") == "assistant")
    if not (message.get("content") or may_be_empty):
        raise Rejected(f"messages.{index}: all messages must have non-empty content")
    for block in blocks_of(message) if message.get("content") else ():
        kind, content = block.get("type"), block.get("content")
        inner = content if kind == "tool_result" and isinstance(content, list) else []
        if any(part.get("type") == "text" and not part["text"].strip() for part in (block, *inner)):
            raise Rejected(f"messages.{index}: text content blocks must contain non-whitespace text")
        if kind == "tool_result" and block.get("is_error") and not content:
            raise Rejected(f"messages.{index}: content cannot be empty if `is_error` is true")
        if kind in THINKING and block.get("cache_control"):
            raise Rejected(f"messages.{index}: cache_control cannot be set for thinking blocks")


def _check_chat(seen):
    waiting = set()
    for index, message in enumerate(seen.messages):
        if message.get("role") == "tool":
            if message.get("tool_call_id") not in waiting:
                raise Rejected(f"messages.[{index}]: role 'tool' must be a response to a message with 'tool_calls'.")
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    if waiting:
        raise Rejected(f"An assistant message with 'tool_calls' must be followed by tool messages: {waiting}")


def _check_responses(seen):
    if seen.body.get("previous_response_id") or seen.body.get("conversation"):
        return
    called, answered = set(), set()
    for item in seen.messages:
        if item.get("type") in ("function_call", "custom_tool_call"):
            called.add(item.get("call_id"))
        elif item.get("type") in ("function_call_output", "custom_tool_call_output") and item.get("call_id"):
            if item["call_id"] not in called:
                raise Rejected(f"No tool call found for function call output with call_id {item['call_id']}.")
            answered.add(item["call_id"])
    if called - answered and not seen.counting:
        raise Rejected(f"No tool output found for function call {min(called - answered)}.")


def check_stored_items(seen, replies):
    """OpenAI looks up items by their ids. `replies` gives the id of the reasoning that an item came after."""
    ids, reasonings = {item.get("id") for item in seen.messages}, set(replies.values())
    for index, item in enumerate(seen.messages):
        reasoning = replies.get(item.get("id"))
        if reasoning and reasoning not in ids and seen.body.get("store") is not False:
            raise Rejected(f"Item '{item['id']}' was provided without its required 'reasoning' item: '{reasoning}'.")
        following = seen.messages[index + 1 : index + 2]
        is_followed = any(one.get("role") == "assistant" or str(one.get("type")).endswith("_call") for one in following)
        if item.get("id") in reasonings and not is_followed:
            raise Rejected(f"Item '{item['id']}' of type 'reasoning' was provided without its required following item.")


def _check_results_have_text(seen):
    """An empty string is a valid result; a missing one, or an empty list of parts, is not."""
    for index, item in enumerate(seen.messages):
        is_output = item.get("type") in ("function_call_output", "custom_tool_call_output")
        if (is_output or item.get("role") == "tool") and item.get("output" if is_output else "content") in (None, []):
            raise Rejected(f"Missing required parameter: the content of item {index}.")
