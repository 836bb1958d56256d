"""What one replica asks of all the others."""

from collections.abc import Collection
from typing import Any

from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from attncompress.store.base import Store
from attncompress.store.plan import Plan
from attncompress.store.plans import Plans

WAIT_SECONDS = 5.0


def ask_all(handle: DeploymentHandle[Any], method: str, *arguments: Any) -> list[Any]:
    """The answers of the replicas that give one in time."""
    try:
        answers = handle.broadcast(method, *arguments).results(timeout_s=WAIT_SECONDS, return_exceptions=True)
    except (RayError, RayServeException, TimeoutError):
        return []
    return [answer for answer in answers if not isinstance(answer, BaseException)]


class SharedPlans(Plans):
    """When the store lacks the previous request, the replica that served it may still remember what it sent."""

    def __init__(self, store: Store, proxies: DeploymentHandle[Any]) -> None:
        super().__init__(store)
        self._proxies = proxies

    def own(self, owner: str, spines: Collection[str]) -> list[Plan]:
        return super().remembered(owner, spines)

    def remembered(self, owner: str, spines: Collection[str]) -> list[Plan]:
        answers = ask_all(self._proxies, "remembered", owner, spines)
        return [*self.own(owner, spines), *(plan for plans in answers for plan in plans)]
