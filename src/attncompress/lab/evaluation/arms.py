"""The arms of the experiment: for each method, a ready compressor and its prices."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

from attncompress.billing.prices import Prices, prices_for
from attncompress.compressor import Compressor
from attncompress.engine.local import LocalReader
from attncompress.lab.bench.variant import Variant
from attncompress.lab.evaluation.errors import EvalError
from attncompress.lab.evaluation.meter import Budget, Meter, Tariff
from attncompress.lab.evaluation.records import slug
from attncompress.settings import LAUNCH_SETTINGS, MODEL_SETTINGS, Settings, load_settings

_PLACES = {"store", "store_limit_mb", "store_days", "llm_url", "device", "kv_budget_mb"}


@dataclass(frozen=True)
class Arm:
    label: str
    compressor: Compressor
    prices: Callable[[int], Prices]
    """By the size of a request."""
    llm_prices: Prices
    scoring_price: float

    @property
    def conditions(self) -> dict[str, Any]:
        """The settings that bear on results. The others may hold a password."""
        return dict(json.loads(self.compressor.settings.model_dump_json(exclude={*_PLACES, *LAUNCH_SETTINGS})))

    def meter(self, budget: Budget) -> Meter:
        # Under an owner of its own, an attempt cannot reuse the decisions of one that began alike.
        return Meter(
            self.compressor,
            self.compressor.settings.recall,
            uuid4().hex,
            budget=budget,
            prices=self.prices,
            llm_prices=self.llm_prices,
            scoring_price=self.scoring_price,
        )


def make_arms(methods: Sequence[str], shared: dict[str, Any], model: str, tariff: Tariff) -> list[Arm]:
    """Scoring models are loaded now, each once: a failure later would only make a method fall back."""
    variants = list({variant.label: variant for variant in (Variant.parse(text, shared) for text in methods)}.values())
    if len({slug(variant.label).lower() for variant in variants}) < len(variants):
        raise EvalError("two methods have names that differ only in case or punctuation")
    prices = partial(tariff.of_agent, model, load_settings(**shared))
    readers: dict[str, LocalReader] = {}
    arms = []
    for variant in variants:
        settings, reader = variant.settings, None
        if settings.uses_model:
            reader = readers.setdefault(settings.model_dump_json(include=MODEL_SETTINGS), LocalReader(settings))
        compressor = Compressor(reader=reader, **_keywords(settings, model))
        arms.append(Arm(variant.label, compressor, prices, _llm_prices(settings, prices()), tariff.scoring))
    for reader in readers.values():
        reader.info()
    return arms


def _keywords(settings: Settings, model: str) -> dict[str, Any]:
    """As published, `paper` and the baselines have no recall, and an LLM baseline asks the agent's own model."""
    defaults = {"recall": "command" if settings.method == "auto" else "none", "llm_model": model.split("/", 1)[-1]}
    return {**defaults, **settings.model_dump(settings.given)}


def _llm_prices(settings: Settings, agents: Prices) -> Prices:
    if settings.llm_model is None or settings.method not in ("llmsummary", "agentdiet"):
        return agents
    if (listed := prices_for(settings.llm_model)).input_per_token is None:
        raise EvalError(f"llm_model {settings.llm_model} has no listed price; leave it out to use the agent's model")
    return listed
