import click

from attncompress.service.health import health
from attncompress.service.state import state_folder


@click.command()
def command() -> None:
    raise SystemExit(int(show_health()))


def show_health() -> bool:
    """Whether anything failed."""
    failed = False
    for subject, text, is_fault in health(state_folder()):
        print(f"{subject:<10}{'FAILED: ' * is_fault}{' '.join(text.split())}", flush=True)
        failed |= is_fault
    return failed
