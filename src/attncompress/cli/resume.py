import click

from attncompress.pausing import is_paused, resume


@click.command()
def command() -> None:
    if not is_paused():
        print("Nothing was paused.")
        return
    resume()
    print("Resumed, in running sessions too.")
