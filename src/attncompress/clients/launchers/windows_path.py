"""The user's `Path` on Windows, which is kept in the registry."""

import ntpath
import sys
from pathlib import PurePath

_KEY = "Environment"
_VALUE = "Path"


def with_folder_first(path: str, folder: PurePath) -> str:
    others = without_folder(path, folder)
    return f"{folder};{others}" if others else str(folder)


def without_folder(path: str, folder: PurePath) -> str:
    """Every other entry stays as it is written, with its %VARIABLES%."""
    ours = ntpath.normcase(str(folder))
    return ";".join(entry for entry in path.split(";") if ntpath.normcase(entry).rstrip("\\") != ours)


def read() -> str:
    if sys.platform != "win32":
        raise NotImplementedError
    import winreg

    with winreg.OpenKey(winreg.HKEY_CURRENT_USER, _KEY) as key:
        try:
            return str(winreg.QueryValueEx(key, _VALUE)[0])
        except FileNotFoundError:
            return ""


def write(path: str) -> None:
    if sys.platform != "win32":
        raise NotImplementedError
    import ctypes
    import winreg

    with winreg.OpenKey(winreg.HKEY_CURRENT_USER, _KEY, access=winreg.KEY_SET_VALUE) as key:
        winreg.SetValueEx(key, _VALUE, 0, winreg.REG_EXPAND_SZ, path)
    # Without this message, new terminals get the old value until the next login.
    all_windows = 0xFFFF
    setting_changed = 0x001A
    abort_if_hung = 0x0002
    patience_ms = 5000
    ctypes.windll.user32.SendMessageTimeoutW(all_windows, setting_changed, 0, _KEY, abort_if_hung, patience_ms, None)
