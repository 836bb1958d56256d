"""The paper's ablations and sweeps, each as the rows of one table."""

_SWEEPS = {
    "tail": (5, 10),
    "ratio": (0.1, 0.3),
    "threshold": (0, 2),
    "layers": ("first", "middle", "mean"),
    "window": (2, 5),
}


def _sweep(*names: str) -> tuple[str, ...]:
    """The first row has the default, which is the remaining value of each sweep."""
    return ("paper", *(f"paper {name}={value}" for name in names for value in _SWEEPS[name]))


STUDIES = {
    "ablations": ("paper", "paper segmenter=tokens", "paper scorer=random", "paper schedule=once"),
    "sweeps": _sweep(*_SWEEPS),
    **{name: _sweep(name) for name in _SWEEPS},
}
