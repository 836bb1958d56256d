"""What the background proxy needs to know. It is kept in a private folder, since a unit is open to others."""

import hmac
import json
import os
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

import platformdirs

from attncompress.errors import SettingsError
from attncompress.service.files import disk

FILE, LOG = "service.json", "service.log"
PLACES = ("ATTNCOMPRESS_CONFIG", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "HF_HOME")
"""The proxy and recall must agree on these, to find the same store."""


@dataclass
class State:
    port: int
    token: str = field(repr=False)
    upstreams: dict[str, list[str]] = field(default_factory=dict)
    """For each client, the origins that it calls. The proxy calls no others."""
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    """A service manager does not pass on the shell's."""
    sign_aws: bool = False
    status_line: bool = False

    @property
    def base(self) -> str:
        return f"http://127.0.0.1:{self.port}/t/{self.token}"

    def proof(self, challenge: str) -> str:
        """Tells our proxy from any other program on its port, which must not be sent the token."""
        return hmac.new(self.token.encode(), challenge.encode(), "sha256").hexdigest()

    def save(self, folder: Path) -> None:
        disk.write(folder / FILE, json.dumps(asdict(self), indent=2))

    def adopt(self) -> None:
        """Give this process the proxy's settings, whatever its own environment says."""
        for name in [name for name in os.environ if name in PLACES or name.upper().startswith("ATTNCOMPRESS_")]:
            del os.environ[name]
        os.environ.update(self.variables)


def state_folder() -> Path:
    return platformdirs.user_state_path("attncompress", appauthor=False) / "service"


def load(folder: Path) -> State:
    try:
        return State(**json.loads((folder / FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise SettingsError(f"cannot read {folder / FILE}; run `attncompress enable` or `disable`") from None


def command(action: str, folder: Path) -> list[str]:
    """See `__main__`. For -P, see `launch.OWN_COMMAND`."""
    return [sys.executable, "-P", "-m", "attncompress.service", action, str(folder)]
