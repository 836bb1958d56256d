"""Cut a coding agent's old tool output to the lines that still matter."""

from attncompress.compressor import Compressor
from attncompress.cuts.render import Cut
from attncompress.errors import (
    AttnCompressError,
    FormatError,
    ModelError,
    RecallError,
    SettingsError,
    StoreError,
    UnknownIdError,
)
from attncompress.result import Result, Stats

__all__ = [
    "AttnCompressError",
    "Compressor",
    "Cut",
    "FormatError",
    "ModelError",
    "RecallError",
    "Result",
    "SettingsError",
    "Stats",
    "StoreError",
    "UnknownIdError",
]
