"""A client's file as text, with edits that are checked against what it then means."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from attncompress.service.files import dotenv, jsonc, toml

Keys = Sequence[str | int]
BOM = "\ufeff"


class Document:
    """What cannot be read, or edited without harm, is a ValueError."""

    def __init__(self, path: Path, text: str | None) -> None:
        self._syntax: Any = dotenv if path.name == ".env" else toml if path.suffix == ".toml" else jsonc
        self.text = text or ""
        self.config: dict[str, Any] = self._syntax.parse(self._plain())
        if not isinstance(self.config, dict):
            raise ValueError("it does not hold a table of settings")

    def get(self, keys: Keys) -> Any:
        """A LookupError if there is none."""
        found: Any = self.config
        for key in keys:
            if not _fits(key, found):
                raise KeyError(key)
            found = found[key]
        return found

    def has(self, keys: Keys) -> bool:
        try:
            self.get(keys)
        except LookupError:
            return False
        return True

    def put(self, keys: Keys, value: Any) -> None:
        parent = self.get(keys[:-1])
        if not _fits(keys[-1], parent):
            raise ValueError(f"{'.'.join(map(str, keys[:-1]))} has an unexpected type")
        if keys[-1] == len(parent):
            parent.append(None)
        parent[keys[-1]] = deepcopy(value)
        self._edit(lambda text: self._syntax.put(text, keys, value))

    def remove(self, keys: Keys) -> None:
        del self.get(keys[:-1])[keys[-1]]
        self._edit(lambda text: self._syntax.remove(text, keys))

    def _edit(self, change: Callable[[str], str]) -> None:
        text = change(self._plain())
        expected, self.config = self.config, self._syntax.parse(text)
        if _filled(self.config) != _filled(expected):
            raise ValueError("an edit would change other settings too")
        self.text = BOM * self.text.startswith(BOM) + (text.replace("\n", "\r\n") if self._is_crlf() else text)

    def _plain(self) -> str:
        text = self.text.removeprefix(BOM)
        text = text.replace("\r\n", "\n") if self._is_crlf() else text
        return text if text.strip() else text + self._syntax.EMPTY

    def _is_crlf(self) -> bool:
        return self.text.count("\r\n") == self.text.count("\n") > 0


def _fits(key: str | int, container: Any) -> bool:
    return isinstance(container, dict if isinstance(key, str) else list)


def _filled(value: Any) -> Any:
    """Without empty tables: in TOML, one that has no heading goes with its last entry."""
    if not isinstance(value, dict):
        return value
    return {key: item for key, entry in value.items() if (item := _filled(entry)) != {}}
