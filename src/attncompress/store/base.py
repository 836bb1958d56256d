"""What a store keeps. It sees opaque keys and bytes; `plans.py` gives them meaning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

FORMAT_VERSION = 2

DAY = 86400

IDLE_SECONDS = 3600
"""A conversation used more recently than this is never evicted to make room."""

TALLY_DETAIL_SECONDS = 7 * DAY
"""The age at which a day's tallies are summed into one, whose conversation is the empty string.

A count whose name has a colon carries a name of the user's, and is deleted at that age.
"""

TALLY_SECONDS = 366 * DAY
"""The age at which a day's summed tally is deleted."""


@dataclass(frozen=True)
class Record:
    """The decision for one request."""

    action_hash: str
    """A hash of what the agent and its user said. Requests that differ only in their outputs share it."""
    key: str
    """Tells apart the records that have one action hash."""
    conversation: str
    body: bytes


@dataclass(frozen=True)
class Tally:
    """The counters of one conversation on one day, by name."""

    day: str
    conversation: str
    counts: dict[str, float]


@runtime_checkable
class Store(Protocol):
    """Keeps records, blobs and tallies for each owner, who sees no other owner's.

    A store is safe for several threads and processes, and any failure is a `StoreError`.
    """

    location: str
    """The path or URL, without any password, for showing to the user."""

    def records(self, owner: str, action_hashes: Sequence[str]) -> list[Record]:
        """Every record with one of these action hashes, in any order."""
        ...

    def save(self, owner: str, record: Record, blobs: Mapping[str, bytes], *, replace: bool = False) -> Record:
        """Keep the record and the blobs, all or nothing, for as long as its conversation lives.

        The first record for an action hash and key is final unless `replace` is set: the one that stands
        is returned. Either way the conversation counts as used. Whole idle conversations make room.
        """
        ...

    def blobs(self, owner: str, keys: Sequence[str]) -> dict[str, bytes]:
        """Those of the blobs that exist. For each, the conversation that held it last counts as used."""
        ...

    def latest(self, owner: str, conversation: str) -> Record | None:
        """The record that this conversation saved last."""
        ...

    def add_to_tally(self, owner: str, tally: Tally) -> None:
        """Add to the counts of that day and conversation. Tallies outlive the conversation's text."""
        ...

    def tallies(self, owner: str | None) -> list[Tally]:
        """One owner's tallies, or everyone's."""
        ...

    def purge(self) -> int:
        """Delete all that attncompress has stored, even if damaged. Returns how many conversations it could count."""
        ...

    def size(self) -> int:
        """The bytes that count against the setting `store_limit_mb`."""
        ...

    def close(self) -> None: ...
