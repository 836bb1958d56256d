"""Files that a command is asked to write."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from attncompress.errors import SettingsError
from attncompress.settings import config_path, default_store, load_settings

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def check_destination(path: Path, inputs: Sequence[Path], store: str | None = None) -> None:
    """Fail before the work if writing `path` would destroy something, or cannot succeed."""
    for what, precious in _precious(inputs, store):
        if _same(path, precious):
            raise SettingsError(f"cannot write {path}: it is {what}; choose another name")
    if os.path.isdir(path) or not os.path.isdir(path.parent):  # noqa: PTH112 (Path's can raise)
        raise SettingsError(f"cannot write {path}: name a file in a folder that exists")


def shown_page() -> Path:
    """The file that `show --page` opens. There is only one, so that old text does not pile up outside the store."""
    return platformdirs.user_state_path("attncompress") / "show.html"


def write_private(path: Path, text: str) -> None:
    with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if path.is_file():  # not a device, such as /dev/null
            path.chmod(0o600)
        file.write(text)


def _precious(inputs: Sequence[Path], store: str | None) -> Iterator[tuple[str, Path | int]]:
    yield "the settings file", config_path()
    for address in filter(None, (store, load_settings().store, default_store())):
        file = os.path.realpath(os.path.expanduser(address))  # noqa: PTH111 (Path's raises on an unknown user)
        yield from (("the store", Path(file + suffix)) for suffix in ("", "-wal", "-shm", "-journal"))
    for path in inputs:
        if path.is_dir():
            # Last time's plot may lie among the logs.
            yield from (("an input", file) for file in path.rglob("*") if file.suffix.lower() not in PLOT_SUFFIXES)
        else:
            yield "an input", 0 if str(path) == "-" else path


def _same(path: Path, other: Path | int) -> bool:
    """`other` may be a file descriptor, or a file that does not exist yet."""
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.stat(other)) and path.is_file()  # noqa: PTH116
    return isinstance(other, Path) and os.path.realpath(path).casefold() == os.path.realpath(other).casefold()
