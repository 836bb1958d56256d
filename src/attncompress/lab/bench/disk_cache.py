"""Finished work on disk, so that a benchmark can be stopped and resumed. It holds numbers only, never text."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import platformdirs

from attncompress.errors import StoreError


def default_folder() -> Path:
    return platformdirs.user_cache_path("attncompress") / "bench"


@dataclass(frozen=True)
class DiskCache:
    folder: Path
    fresh: bool = False
    """Find nothing, so that all is done again."""

    def get(self, name: str) -> bytes | None:
        try:
            return None if self.fresh else (self.folder / name).read_bytes()
        except OSError:
            return None

    def put(self, name: str, data: bytes) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=self.folder, delete=False) as file:
                file.write(data)
            Path(file.name).replace(self.folder / name)
        except OSError as error:
            raise StoreError(f"cannot write to {self.folder}: {error.strerror}; choose another --cache") from None
