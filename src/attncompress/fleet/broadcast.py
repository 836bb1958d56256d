"""What one replica asks of all the others."""

from typing import Any

from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

WAIT_SECONDS = 5.0


def ask_all(handle: DeploymentHandle[Any], method: str, *arguments: Any) -> list[Any]:
    """The answers of the replicas that give one in time."""
    try:
        answers = handle.broadcast(method, *arguments).results(timeout_s=WAIT_SECONDS, return_exceptions=True)
    except (RayError, RayServeException, TimeoutError):
        return []
    return [answer for answer in answers if not isinstance(answer, BaseException)]
