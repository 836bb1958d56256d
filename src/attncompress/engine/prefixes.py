"""The KV cache: pieces of prompts that were read before, under a byte budget."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import takewhile

from torch import Tensor

from attncompress.reading import Offsets


@dataclass(frozen=True)
class Piece:
    kv: Tensor
    """[layers, 2, kv heads, tokens, head size]"""
    log_probs: Tensor | None
    """[tokens]"""
    last_state: Tensor | None
    """[1, hidden size]: it predicts the token after the piece."""

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.kv, self.log_probs, self.last_state) if part is not None)

    def copy(self) -> "Piece":
        """Without the larger tensors that this one may be a view of."""
        return Piece(self.kv.clone(), None if self.log_probs is None else self.log_probs.clone(), self.last_state)


def chain_keys(scope: str, pieces: Iterable[Offsets]) -> list[bytes]:
    """A key for each piece, which covers its token ids and all those before it."""
    keys = [sha256(scope.encode()).digest()]
    for ids in pieces:
        keys.append(sha256(keys[-1] + ids.tobytes()).digest())
    return keys[1:]


class Prefixes:
    """Prompts share the pieces of a common prefix. The least recently used prompt goes first, from its end."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.nbytes = 0
        self._pieces: OrderedDict[bytes, Piece] = OrderedDict()

    def longest(self, keys: Sequence[bytes]) -> list[Piece]:
        return [self._pieces[key] for key in takewhile(self._pieces.__contains__, keys)]

    def keep(self, keys: Sequence[bytes], view: Callable[[int], Piece]) -> None:
        """Hold as long a prefix of this prompt as the budget allows, copying the pieces that are new."""
        found = self.longest(keys)
        self._touch(keys[: len(found)])
        count, room = len(found), self.budget - sum(piece.nbytes for piece in found)
        while count < len(keys) and (piece := view(count)).nbytes <= room:
            self.shrink_to(self.budget - piece.nbytes)
            self._pieces[keys[count]] = piece.copy()
            self.nbytes += piece.nbytes
            count, room = count + 1, room - piece.nbytes
        self._touch(keys[:count])

    def shrink_to(self, nbytes: int) -> None:
        while self._pieces and self.nbytes > nbytes:
            self.nbytes -= self._pieces.popitem(last=False)[1].nbytes

    def _touch(self, keys: Sequence[bytes]) -> None:
        # Last to first, so that no piece is evicted before those that follow it.
        for key in reversed(keys):
            self._pieces.move_to_end(key)
