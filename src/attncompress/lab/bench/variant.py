"""One row of the table: a method with its own settings."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from attncompress.errors import SettingsError
from attncompress.settings import Settings, ignored_settings, load_settings


@dataclass(frozen=True)
class Variant:
    label: str
    settings: Settings
    ignored: tuple[str, ...] = ()
    """Those of its own settings that its method ignores."""

    @classmethod
    def parse(cls, text: str, shared: Mapping[str, Any] | None = None) -> "Variant":
        """Read a method and its settings, as in "auto recall=tool edits=never". They win over the shared ones."""
        try:
            method, *pairs = shlex.split(text)
            own = {name.replace("-", "_"): value for name, value in (pair.split("=", 1) for pair in pairs)}
        except ValueError:
            raise SettingsError(f'cannot read the method {text!r}; write it as "auto recall=tool"') from None
        settings = load_settings(**{**(shared or {}), **own, "method": method})
        return cls(" ".join(text.split()), settings, tuple(name for name in ignored_settings(settings) if name in own))
