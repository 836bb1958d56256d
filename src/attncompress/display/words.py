"""How figures and names are written, on pages and in terminals alike."""

import re

HALF_A_CENT = 0.005
HALF_A_PERCENT = 0.005
LONG_WAIT_SECONDS = 60
"""A shorter wait is not announced."""

_TERMINAL_CODE = re.compile(r"\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\x1b\[[0-9;?]*[A-Za-z]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def dollars(amount: float) -> str:
    """An amount to the cent. One that would round to nothing is `<$0.01`."""
    if 0 < amount < HALF_A_CENT:
        return "<$0.01"
    if amount <= -HALF_A_CENT:
        return f"-${-amount:,.2f}"
    return f"${abs(amount):,.2f}"


def percent(part: float, whole: float = 1) -> str:
    """A share in whole percent. One that would round to nothing is `<1%`."""
    share = part / whole if whole else 0
    if 0 < share < HALF_A_PERCENT:
        return "<1%"
    return f"{round(100 * share)}%"


def duration(seconds: float) -> str:
    """A long wait, as in `25 min` and `3 hours`."""
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 120 else plural(round(minutes / 60), "hour")


def visible(text: str) -> str:
    """The text with control characters spelled out, so that a name cannot steer a terminal or reverse a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def printable(text: str) -> str:
    """An output without a terminal's colours, links and titles, and with other control characters spelled out."""
    return _CONTROL.sub(lambda control: visible(control[0]), _TERMINAL_CODE.sub("", text))


def plural(count: int, noun: str) -> str:
    """A count with its noun, as in `1 request` and `1,200 requests`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"
