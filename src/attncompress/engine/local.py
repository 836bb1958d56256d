"""A `Reader` that loads its model when it is first asked something."""

import time
from collections.abc import Sequence
from threading import Lock
from typing import TYPE_CHECKING

from attncompress.engine.availability import require_model
from attncompress.errors import ModelError
from attncompress.reading import Counters, ModelInfo, Offsets, Passage, Prompt, Reading
from attncompress.settings import Settings

if TYPE_CHECKING:
    from attncompress.engine.core import Engine

RETRY_SECONDS = 60


class LocalReader:
    def __init__(self, settings: Settings) -> None:
        require_model(settings)
        self._settings = settings
        self._engine: Engine | None = None
        self._failure: tuple[float, str] | None = None
        self._loading = Lock()

    def info(self) -> ModelInfo:
        return self._load().info

    def token_starts(self, texts: Sequence[str]) -> list[Offsets]:
        encoder = self._load().encoder
        return [encoder.tokenize(text).starts for text in texts]

    def read(self, prompt: Prompt) -> Reading:
        return self._load().read(prompt)

    def counters(self) -> Counters:
        """Totals so far. Loads nothing and never waits."""
        return self._engine.counters if self._engine else Counters()

    def tokens_per_second(self) -> float:
        """Time one short reading at full depth."""
        text = "".join(f"line {number}: value = compute(item)\n" for number in range(20))
        self.read(Prompt((Passage("user", "warm up", fleeting=True),)))
        started = time.perf_counter()
        reading = self.read(Prompt((Passage("user", text, fleeting=True),)))
        return reading.model_tokens / (time.perf_counter() - started)

    def unload(self) -> None:
        """Free the model's memory, so that another fits. It is loaded again if it is asked anything."""
        from attncompress.engine.loading import forget_weights

        with self._loading:
            self._engine = None
            forget_weights()

    def _load(self) -> "Engine":
        with self._loading:
            if self._engine is None:
                # A hub that is out of reach can take long to say so; not every request should wait for that.
                if self._failure and time.monotonic() - self._failure[0] < RETRY_SECONDS:
                    raise ModelError(self._failure[1])
                from attncompress.engine.loading import load_engine

                try:
                    self._engine = load_engine(self._settings)
                except ModelError as error:
                    self._failure = (time.monotonic(), str(error))
                    raise
            return self._engine
