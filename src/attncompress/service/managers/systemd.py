"""Linux: a systemd user unit."""

import re
from collections.abc import Sequence

import platformdirs

from attncompress.service.managers.base import NAME, Manager, run, succeeds

UNIT = f"{NAME}.service"
_SYSTEMCTL = ("systemctl", "--user")
_TEMPLATE = """\
[Unit]
Description=AttnCompress proxy for coding agents
StartLimitIntervalSec=0

[Service]
ExecStart={command}
Restart=always
RestartSec=1
UMask=0077

[Install]
WantedBy=default.target
"""


class Systemd(Manager):
    kind = "systemd user unit"

    def __init__(self) -> None:
        self.path = platformdirs.user_config_path() / "systemd" / "user" / UNIT

    def definition(self, command: Sequence[str]) -> str:
        # systemd allows no quote or backslash in the program's own path, but does in an argument.
        words = map(_quoted, command)
        return _TEMPLATE.format(command=" ".join(["/bin/sh", "-c", _quoted('exec "$0" "$@"'), *words]))

    def check(self) -> None:
        run(*_SYSTEMCTL, "show", "--property=Version")

    def start(self) -> None:
        run(*_SYSTEMCTL, "daemon-reload")
        # By its path, since the manager may not share this shell's XDG_CONFIG_HOME.
        run(*_SYSTEMCTL, "enable", str(self.path))
        run(*_SYSTEMCTL, "restart", UNIT)

    def stop(self) -> None:
        succeeds(*_SYSTEMCTL, "stop", UNIT)
        run(*_SYSTEMCTL, "disable", UNIT)

    def remove(self) -> None:
        super().remove()
        run(*_SYSTEMCTL, "daemon-reload")

    def is_registered(self) -> bool:
        return succeeds(*_SYSTEMCTL, "is-enabled", UNIT)


def _quoted(word: str) -> str:
    """Specifiers and variables are expanded even inside quotes."""
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return f'"{escaped.replace("%", "%%").replace("$", "$$")}"'
