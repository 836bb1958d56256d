"""What a platform's service manager does for us."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from attncompress.errors import AttnCompressError
from attncompress.service.files import disk

NAME = "attncompress"
PATIENCE_SECONDS = 60


class ServiceError(AttnCompressError):
    """The service manager is missing, or refused."""


class Manager(ABC):
    kind: str
    path: Path
    """The file that defines our service. It holds no secret."""

    @abstractmethod
    def definition(self, command: Sequence[str]) -> str: ...

    @abstractmethod
    def check(self) -> None:
        """A ServiceError if it cannot be used here."""

    @abstractmethod
    def start(self) -> None:
        """Now, in place of any that runs, and at each login."""

    @abstractmethod
    def stop(self) -> None:
        """Now and for good."""

    @abstractmethod
    def is_registered(self) -> bool:
        """Whether it would start at the next login."""

    def install(self, command: Sequence[str]) -> None:
        disk.write(self.path, self.definition(command))
        self.start()

    def is_current(self, command: Sequence[str]) -> bool:
        return self.path.is_file() and self.path.read_bytes() == self.definition(command).encode()

    def remove(self) -> None:
        try:
            self.stop()
        finally:
            self.path.unlink(missing_ok=True)


def run(*command: str) -> None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ServiceError(f"cannot run {command[0]}: {getattr(error, 'strerror', 'no answer')}") from None
    if done.returncode:
        raise ServiceError(f"`{' '.join(command)}` failed: {done.stderr.strip() or done.returncode}")


def succeeds(*command: str) -> bool:
    try:
        run(*command)
    except ServiceError:
        return False
    return True
