"""The pipeline: request, history, schedule, store, request."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack, get_args

from attncompress import formats
from attncompress.errors import SettingsError
from attncompress.excerpt import excerpt
from attncompress.formats import Request
from attncompress.methods import build_schedule
from attncompress.prices import prices_for
from attncompress.reading import Reader
from attncompress.render import Cut, Recall
from attncompress.result import Result, summarise
from attncompress.schedule.base import Decision, Schedule, Situation, Terms
from attncompress.settings import Edits, RecallKind, load_settings
from attncompress.store import open_store
from attncompress.store.lineage import Lineage
from attncompress.store.plans import Plan, Plans
from attncompress.text import digest

Payload = Sequence[Mapping[str, Any]] | Mapping[str, Any]
"""A message list, or a whole request body with `messages` or `input`."""

# These say where and how fast the work is done, not what is decided.
_OPERATIONAL = {"store", "store_limit_mb", "store_days", "device", "kv_budget_mb", "deadline", "recall", "edits"}


class Options(TypedDict, total=False):
    """What may differ from one request to the next."""

    model: str | None
    """The agent's model, which sets the prices and the rules. Default: the body's."""
    format: str | None
    """chat, responses or anthropic. Default: detected."""
    recall: RecallKind
    """Overrides the setting."""
    recall_name: str | None
    """The tool or command that markers name. Default: `expand`, or `attncompress expand`."""
    edits: Edits
    """Overrides the setting."""
    owner: str
    """Keeps the users of a shared store apart."""
    dry_run: bool
    """Store nothing. For counting tokens: the result must not be sent to a model."""


class Compressor:
    """Compresses the requests of any number of conversations. Safe to share between threads."""

    def __init__(self, *, reader: Reader | None = None, **settings: Any) -> None:
        self.settings = load_settings(**settings)
        self.store = open_store(self.settings)
        self.plans = Plans(self.store)
        self._schedule: Schedule = build_schedule(self.settings, reader)

    def compress(self, messages: Payload, **options: Unpack[Options]) -> Result:
        """Return the request to send in place of this one, which is left as it is."""
        started = time.perf_counter()
        request, terms, lineage = self._open(messages, options)
        previous = self.plans.find(lineage)
        retried = previous.decision if previous and lineage.is_retry_of(previous) else None
        decision = retried or self._schedule(_situation(request, terms, lineage, previous))
        plan = lineage.plan(decision, previous)
        if not options.get("dry_run"):
            # A retry is saved again for its time: it has refreshed the provider's cache.
            plan = self.plans.save(lineage, plan, overrule=retried is not None)
        return summarise(request, terms, plan, previous, decision.work, time.perf_counter() - started)

    def hold(self, messages: Payload, *, uncut: bool = False, **options: Unpack[Options]) -> Result:
        """Make no new cut: earlier cuts stay and new outputs go whole. Works while the store is down.

        This is the fall-back for when `compress` fails or takes too long; a `compress` of the same
        request that ends later yields to it. `uncut` drops the earlier cuts too, for good.
        """
        started = time.perf_counter()
        request, terms, lineage = self._open(messages, options)
        previous = self.plans.find_despite_failure(lineage)
        decision = previous.decision if previous and not uncut else Decision()
        plan = lineage.plan(decision, previous)
        if not options.get("dry_run"):
            plan = self.plans.save_despite_failure(lineage, plan, overrule=uncut)
        return summarise(request, terms, plan, previous, decision.work, time.perf_counter() - started)

    def expand(
        self,
        id: str,
        start: int | None = None,
        end: int | None = None,
        *,
        pattern: str | None = None,
        owner: str = "",
    ) -> str:
        """The original of a cut output: all of it, lines start to end (from 1, both included), or a search."""
        return excerpt(self.plans.original(owner, id), start, end, pattern)

    def cuts_of(self, conversation: str, *, owner: str = "") -> list[Cut]:
        """The cuts in the latest request of a conversation, which `Result.conversation` names."""
        return self.plans.latest_cuts(owner, conversation)

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _policy(self) -> str:
        return self.settings.model_dump_json(exclude=_OPERATIONAL)

    def _open(self, messages: Payload, options: Options) -> tuple[Request, Terms, Lineage]:
        _check(options)
        request = formats.parse(messages, options.get("format"))
        model = options.get("model") or request.model
        terms = Terms(
            model=model,
            prices=prices_for(model, self.settings),
            caching=request.caching,
            recall=Recall(options.get("recall", self.settings.recall) or "none", options.get("recall_name")),
            edits=options.get("edits") or self.settings.edits,
        )
        policy = digest(self._policy, model or "", repr(terms.recall), terms.edits)
        return request, terms, Lineage(request.history, options.get("owner", ""), policy)


def _check(options: Options) -> None:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword {min(unknown)!r}; settings go to Compressor(...)")
    for name, choices in (("recall", get_args(RecallKind)), ("edits", get_args(Edits))):
        if (value := options.get(name)) is not None and value not in choices:
            raise SettingsError(f"{name}={value!r} is not valid: choose {', '.join(choices)}")


def _situation(request: Request, terms: Terms, lineage: Lineage, previous: Plan | None) -> Situation:
    situation = Situation(request.history, terms, lineage.conversation(previous))
    if previous is None:
        return situation
    earlier = previous.decision
    return replace(
        situation, cuts=earlier.cuts, memo=earlier.memo, seen=previous.turns, idle=time.time() - previous.sent_at
    )
