"""Random: each old output keeps a quarter of its tokens, drawn by chance."""

import re
from random import Random

from attncompress.history.turns import Output
from attncompress.methods.base import Schedule
from attncompress.methods.baselines.rewriting import KEPT_SHARE, rewriting
from attncompress.settings import Settings

# Close to how the providers' tokenizers split code, with none to download.
_TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,8}| ?[A-Z]{1,4}|\d{1,3}|\s+| ?[^\w\s]{1,3}|.", re.DOTALL)


def build(settings: Settings, reader: object) -> Schedule:
    def thin(output: Output, *_: object) -> str:
        tokens = _TOKEN.findall(output.text)
        count = round(len(tokens) * (settings.ratio or KEPT_SHARE))
        return "".join(tokens[index] for index in sorted(Random(output.id).sample(range(len(tokens)), count)))

    return rewriting(settings, thin)
