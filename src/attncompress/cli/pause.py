import click

from attncompress.pausing import pause


@click.command()
def command() -> None:
    pause()
    print("Paused, in running sessions too: no new cuts are made. Earlier cuts stay, so the prompt cache survives.")
    print("`attncompress resume` ends the pause.")
