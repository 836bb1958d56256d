"""Every setting, declared once. Keywords, flags, variables and the TOML file all come from here."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from attncompress.errors import SettingsError

Method = Literal[
    "auto", "paper", "original", "random", "slidingwindow", "obsmask", "lingua", "llmsummary", "agentdiet", "cliff"
]  # fmt: skip
RecallKind = Literal["tool", "command", "none"]
Edits = Literal["auto", "never", "always"]
Thinking = Literal["auto", "keep"]
LayerName = Literal["first", "middle", "last", "mean"]


def _none_as_word(value: Any) -> Any:
    return "none" if value is None else value


def _method_spelling(value: Any) -> Any:
    """Accept the paper's SlidingWindow as well as sliding-window and sliding_window."""
    if not isinstance(value, str):
        return value
    return value.lower().replace("-", "").replace("_", "").replace("cliffcompaction", "cliff")


def _comma_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _layer_choice(value: Any) -> Any:
    if isinstance(value, int):
        return [value]
    return _comma_list(value) if isinstance(value, str) and not value.isalpha() else value


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else _none_as_word(value)


def default_store() -> str:
    return str(platformdirs.user_data_path("attncompress") / "store.db")


class Settings(BaseSettings):
    """Build one with `load_settings`, which also reads the TOML file and words the errors."""

    model_config = SettingsConfigDict(
        env_prefix="ATTNCOMPRESS_", env_ignore_empty=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    method: Annotated[Method, BeforeValidator(_method_spelling)] = Field(
        "auto", description="auto, paper, or a baseline."
    )
    ratio: float | None = Field(None, gt=0, le=1, description="Share of old output to keep. Default: the method's own.")
    tail: int = Field(2, ge=0, description="Newest turns that are never edited.")
    window: int = Field(10, ge=1, description="paper: recent turns that trigger a global refresh.")
    threshold: float = Field(-2.0, description="paper: block threshold, in standard deviations.")
    layers: Annotated[LayerName | tuple[int, ...], NoDecode, BeforeValidator(_layer_choice)] = Field(
        "last", description="paper: first, middle, last, mean, or layer numbers such as 13,14."
    )
    segmenter: Literal["perplexity", "tokens"] = Field("perplexity", description="paper: the unit of selection.")
    scorer: Literal["attention", "random"] = Field("attention", description="paper: what ranks the units.")
    schedule: Literal["rolling", "once"] = Field("rolling", description="paper: whether cuts are revisited.")

    scoring_model: Annotated[str, BeforeValidator(_path_as_text)] = Field(
        "auto", min_length=1, description="A Hugging Face name, a folder, auto (by hardware) or none."
    )
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="auto, cpu, mps, cuda or cuda:N.")
    scoring_context: int | None = Field(
        None, ge=256, description="paper: tokens that the model reads at once. Default: by hardware."
    )
    kv_budget_mb: int | None = Field(None, ge=0, description="Memory for cached prefixes. Default: by hardware.")
    reuse: bool = Field(True, description="Reuse cached prefixes. False reads everything again on every turn.")
    deadline: float | None = Field(
        None, ge=0, description="auto: seconds to wait for the model, which then reads in the background."
    )

    recall: Annotated[RecallKind, BeforeValidator(_none_as_word)] = Field(
        "none", description="How the agent gets cut text back: tool, command or none."
    )
    edits: Edits = Field("auto", description="auto: edit old outputs when it pays (auto), never, or always.")
    thinking: Thinking = Field("auto", description="auto: earlier tasks' thinking goes with an edit (auto), or keep.")
    arrival: Annotated[Literal["logs", "all", "none"], BeforeValidator(_none_as_word)] = Field(
        "logs", description="auto: which very large outputs to cut on arrival: logs, all or none."
    )
    max_context: int | None = Field(None, ge=1, description="auto: cut deeper, whatever the bill, to fit these tokens.")
    protect: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_comma_list)] = Field(
        (), description="auto: tool names or file paths (globs, comma-separated) whose output is never cut."
    )
    cache_read_price: float | None = Field(
        None, ge=0, le=1, description="Price of a cache read, as a multiple of input. Default: the model's."
    )
    cache_write_price: float | None = Field(
        None, ge=1, description="Price of a cache write, as a multiple of input. Default: the model's."
    )
    cache_lifetime: float | None = Field(
        None, gt=0, description="Seconds that the prompt cache lives, where the request does not say."
    )

    llm_url: str | None = Field(None, description="llmsummary, agentdiet: base URL of an OpenAI-compatible API.")
    llm_model: str | None = Field(None, description="llmsummary, agentdiet: its model. Default: the agent's.")

    store: Annotated[str, BeforeValidator(lambda value: _path_as_text(value or default_store()))] = Field(
        default_factory=default_store, repr=False, description="A SQLite file or a redis:// URL."
    )
    store_limit_mb: float = Field(1024, gt=0, description="Size cap of the store.")
    store_days: float = Field(30, gt=0, description="Days until an unused conversation expires.")


_WITH_A_MODEL = ("auto", "paper")
_USED_BY: dict[tuple[str, ...], tuple[str, ...]] = {
    ("thinking", "arrival", "protect", "deadline"): ("auto",),
    ("max_context",): ("auto", "cliff"),
    ("window", "threshold", "layers", "segmenter", "scorer", "schedule"): ("paper",),
    ("edits", "scoring_model", "scoring_context", "kv_budget_mb", "reuse"): _WITH_A_MODEL,
    ("device",): (*_WITH_A_MODEL, "lingua"),
    ("ratio",): (*_WITH_A_MODEL, "random", "lingua"),
    ("llm_url", "llm_model"): ("llmsummary", "agentdiet"),
}
# A method that has no model does as these ask.
_NO_MODEL = (("scoring_model", "none"), ("deadline", 0))


def ignored_settings(settings: Settings) -> list[str]:
    """Those that have been changed, and make no difference to the chosen method."""
    unused = [name for names, methods in _USED_BY.items() if settings.method not in methods for name in names]
    values = ((name, getattr(settings, name)) for name in unused)
    return [
        name
        for name, value in values
        if value != Settings.model_fields[name].default and (name, value) not in _NO_MODEL
    ]


def config_path() -> Path:
    return Path(os.environ.get("ATTNCOMPRESS_CONFIG") or platformdirs.user_config_path("attncompress") / "config.toml")


def load_settings(**given: Any) -> Settings:
    """Keywords win over ATTNCOMPRESS_* variables, which win over the TOML file."""
    try:
        return Settings(**{**_read_config(), **EnvSettingsSource(Settings)(), **given})
    except ValidationError as error:
        problem = error.errors()[0]
        name = problem["loc"][0]
        if problem["type"] == "extra_forbidden":
            raise SettingsError(
                f"unknown setting {name!r}; the settings are {', '.join(Settings.model_fields)}"
            ) from None
        raise SettingsError(f"setting {name}={problem['input']!r} is not valid: {problem['msg']}") from None


def _read_config() -> dict[str, Any]:
    path = config_path()
    if not path.exists() and not os.environ.get("ATTNCOMPRESS_CONFIG"):
        return {}
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read the settings file {path}: {error}") from None
    # Recall runs in other folders than the proxy, so a path in the file is relative to the file.
    store, model = config.get("store"), config.get("scoring_model")
    if isinstance(store, str) and store and not store.startswith("~") and ":" not in store:
        config["store"] = str(path.absolute().parent / store)
    if isinstance(model, str) and model not in ("", "auto", "none") and os.path.isdir(path.parent / model):  # noqa: PTH112
        config["scoring_model"] = str(path.absolute().parent / model)
    return config
