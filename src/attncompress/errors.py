"""The error tree. Every message is one line that tells the user what to do next."""


class AttnCompressError(Exception):
    """Base of every error that this package raises on purpose."""


class SettingsError(AttnCompressError, ValueError):
    """A setting is unknown, out of range, or at odds with another."""


class FormatError(AttnCompressError, ValueError):
    """The input is not a history in a known format, or is past a stated limit."""


class ModelError(AttnCompressError):
    """A model cannot be downloaded, loaded or run."""


class StoreError(AttnCompressError):
    """The store is full, locked, damaged or out of reach."""


class RecallError(AttnCompressError, LookupError):
    """The text that was asked for cannot be given."""


class UnknownIdError(RecallError):
    """The store holds no output with this id."""
