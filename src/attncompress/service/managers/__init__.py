"""Service managers, one file each."""

import platform
from pathlib import Path

from attncompress.service.managers.base import Manager
from attncompress.service.managers.launchd import Launchd
from attncompress.service.managers.systemd import Systemd
from attncompress.service.managers.windows import LogonTask


def manager_for(folder: Path) -> Manager:
    system = platform.system()
    return LogonTask(folder) if system == "Windows" else Launchd() if system == "Darwin" else Systemd()
