"""Lingua: LLMLingua-2's token classifier keeps a quarter of each old output."""

import sys
from functools import cache
from threading import Lock
from typing import Any

from attncompress.errors import ModelError
from attncompress.history.turns import Output
from attncompress.methods.base import Method
from attncompress.methods.baselines.rewriting import KEPT_SHARE, rewriting
from attncompress.methods.context import Context
from attncompress.settings import Settings

MODEL = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"

_lock = Lock()


def build(settings: Settings, reader: object) -> Method:
    def classify(output: Output, context: Context) -> str:
        # Its tokenizers raise on half a surrogate pair, and on control tokens such as <|endoftext|>.
        text = output.text.encode(errors="replace").decode().replace("<|", "< |")
        if not text.strip():
            return output.text
        with _lock:
            classifier = _load("cpu" if settings.device == "auto" else settings.device)
            result = classifier.compress_prompt(text, rate=settings.ratio or KEPT_SHARE, force_tokens=["\n", "?"])
        context.stats.model_tokens += result["origin_tokens"]
        return str(result["compressed_prompt"])

    return rewriting(settings, classify)


@cache
def _load(device: str) -> Any:
    try:
        from llmlingua import PromptCompressor  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:
        raise ModelError("the method lingua needs the llmlingua package: install the extra `lingua`") from None
    try:
        classifier = PromptCompressor(MODEL, device, {"trust_remote_code": False}, use_llmlingua2=True)
    except OSError as error:
        raise ModelError(f"cannot download {MODEL}, or the tiktoken vocabulary that it uses: {error}") from None
    # It splits long texts itself, so the tokenizer's warning about them is false.
    classifier.tokenizer.model_max_length = sys.maxsize
    return classifier
