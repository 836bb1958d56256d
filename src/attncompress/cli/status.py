import click

from attncompress.clients.launchers.health import health


@click.command()
def command() -> None:
    raise SystemExit(int(show_health()))


def show_health() -> bool:
    """Print each finding, and return whether any is a fault."""
    failed = False
    for subject, text, is_fault in health():
        verdict = "FAILED: " if is_fault else ""
        print(f"{subject:<10}{verdict}{' '.join(text.splitlines())}", flush=True)
        failed |= is_fault
    return failed
