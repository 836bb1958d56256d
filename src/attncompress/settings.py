"""Every setting, declared once. Keywords, flags, variables and the TOML file all come from here.

They are parsed by hand: importing pydantic takes longer than all the rest of `attncompress expand`.
"""

import json
import math
import os
import re
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args

import platformdirs

from attncompress.errors import SettingsError

Method = Literal[
    "auto", "paper", "original", "random", "slidingwindow", "obsmask", "lingua", "llmsummary", "agentdiet", "cliff"
]  # fmt: skip
RecallKind = Literal["tool", "command", "none"]
Edits = Literal["auto", "never", "always"]
Thinking = Literal["auto", "keep"]
Folding = Literal["auto", "never"]
LayerName = Literal["first", "middle", "last", "mean"]


Parser = Callable[[Any], Any]
"""Takes a value or its text. Raises ValueError or TypeError."""


def default_store() -> str:
    return str(platformdirs.user_data_path("attncompress") / "store.db")


def _number(kind: type, least: float = -math.inf, most: float = math.inf, *, above: float = -math.inf) -> Parser:
    def parse(value: Any) -> Any:
        if not math.isfinite(number := float(value)) or kind(number) != number:
            raise ValueError(f"give a {'whole' if kind is int else 'finite'} number")
        if number > most:
            raise ValueError(f"the most is {most}")
        if number < least or number <= above:
            raise ValueError(f"the least is {least}" if number < least else f"it must be more than {above}")
        return kind(number)

    return parse


def _text(pattern: str = ".+", advice: str = "it is empty") -> Parser:
    def parse(value: Any) -> str:
        if not re.fullmatch(pattern, text := "none" if value is None else os.fspath(value), re.DOTALL):
            raise ValueError(advice)
        return str(text)

    return parse


def _choice(*words: str) -> Parser:
    return _text("|".join(words), f"choose {', '.join(words)}")


def _method(value: Any) -> Any:
    """Accept the paper's SlidingWindow as well as sliding-window and sliding_window."""
    return _choice(*get_args(Method))(re.sub("[-_]", "", value).lower().replace("cliffcompaction", "cliff"))


def _switch(value: Any) -> bool:
    word = _text("true|t|yes|y|on|1|false|f|no|n|off|0", "choose true, false")(str(value).lower())
    return word in ("true", "t", "yes", "y", "on", "1")


def _listed(value: Any, parse: Parser = os.fspath) -> tuple[Any, ...]:
    return tuple(map(parse, filter(None, map(str.strip, value.split(","))) if isinstance(value, str) else value))


def _layers(value: Any) -> Any:
    if isinstance(value, str) and value.isalpha():
        return _choice(*get_args(LayerName))(value)
    return _listed([value] if isinstance(value, int) else value, _number(int))


