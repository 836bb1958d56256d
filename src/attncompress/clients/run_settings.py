"""The settings of one run of a client, and where each came from."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attncompress.clients.project_file import nearest_project_file
from attncompress.proxy.config import holds_key, proxy_settings
from attncompress.settings import (
    SWITCHES,
    Settings,
    config_path,
    load_settings,
    parse_setting,
    read_config_file,
    settings_in_variables,
)
from attncompress.store import REDIS_SCHEMES


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    keywords: dict[str, Any]
    """What to give `Compressor`."""
    settings: Settings
    by_source: dict[str, dict[str, Any]]
    """The values that are in force, under the name of the place that set them."""
    notes: list[str]
    """What was ignored in the project's file."""

    @property
    def off_reason(self) -> str | None:
        """Why the client must run with no proxy, if it must."""
        if self.settings.enabled:
            return None
        source = next(source for source, values in self.by_source.items() if "enabled" in values)
        return f"enabled is false, from {source}"


def run_settings(*, flags: Mapping[str, Any], saved: Mapping[str, Any], folder: Path) -> RunSettings:
    """Combine the settings for a client that works in `folder`. `saved` are those that were given to `enable`."""
    weakest_first = {str(config_path()): read_config_file(), "`enable`": dict(saved)}
    project = nearest_project_file(folder)
    if project:
        of_project = dict(project.settings)
        if "protect" in of_project:
            # Cloned code must not take away what the user protects.
            of_user = load_settings(**saved).protect
            of_project["protect"] = (*of_user, *of_project["protect"])
        weakest_first[str(project.path)] = of_project
    weakest_first["your variables"] = settings_in_variables()
    weakest_first["your flags"] = dict(flags)

    in_force: dict[str, Any] = {}
    by_source = {}
    for source, values in reversed(weakest_first.items()):
        if winning := {name: value for name, value in values.items() if name not in in_force}:
            by_source[source] = winning
            in_force |= winning
    keywords = proxy_settings(**in_force)
    return RunSettings(
        keywords=keywords,
        settings=load_settings(**keywords),
        by_source=by_source,
        notes=project.notes if project else [],
    )


def absolute_store(store: str) -> str:
    """The store's name in a form that means the same in any folder."""
    return store if store.startswith(REDIS_SCHEMES) else str(Path(store).expanduser().absolute())


def holds_secret(value: str) -> bool:
    """Whether a setting's value is a URL that may hold a password or a key."""
    try:
        return "://" in value and holds_key(value)
    except ValueError:  # A password with brackets in it makes the URL unreadable.
        return True


def as_text(value: Any) -> str:
    """A setting's value as a flag or a variable would give it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value)


def as_flags(settings: Mapping[str, Any]) -> str:
    """Settings as a person would type them, with no secret and no control character."""
    words = []
    for name, value in settings.items():
        text = as_text(value)
        if holds_secret(text):
            text = "HIDDEN"
        word = name.replace("_", "-")
        if name in SWITCHES:
            words.append(f"--{word}" if parse_setting(name, value) else f"--no-{word}")
        else:
            words.append(f"--{word}={shlex.quote(text) if text.isprintable() else repr(text)}")
    return " ".join(words)
