"""generateContent: its rules, its replies, and its history in the shape that scripts read."""

import base64
import json

from tests.mock_provider.prompt import count_tokens, hashed, text_of
from tests.mock_provider.script import Rejected


def signature(name, arguments):
    return base64.b64encode(hashed(name, json.dumps(arguments, sort_keys=True)).encode()).decode()


def as_messages(body):
    """Checks the history too."""
    messages, waiting = [], []
    prompts = (n for n, c in enumerate(body["contents"]) if c.get("role") == "user" and "text" in c["parts"][0])
    latest_prompt = max(prompts, default=0)
    for position, content in enumerate(body["contents"]):
        calls = [part for part in content["parts"] if "functionCall" in part]
        results = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
        if [result["name"] for result in results] != waiting:
            raise Rejected("The function response parts must match the function call parts of the turn before.")
        # Of parallel calls, only the first is signed. Those of earlier tasks need not be.
        for part in calls[:1] if position > latest_prompt else ():
            if part.get("thoughtSignature") != signature(part["functionCall"]["name"], part["functionCall"]["args"]):
                raise Rejected("Function call is missing a valid thought_signature in functionCall parts.")
        waiting = [part["functionCall"]["name"] for part in calls]
        blocks = [{"type": "tool_result", "content": text_of(result["response"])} for result in results]
        others = [{"type": "text", "text": text_of(p)} for p in content["parts"] if "functionResponse" not in p]
        messages.append({"role": content.get("role", "user"), "content": blocks + others})
    tools = [function for tool in body.get("tools") or () for function in tool.get("functionDeclarations", ())]
    return {"instructions": body.get("systemInstruction"), "tools": tools, "messages": messages}


def chunks(seen, reply):
    """The last alone is a whole reply, but for its thought."""
    parts = [{"text": reply.text}] if reply.text else []
    for n, call in enumerate(reply.calls):
        signed = {} if n else {"thoughtSignature": signature(call.name, call.arguments)}
        parts.append({"functionCall": {"name": call.name, "args": call.arguments}, **signed})
    usage = {"promptTokenCount": seen.usage.total}
    first = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hm.", "thought": True}]}}]}
    last = {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}
    seen.output_tokens = count_tokens(parts) + 1
    counts = {"candidatesTokenCount": seen.output_tokens - 1, "thoughtsTokenCount": 1}
    cached = {"cachedContentTokenCount": seen.usage.read} if seen.usage.read else {}
    total = {"totalTokenCount": seen.usage.total + seen.output_tokens}
    return [first | {"usageMetadata": usage}, last | {"usageMetadata": usage | counts | cached | total}]
