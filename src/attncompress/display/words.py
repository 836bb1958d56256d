"""How figures and names are written, on pages and in terminals alike."""


def dollars(amount: float) -> str:
    if 0 < amount < 0.005:
        return "<$0.01"
    return f"{'-' * (amount <= -0.005)}${abs(amount):,.2f}"


def percent(part: float, whole: float = 1) -> str:
    share = part / whole if whole else 0
    return "<1%" if 0 < share < 0.005 else f"{round(100 * share)}%"


def visible(text: str) -> str:
    """Control characters are spelled out, so that a name cannot steer a terminal or reverse a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
