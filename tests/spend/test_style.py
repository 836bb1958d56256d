import re
from importlib.resources import files

import pytest

CSS = files("attncompress.display").joinpath("templates/base.css").read_text()


def luminance(colour):
    channels = [value / 255 for value in bytes.fromhex(colour)]
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05


@pytest.mark.parametrize("scheme", [0, 1], ids=["light", "dark"])
def test_every_colour_is_readable_on_both_backgrounds(scheme):
    colours = dict(re.findall(r"--(\w+): #(\w{6})", re.findall(r":root {(.*?)}", CSS, re.DOTALL)[scheme]))
    for text in ("text", "muted", "accent", "good", "bad"):
        for ground in ("page", "card"):
            dark, light = sorted(luminance(colours[name]) for name in (text, ground))
            assert light / dark >= 4.5, (text, ground)
