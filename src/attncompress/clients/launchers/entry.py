"""Where a launcher enters the package. Launchers of earlier releases call `launch` too, so its signature is fixed."""

import gc
from collections.abc import Callable
from pathlib import Path

from attncompress.clients.launch import Launch
from attncompress.clients.launchers.record import Record
from attncompress.clients.process import run_client
from attncompress.clients.session import Launcher, tell, wrap


def launch(client: str, program: str, args: list[str], *, folder: Path, claim: Callable[[], None]) -> int:
    """Run the client under `wrap`, and return its exit code.

    `folder` holds the launchers. `claim` is called just before the client starts. After an exception that is raised
    before then, the caller starts the client on its own.
    """
    exit_code: int | None = None

    def run(prepared: Launch) -> int:
        nonlocal exit_code
        claim()
        exit_code = run_client(prepared)
        return exit_code

    launcher = Launcher(program=program, settings=Record.load(folder).settings, run=run)
    try:
        return wrap(client, args, {}, launcher=launcher)
    except Exception as error:
        if exit_code is None:
            raise
        # A fault in our summary must not look like a fault of the client's.
        tell(f"cannot sum up this run ({type(error).__name__}: {error})")
        return exit_code
    finally:
        gc.freeze()  # Otherwise Python collects every module on its way out, while the user waits.
