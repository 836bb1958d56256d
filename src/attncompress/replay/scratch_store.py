"""The store of one replay. It lives in memory, because a file would take half of the replay's time."""

from collections.abc import Mapping, Sequence

from attncompress.store.base import Record, Tally


class ScratchStore:
    """For one thread, one owner and one conversation. It has no cap, and keeps no tallies."""

    location = "memory"

    def __init__(self) -> None:
        self._records: dict[str, dict[str, Record]] = {}
        self._blobs: dict[str, bytes] = {}
        self._latest: Record | None = None

    def records(self, owner: str, action_hashes: Sequence[str]) -> list[Record]:
        return [record for spine in action_hashes for record in self._records.get(spine, {}).values()]

    def save(self, owner: str, record: Record, blobs: Mapping[str, bytes], *, replace: bool = False) -> Record:
        variants = self._records.setdefault(record.action_hash, {})
        if replace or record.key not in variants:
            variants[record.key] = self._latest = record
            self._blobs.update(blobs)
        return variants[record.key]

    def blobs(self, owner: str, keys: Sequence[str]) -> dict[str, bytes]:
        return {key: self._blobs[key] for key in keys if key in self._blobs}

    def latest(self, owner: str, conversation: str) -> Record | None:
        return self._latest

    def add_to_tally(self, owner: str, tally: Tally) -> None:
        pass

    def tallies(self, owner: str | None) -> list[Tally]:
        return []

    def purge(self) -> int:
        raise NotImplementedError

    def size(self) -> int:
        return sum(map(len, self._blobs.values()))

    def close(self) -> None:
        pass
