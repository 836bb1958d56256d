"""Whether the scoring model could be loaded, found out without importing torch."""

from importlib.util import find_spec

from attncompress.errors import SettingsError
from attncompress.settings import Settings


def require_model(settings: Settings) -> None:
    """Fail now, and not at the first reading, if these settings use a model that cannot be had."""
    if not settings.uses_model:
        return
    asking = "method paper" if settings.method == "paper" else "rank_by=attention"
    if settings.scoring_model == "none":
        raise SettingsError(f"{asking} needs a scoring model: set scoring_model to auto, a name or a folder")
    if not all(map(find_spec, ("torch", "transformers", "psutil"))):
        raise SettingsError(
            f"{asking} needs the extra `attention`: pip install '.[attention]' (on Linux with no GPU, "
            "first: pip install torch --index-url https://download.pytorch.org/whl/cpu)"
        )
