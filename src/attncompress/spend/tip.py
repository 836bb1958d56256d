"""One piece of advice. Its fields are the keys of an entry under `advice` in `spend --json`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Item:
    """One of the things that a tip says to switch off."""

    name: str
    usd: float
    """What the counted requests paid to carry it."""
    last_sent: str | None = None
    """The last day on which a request carried it, which shows whether it is still switched on."""


@dataclass(frozen=True, kw_only=True)
class Tip:
    """A change that the user can make, and what it would have saved."""

    action: str
    client: str | None
    """None if it is for several clients."""
    setting: str
    """What to set, type or run."""
    where: str | None = None
    """The file that the setting goes in, if it is not a variable or a command."""
    saved_usd: float
    caveat: str
    """What the user gives up."""
    basis: str
    """Where the dollars come from."""
    items: tuple[Item, ...] = ()
    """The dearest first."""
