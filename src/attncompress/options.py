"""The options of one request, and the one place where they are merged with the settings."""

from typing import TypedDict, get_args

from attncompress.cuts.render import Recall
from attncompress.errors import SettingsError
from attncompress.formats.request import Request
from attncompress.history.prompts import RequestKind
from attncompress.methods.context import Context
from attncompress.settings import Edits, Folding, RecallKind, Settings, Thinking

_CHOICES = {"recall": RecallKind, "edits": Edits, "thinking": Thinking, "fold": Folding, "kind": RequestKind}


class Options(TypedDict, total=False):
    """What may differ from one request to the next."""

    model: str | None
    """The agent's model, which sets the prices and the rules. Default: the body's."""
    format: str | None
    """chat, responses, anthropic, gemini or converse. Default: detected."""
    recall: RecallKind
    """Overrides the setting."""
    recall_name: str | None
    """The tool or command that markers name. Default: `expand`, or `attncompress expand`."""
    edits: Edits
    """Overrides the setting."""
    thinking: Thinking
    """Overrides the setting."""
    fold: Folding
    """Overrides the setting."""
    kind: RequestKind | None
    """main, side or subagent, where the caller knows. A side request is also recognised by its last message."""
    too_long: int
    """How many times the provider has refused this request as too long. `auto` cuts deeper each time, up to four."""
    breakpoints: bool
    """False adds no cache breakpoint, for a server that refuses them."""
    at: float | None
    """The request's time, in seconds since the epoch. Default: now."""
    owner: str
    """Keeps the users of a shared store apart."""
    dry_run: bool
    """Store nothing. This is for counting tokens: the result must not be sent to a model."""

    _provider_can_drop_thinking: bool
    """Set by the proxy alone, which can add the header that asks the provider to discard invalidated thinking."""
    _thinking_is_separable: bool
    """Set by adapters alone. False if the framework cannot send a turn without its thinking."""
    _paused: bool
    """Set by the fall-back alone, to tell `hold` that the user has paused us and that nothing has failed."""


def check_options(options: Options) -> None:
    unknown = options.keys() - Options.__optional_keys__
    if unknown:
        raise TypeError(f"unexpected keyword {min(unknown)!r}; settings go to Compressor(...)")
    for name, kind in _CHOICES.items():
        value = options.get(name)
        if value is not None and value not in get_args(kind):
            raise SettingsError(f"{name}={value!r} is not valid: choose {', '.join(get_args(kind))}")


def context_for(request: Request, settings: Settings, options: Options, now: float) -> Context:
    """The context of a request, as yet without the request before it. Options outrank the body and the settings."""
    at = options.get("at")
    # A subagent makes side requests too, so what the request shows outranks what the caller says.
    kind = "side" if request.is_side_request else options.get("kind")
    return Context(
        request=request,
        settings=settings,
        owner=options.get("owner", ""),
        model=options.get("model") or request.model,
        recall=Recall(options.get("recall", settings.recall) or "none", options.get("recall_name")),
        edits=options.get("edits") or settings.edits,
        thinking_setting=options.get("thinking") or settings.thinking,
        fold_setting=options.get("fold") or settings.fold,
        kind=kind or "main",
        too_long=options.get("too_long", 0),
        adds_breakpoints=options.get("breakpoints", True),
        provider_can_drop_thinking=options.get("_provider_can_drop_thinking", False),
        thinking_is_separable=options.get("_thinking_is_separable", True),
        dry_run=options.get("dry_run", False),
        now=now if at is None else at,
    )
