"""The OpenAI-compatible endpoint that LLMSummary and AgentDiet ask, and how it is shown a turn."""

import os
import time

import httpx

from attncompress.errors import ModelError, SettingsError
from attncompress.history.secrets import redacted
from attncompress.history.text import estimate_tokens
from attncompress.history.turns import Turn
from attncompress.methods.context import Context
from attncompress.settings import Settings

KEY_VARIABLE = "ATTNCOMPRESS_LLM_KEY"
TIMEOUT_SECONDS = 300
RETRY_PAUSES = (2.0, 10.0)


class Llm:
    def __init__(self, settings: Settings) -> None:
        if not (settings.llm_url or "").startswith(("http://", "https://")):
            raise SettingsError(f"the method {settings.method} needs llm_url, such as https://api.openai.com/v1")
        self._url = f"{str(settings.llm_url).rstrip('/')}/chat/completions"
        self._model = settings.llm_model
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise SettingsError(f"{KEY_VARIABLE} holds characters that no API key has")

    def ask(self, instructions: str, question: str, context: Context) -> str:
        """The answer, or nothing if it was cut short. Either way its tokens are added to the context's stats."""
        if not (model := self._model or context.model):
            raise SettingsError("no model is named for the LLM baseline: set llm_model")
        question = question.encode(errors="replace").decode()
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": question}]
        response = self._post({"model": model, "messages": messages})
        try:
            reply = response.json()
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            answer = str(choice["message"]["content"] or "")
            context.stats.llm_input_tokens += usage.get("prompt_tokens") or estimate_tokens(instructions + question)
            context.stats.llm_output_tokens += usage.get("completion_tokens") or estimate_tokens(answer)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ModelError("llm_url did not answer in the Chat Completions format") from None
        return "" if choice.get("finish_reason") == "length" else answer

    def _post(self, body: dict[str, object]) -> httpx.Response:
        headers = {"authorization": f"Bearer {self._key}"} if self._key else {}
        for pause in (*RETRY_PAUSES, None):
            try:
                response = httpx.post(self._url, json=body, headers=headers, timeout=TIMEOUT_SECONDS)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise ModelError(f"cannot reach llm_url: {error}") from None
            if pause is None or not (response.status_code == 429 or response.is_server_error):
                break
            time.sleep(pause)
        if response.is_success:
            return response
        # Providers quote a wrong key in their refusal.
        detail = response.text.replace(self._key, "[key]") if self._key else response.text
        hint = f"check {KEY_VARIABLE}" if response.status_code in (401, 403) else detail[:300]
        raise ModelError(f"llm_url answered {response.status_code}: {hint}")


def transcript(turns: list[Turn]) -> str:
    """Secrets are withheld: the answer is stored, and might repeat them."""
    parts = []
    for turn in turns:
        parts += [("agent", turn.assistant_text), *(("call", f"{call.name}\n{call.text}") for call in turn.calls)]
        parts += [*(("output", output.text) for output in turn.outputs), *(("user", note) for note in turn.user_texts)]
    return "\n".join(tagged(tag, text) for tag, text in parts if text)


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{redacted(text)}\n</{tag}>"
