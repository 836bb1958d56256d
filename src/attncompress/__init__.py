"""Cut a coding agent's old tool output to the lines that still matter."""

from importlib import import_module
from typing import TYPE_CHECKING

from attncompress.errors import (
    AttnCompressError,
    FormatError,
    ModelError,
    RecallError,
    SettingsError,
    StoreError,
    UnknownIdError,
)

if TYPE_CHECKING:
    from attncompress.compressor import Compressor
    from attncompress.cuts.decision import Cut, Fold
    from attncompress.result import Result, Stats
else:
    _HOMES = {
        "Compressor": "compressor",
        "Cut": "cuts.decision",
        "Fold": "cuts.decision",
        "Result": "result",
        "Stats": "result",
    }

    def __getattr__(name: str) -> object:
        """Import on first use, so that a command loads only what it needs."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


__all__ = [
    "AttnCompressError",
    "Compressor",
    "Cut",
    "Fold",
    "FormatError",
    "ModelError",
    "RecallError",
    "Result",
    "SettingsError",
    "Stats",
    "StoreError",
    "UnknownIdError",
]