def _setting(default: Any, parse: Parser, help: str) -> Any:
    return field(default=default, metadata={"parse": parse, "help": help})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Build one with `load_settings`, which reads the variables and the TOML file, and checks every value."""

    method: Method = _setting("auto", _method, "How to cut: auto, the published method (paper), or a baseline.")
    ratio: float | None = _setting(
        None,
        _number(float, above=0, most=1),
        "Share of old output to keep, up to 1. Default: the method's own; auto has no fixed share.",
    )
    tail: int = _setting(
        2, _number(int, 0), "Newest turns that an edit leaves whole, unless the request would otherwise be too long."
    )
    window: int = _setting(10, _number(int, 1), "paper: select from the whole history again after this many turns.")
    threshold: float = _setting(
        -2.0, _number(float), "paper: how far perplexity must jump to start a block, in standard deviations."
    )
    layers: LayerName | tuple[int, ...] = _setting(
        "last",
        _layers,
        "Layers of the scoring model whose attention counts: first, middle, last, mean, or numbers such as 13,14.",
    )
    segmenter: str = _setting(
        "perplexity",
        _choice("perplexity", "tokens"),
        "paper: select blocks of lines (perplexity) or single tokens (tokens).",
    )
    scorer: str = _setting(
        "attention", _choice("attention", "random"), "paper: rank by attention, or at random (random)."
    )
    schedule: str = _setting(
        "rolling", _choice("rolling", "once"), "paper: revisit earlier cuts (rolling), or cut each output once (once)."
    )

    scoring_model: str = _setting(
        "auto",
        _text(),
        "For paper and rank_by=attention: a Hugging Face name, a folder, auto (the paper's, by memory) or none.",
    )
    device: str = _setting(
        "auto",
        _text(r"auto|cpu|mps|cuda(:\d+)?", "choose auto, cpu, mps, cuda, cuda:N"),
        "Where the scoring model runs: auto, cpu, mps, cuda or cuda:N.",
    )
    scoring_context: int | None = _setting(
        None, _number(int, 256), "Tokens that the scoring model reads at once. Default: by hardware."
    )
    kv_budget_mb: int | None = _setting(
        None, _number(int, 0), "Megabytes for the scoring model's KV cache. Default: by hardware."
    )
    reuse: bool = _setting(
        True, _switch, "Use the scoring model's KV cache. With false, it reads everything again on every turn."
    )
    deadline: float | None = _setting(
        None,
        _number(float, 0),
        "With rank_by=attention: seconds after which an edit stops waiting for the model and ranks by text.",
    )

    recall: RecallKind = _setting(
        "none",
        _choice(*get_args(RecallKind)),
        "How the agent gets cut text back: tool, command or none. Default: none, but wrap, serve and eval choose.",
    )
    edits: Edits = _setting(
        "auto",
        _choice(*get_args(Edits)),
        "When to shorten outputs that the model has already seen: when it pays (auto), never, or always.",
    )
    thinking: Thinking = _setting(
        "auto",
        _choice(*get_args(Thinking)),
        "Whether an edit may delete the model's thinking from finished tasks: yes (auto), or no (keep).",
    )
    fold: Folding = _setting(
        "auto",
        _choice(*get_args(Folding)),
        "Whether an edit may replace the calls and outputs of finished tasks with a note: yes (auto), or never.",
    )
    arrival: str = _setting(
        "logs",
        _choice("logs", "all", "none"),
        "With recall, what to cut from a new output: repeats and noise (logs), any large output too (all), or none.",
    )
    rank_by: str = _setting(
        "text",
        _choice("text", "attention"),
        "auto: rank old lines by text signals (text), or by a scoring model's attention (attention).",
    )
    max_context: int | None = _setting(
        None, _number(int, 1), "Keep the history within this many tokens, even if that costs more. For auto and cliff."
    )
    protect: tuple[str, ...] = _setting(
        (), _listed, "Tools or files whose output auto never cuts, as globs separated by commas."
    )
    cache_read_price: float | None = _setting(
        None, _number(float, 0, 1), "Price of a cache read, as a multiple of the input price. Default: the model's."
    )
    cache_write_price: float | None = _setting(
        None, _number(float, 1), "Price of a cache write, as a multiple of the input price. Default: the model's."
    )
    cache_lifetime: float | None = _setting(
        None,
        _number(float, 1),
        "Seconds that the prompt cache lives, where the request does not say. Default: the model's.",
    )

    llm_url: str | None = _setting(None, os.fspath, "llmsummary, agentdiet: base URL of an OpenAI-compatible API.")
    llm_model: str | None = _setting(
        None, os.fspath, "llmsummary, agentdiet: the model to ask at that URL. Default: the agent's."
    )

    store: str = field(
        default_factory=default_store,
        repr=False,  # A URL may hold a password.
        metadata={
            "parse": lambda value: os.fspath(value or default_store()),
            "help": "Where originals are kept: a SQLite file or a redis:// URL. Default: in your data folder.",
        },
    )
    store_limit_mb: float = _setting(
        1024, _number(float, above=0), "Megabytes at which the store starts to evict old conversations."
    )
    store_days: float = _setting(
        30, _number(float, above=0), "Days until an unused conversation is deleted from the store."
    )

    shadow: bool = _setting(False, _switch, "Send requests unchanged, and count what would have been saved.")
    holdout: float = _setting(
        0.0,
        _number(float, 0, 1),
        "Share of new sessions, such as 0.5, that run in shadow, so that `stats` can compare them with the others.",
    )
    enabled: bool = _setting(True, _switch, "With --no-enabled, the client starts unchanged and no proxy runs.")
    status_line: bool = _setting(False, _switch, "Show the context's size and the saving in Claude Code's status line.")

    given: frozenset[str] = field(default=frozenset(), repr=False, compare=False)
    """The settings that a keyword, a variable or the file has set."""

    @property
    def uses_model(self) -> bool:
        return self.method == "paper" or (self.method == "auto" and self.rank_by == "attention")

    def model_dump(self, include: Collection[str] | None = None, exclude: Collection[str] = ()) -> dict[str, Any]:
        names = (name for name in FIELDS if (include is None or name in include) and name not in exclude)
        return {name: getattr(self, name) for name in names}

    def model_dump_json(self, include: Collection[str] | None = None, exclude: Collection[str] = ()) -> str:
        return json.dumps(self.model_dump(include, exclude), ensure_ascii=False, separators=(",", ":"))


FIELDS = {one.name: one for one in fields(Settings) if one.metadata}

MODEL_SETTINGS = frozenset({"scoring_model", "device", "scoring_context", "kv_budget_mb", "reuse"})
"""Those that set up the scoring model."""

SWITCHES = frozenset({"shadow", "enabled", "status_line"})
"""The settings whose flags take no value, as in `--shadow` and `--no-shadow`."""

LAUNCH_SETTINGS = SWITCHES | {"holdout"}
"""The settings that say how a client or a proxy is started. `Compressor` does not act on them."""

OPERATIONAL_SETTINGS = LAUNCH_SETTINGS | {
    "store",
    "store_limit_mb",
    "store_days",
    "device",
    "kv_budget_mb",
    "deadline",
    "recall",
    "edits",
    "fold",
}
"""The settings that the settings hash leaves out.

