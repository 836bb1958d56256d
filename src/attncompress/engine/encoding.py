"""Turn passages into token ids, in the model's chat template."""

import re
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache
from jinja2 import TemplateError

from attncompress.reading import Offsets, Passage, Role

PIECE_TOKENS = 256
REMEMBERED_TOKENS = 2_000_000
TEMPLATE_DATE = date(2026, 1, 1)
"""Some templates state today's date. A fixed one lets replicas and saved readings agree from day to day."""

_MARK = "ATTNCOMPRESS-TEXT"
_TODAY = re.compile(r"""strftime_now\(["']([^"']*)["']\)""")


@dataclass(frozen=True)
class Tokens:
    ids: Offsets
    starts: Offsets


@dataclass(frozen=True)
class Encoded:
    ids: Offsets
    starts: Offsets
    bounds: Offsets
    pieces: list[tuple[int, int]]
    """Token ranges in which the KV cache holds this prompt. They end where passages do, as shared prefixes will."""


class Encoder:
    """Text is tokenised apart from the template, so that a control token in a tool's output stays text."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._lock = Lock()
        self._known: LRUCache[str, Tokens] = LRUCache(REMEMBERED_TOKENS, getsizeof=lambda tokens: len(tokens.ids) + 64)
        self._separator = self._template_ids("\n\n")
        system, after_system, to_assistant, to_user, self._generation = self._frames(
            "system", "user", "assistant", "user"
        )
        user = self._frames("user")[0]
        self._between: dict[tuple[Role | None, Role], Offsets] = {
            (None, "system"): system,
            (None, "user"): user,
            (None, "assistant"): np.concatenate([user, to_assistant]),
            ("system", "user"): after_system,
            ("system", "assistant"): np.concatenate([after_system, to_assistant]),
            ("user", "assistant"): to_assistant,
            ("assistant", "user"): to_user,
        }
        self.passage_overhead = max(map(len, (after_system, to_assistant, to_user, self._separator)))
        self.opening_overhead = max(len(system), len(user)) + len(to_assistant) + len(to_user) + len(self._generation)

    def tokenize(self, text: str) -> Tokens:
        with self._lock:
            if (tokens := self._known.get(text)) is None:
                tokens = self._tokenize(text)
                if len(tokens.ids) < REMEMBERED_TOKENS // 2:
                    self._known[text] = tokens
            return tokens

    def encode(self, passages: tuple[Passage, ...]) -> Encoded:
        ids, starts, bounds, edges = [], [], [], [0]
        role: Role | None = None
        for passage in passages:
            frame, tokens = self._between.get((role, passage.role), self._separator), self.tokenize(passage.text)
            ids += [frame, tokens.ids]
            starts += [np.full_like(frame, -1), tokens.starts]
            end = edges[-1] + len(frame) + len(tokens.ids)
            bounds.append((end - len(tokens.ids), end))
            edges += [*range(edges[-1] + PIECE_TOKENS, end, PIECE_TOKENS), end]
            role = passage.role
        closing = np.concatenate([self._between.get((role, "user"), self._generation[:0]), self._generation])
        return Encoded(
            np.concatenate([*ids, closing]),
            np.concatenate([*starts, np.full_like(closing, -1)]),
            np.array(bounds, np.int32).reshape(-1, 2),
            [(start, end) for start, end in pairwise(edges) if start < end],
        )

    def _tokenize(self, text: str) -> Tokens:
        # The tokenizer refuses half a surrogate pair. Each becomes one "?", which keeps the offsets.
        encoded = self._tokenizer(
            text.encode("utf-8", "replace").decode(),
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
            verbose=False,
        )
        starts = np.array([start for start, _ in encoded["offset_mapping"]], np.int32)
        return Tokens(np.array(encoded["input_ids"], np.int32), starts)

    def _frames(self, *roles: Role) -> list[Offsets]:
        """What the template puts before, between and after messages of these roles."""
        messages = [{"role": role, "content": _MARK} for role in roles]
        if not self._tokenizer.chat_template:
            raise ValueError("it has no chat template, so it is not an instruction-tuned model")
        try:
            text = self._tokenizer.apply_chat_template(
                messages,
                chat_template=_TODAY.sub(_fixed_date, self._tokenizer.get_chat_template()),
                tokenize=False,
                add_generation_prompt=True,
                # The paper reads attention as the reply begins, and its model does not think first.
                enable_thinking=False,
            )
        except TemplateError as error:
            raise ValueError(f"its chat template fails: {error}") from error
        frames = [self._template_ids(frame) for frame in text.split(_MARK)]
        if len(frames) != len(roles) + 1 or not len(frames[-1]):
            raise ValueError("its chat template drops messages or has no generation prompt")
        return frames

    def _template_ids(self, text: str) -> Offsets:
        return np.array(self._tokenizer(text, add_special_tokens=False)["input_ids"], np.int32)


def _fixed_date(call: re.Match[str]) -> str:
    """A template's call for today's date, as a literal."""
    return repr(TEMPLATE_DATE.strftime(call[1]))
