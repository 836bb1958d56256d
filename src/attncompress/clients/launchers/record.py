"""What `enable` remembers, in a file beside the launchers. It holds no secret."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from attncompress.errors import SettingsError

FILE = "enabled.json"

EarlierState = Literal["absent", "unterminated", "ordinary"]
"""A start-up file before our line was added: not there, with no final newline, or neither."""


@dataclass
class Record:
    settings: dict[str, str] = field(default_factory=dict)
    """The settings that were given to `enable`, as text."""
    startup_files: dict[str, EarlierState] = field(default_factory=dict)
    """The files that have our line, by path."""

    @classmethod
    def load(cls, folder: Path) -> "Record":
        """The record in this folder, which is empty if there is none. A damaged one is a SettingsError."""
        try:
            saved = json.loads((folder / FILE).read_bytes())
            return cls(dict(saved["settings"]), dict(saved["startup_files"]))
        except FileNotFoundError:
            return cls()
        except (OSError, ValueError, TypeError, KeyError):
            raise SettingsError(f"cannot read {folder / FILE}; run `attncompress disable`, then `enable`") from None

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self), indent=2).encode()
