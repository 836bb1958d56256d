"""What one replica asks of all the others."""

from collections.abc import Collection
from typing import Any

from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from attncompress.store.base import Store
from attncompress.store.lineage import Lineage, Plan
from attncompress.store.plans import Plans

WAIT_SECONDS = 5.0


def ask_all(handle: DeploymentHandle, method: str, *arguments: Any) -> list[Any]:
    """The answers of the replicas that give one in time."""
    try:
        answers = handle.broadcast(method, *arguments).results(timeout_s=WAIT_SECONDS, return_exceptions=True)
    except (RayError, RayServeException, TimeoutError):
        return []
    return [answer for answer in answers if not isinstance(answer, BaseException)]


class SharedPlans(Plans):
    """When the store lacks the previous request, the replica that served it may still remember what it sent."""

    def __init__(self, store: Store, proxies: DeploymentHandle) -> None:
        super().__init__(store)
        self._proxies = proxies

    def own(self, owner: str, spines: Collection[str]) -> list[Plan]:
        with self._lock:
            entries = list(self._recent.items())
        return [plan for (of, _), (spine, plan) in entries if of == owner and spine in spines]

    def _remembered(self, lineage: Lineage) -> list[Plan]:
        answers = ask_all(self._proxies, "remembered", lineage.owner, set(lineage.spines))
        return [*super()._remembered(lineage), *(plan for plans in answers for plan in plans)]