Most say only where and how fast the work is done. `recall`, `edits` and `fold` do change a decision, but a request can
override them, so they are hashed with the request's options.
"""

_USED_BY: dict[tuple[str, ...], tuple[str, ...]] = {
    ("thinking", "fold", "arrival", "protect", "rank_by", "deadline"): ("auto",),
    ("max_context",): ("auto", "cliff"),
    ("window", "threshold", "segmenter", "scorer", "schedule"): ("paper",),
    ("edits",): ("auto", "paper"),
    ("ratio",): ("auto", "paper", "random", "lingua"),
    ("llm_url", "llm_model"): ("llmsummary", "agentdiet"),
}
# A method that has no model does as these ask.
_NO_MODEL = (("scoring_model", "none"), ("deadline", 0), ("device", "cpu"))


def ignored_settings(settings: Settings) -> list[str]:
    """Those that have been changed, and make no difference to the chosen method."""
    unused = {name for names, methods in _USED_BY.items() if settings.method not in methods for name in names}
    if not settings.uses_model:
        unused |= {*MODEL_SETTINGS, "layers", "deadline"}
    if settings.method == "lingua":
        unused.remove("device")
    values = ((name, getattr(settings, name)) for name in FIELDS if name in unused)
    return [name for name, value in values if value != FIELDS[name].default and (name, value) not in _NO_MODEL]


def config_path() -> Path:
    return Path(os.environ.get("ATTNCOMPRESS_CONFIG") or platformdirs.user_config_path("attncompress") / "config.toml")


def load_settings(**given: Any) -> Settings:
    """Keywords win over ATTNCOMPRESS_* variables, which win over the TOML file."""
    found = read_config_file() | settings_in_variables() | given
    values = {name: parse_setting(name, value) for name, value in found.items()}
    return Settings(**values, given=frozenset(values))


def variable_of(name: str) -> str:
    """The environment variable that sets a setting."""
    return f"ATTNCOMPRESS_{name.upper()}"


def settings_in_variables() -> dict[str, str]:
    """The settings that this process's environment sets, as text."""
    variables = {name.upper(): value for name, value in os.environ.items() if value}
    return {name: variables[variable_of(name)] for name in FIELDS if variable_of(name) in variables}


def parse_setting(name: str, value: Any) -> Any:
    """A setting's checked value, from a value or its text. A wrong name or value is a SettingsError."""
    if name not in FIELDS:
        raise SettingsError(f"unknown setting {name!r}; the settings are {', '.join(FIELDS)}")
    try:
        return None if value is None and FIELDS[name].default is None else FIELDS[name].metadata["parse"](value)
    except (ValueError, TypeError, OverflowError) as error:
        reason = "it has the wrong type" if isinstance(error, TypeError) else error
        raise SettingsError(f"setting {name}={value!r} is not valid: {reason}") from None


def read_config_file() -> dict[str, Any]:
    """The values in the user's TOML file, not yet checked."""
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
