"""Whether a scoring model is used, found out without importing torch."""

import os
import platform
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from attncompress.errors import SettingsError
from attncompress.settings import Settings


def uses_model(settings: Settings) -> bool:
    """For a `Compressor` that is passed no `reader`. On a CPU, a model adds nothing to `auto`."""
    if settings.scoring_model == "none" or settings.method not in ("auto", "paper"):
        return False
    if settings.method == "paper" or settings.scoring_model != "auto":
        return True
    return _is_installed() and (_has_gpu() if settings.device == "auto" else settings.device != "cpu")


def require_extra(settings: Settings) -> None:
    """Fail now if the model that these settings use could not be loaded later."""
    if uses_model(settings) and not _is_installed():
        asking = "method paper" if settings.method == "paper" else f"scoring_model {settings.scoring_model}"
        raise SettingsError(
            f"{asking} needs the extra `attention`: pip install '.[attention]' (on Linux with no GPU, "
            "first: pip install torch --index-url https://download.pytorch.org/whl/cpu)"
        )


def _is_installed() -> bool:
    return all(map(find_spec, ("torch", "transformers")))


def _has_gpu() -> bool:
    """Apple silicon, or a driver and a build of torch that can use it."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    has_driver = shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists() or Path("/dev/kfd").exists()
    if not has_driver or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    torch = find_spec("torch")
    libraries = Path(torch.origin).with_name("lib").glob("*") if torch and torch.origin else ()
    return any("torch_cuda" in file.name or "torch_hip" in file.name for file in libraries)
