"""mini-swe-agent, through its own SWE-bench runner and configuration, with our model class."""

import json
import logging
from pathlib import Path
from typing import Any

import litellm
import openai
from minisweagent.config import get_config_from_spec
from minisweagent.run.benchmarks.swebench import DEFAULT_CONFIG_FILE, process_instance
from minisweagent.utils.serialize import recursive_merge

from attncompress.history.turns import Message
from attncompress.integrations.mini import CompressedModel
from attncompress.lab.evaluation import programs
from attncompress.lab.evaluation.agents import AgentOptions, Solution
from attncompress.lab.evaluation.errors import EvalError, Stopped
from attncompress.lab.evaluation.meter import Meter
from attncompress.lab.evaluation.tasks import Task

_ORDINARY_ENDS = ("Submitted", "LimitsExceeded", "TimeExceeded", "RepeatedFormatError")


class MeteredModel(CompressedModel):
    # A request that the provider calls malformed would be sent ten times, over six minutes.
    abort_exceptions = [*CompressedModel.abort_exceptions, Stopped, litellm.exceptions.BadRequestError]  # noqa: RUF012

    def __init__(self, *, meter: Meter, **kwargs: Any) -> None:
        super().__init__(compressor=meter.compressor, **kwargs)
        self.adapter = self._meter = meter

    def _query(self, messages: list[Message], **kwargs: Any) -> Any:
        try:
            response = super()._query(messages, **kwargs)
        except openai.APIError as error:  # The base of LiteLLM's errors, for every provider.
            self._meter.check_refusal(getattr(error, "status_code", None))
            raise
        self._meter.record(response.model_dump(mode="json").get("usage"))
        return response


class MiniAgent:
    def __init__(self, options: AgentOptions) -> None:
        litellm.suppress_debug_info = True
        try:
            litellm.get_llm_provider(options.model)
        except litellm.exceptions.BadRequestError:
            raise EvalError(f"LiteLLM cannot tell who serves {options.model!r}; write it as provider/name") from None
        if missing := litellm.validate_environment(options.model, api_base=options.base_url)["missing_keys"]:
            raise EvalError(f"{options.model} needs a key: set {' or '.join(missing)}")
        address = {"api_base": options.base_url} if options.base_url else {}
        ours = {
            # Its own cost limit would end the uncompressed attempts first. The experiment has its own prices and cap.
            "agent": {"step_limit": options.max_steps, "cost_limit": 0},
            "model": {"model_name": options.model, "model_kwargs": address, "cost_tracking": "ignore_errors"},
        }
        try:
            theirs = [get_config_from_spec(spec) for spec in options.overrides]
        except ValueError as error:
            raise EvalError(str(error)) from None
        self._config = recursive_merge(get_config_from_spec(DEFAULT_CONFIG_FILE), ours, *theirs)
        # Its runner prints every container and traceback; the trajectory has those too.
        logging.getLogger("minisweagent").handlers = [logging.NullHandler()]
        logging.getLogger("minisweagent").propagate = False

    def solve(self, task: Task, meter: Meter, folder: Path) -> Solution:
        instance = {"instance_id": task.id, "problem_statement": task.statement, "image_name": task.image}
        progress = _Progress()
        process_instance(instance, folder, self._config_for(task, meter), progress)  # type: ignore[arg-type]
        trajectory = folder / task.id / f"{task.id}.traj.json"
        if not trajectory.exists():
            return Solution(status=progress.status, error=f"the agent's environment did not start ({progress.status})")
        info = json.loads(trajectory.read_text())["info"]
        crash = "" if progress.status in _ORDINARY_ENDS else f"{progress.status}: {info.get('exception_str')}"
        return Solution(info["submission"] or "", progress.status, crash, trajectory)

    def _config_for(self, task: Task, meter: Meter) -> dict[str, Any]:
        prompt = self._config["agent"]["instance_template"].replace("/testbed", "{{ cwd }}")
        on_host = {"environment_class": "local", "env": {**programs.blank_keys(), "BASH_ENV": ""}}
        return recursive_merge(
            self._config,
            {
                "agent": {"instance_template": prompt},
                "model": {"model_class": f"{__name__}.{MeteredModel.__name__}", "meter": meter},
                "environment": {"cwd": task.workdir, **({} if task.image else on_host)},
                "run": {"env_startup_command": task.setup} if task.setup else {},
            },
        )


class _Progress:
    """In place of the runner's live display."""

    status = ""

    def on_instance_start(self, instance_id: str) -> None:
        pass

    def update_instance_status(self, instance_id: str, message: str) -> None:
        pass

    def on_instance_end(self, instance_id: str, exit_status: str | None) -> None:
        self.status = exit_status or ""
