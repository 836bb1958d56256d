"""mini-swe-agent: `mini --model-class attncompress.integrations.mini.CompressedModel`."""

from typing import Any

from minisweagent.models.litellm_model import LitellmModel
from minisweagent.models.litellm_response_model import LitellmResponseModel
from minisweagent.models.litellm_textbased_model import LitellmTextbasedModel

from attncompress.compressor import Compressor
from attncompress.history.recalls import expand_command
from attncompress.history.turns import Message
from attncompress.integrations.adapter import Adapter, usage_in
from attncompress.result import Result

_NO_OPERATION = "true"


class CompressedModel(LitellmModel):
    """mini-swe-agent's default model class, sending a cut history. The trajectory keeps the originals.

    It answers `attncompress expand` itself, so the environment needs nothing installed. Besides the model's own
    configuration it takes the settings of `Compressor`, or a ready one, and an `owner` for a shared store.
    """

    def __init__(self, *, compressor: Compressor | None = None, owner: str = "", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        settings = {name: value for name, value in kwargs.items() if name not in type(self.config).model_fields}
        self.adapter = Adapter("command", settings, compressor=compressor, owner=owner, client="mini")
        self._sent: Result | None = None

    def _prepare_messages_for_api(self, messages: list[Message]) -> list[Message]:
        prepared = super()._prepare_messages_for_api(messages)
        self._sent = self.adapter.compress(
            prepared,
            model=self.config.model_name,
            format="responses" if isinstance(self, LitellmResponseModel) else "chat",
            # Any tool but bash is a format error here.
            recall="none" if self.adapter.recall == "none" else "command",
        )
        return self._sent.messages if self._sent else prepared

    def _query(self, messages: list[Message], **kwargs: Any) -> Any:
        response = super()._query(messages, **kwargs)
        usage = usage_in(response.model_dump(mode="json").get("usage"))
        self.adapter.observe(self._sent, usage, model=self.config.model_name)
        return response

    def _parse_actions(self, response: Any) -> list[dict[str, Any]]:
        """A reply's actions, with a recall as a command that does nothing: the environment runs every action."""
        actions = []
        for action in super()._parse_actions(response):
            recall = expand_command(action["command"])
            if recall:
                actions.append({**action, "command": _NO_OPERATION, "recall": recall})
            else:
                actions.append(action)
        return actions

    def format_observation_messages(
        self, message: Message, outputs: list[dict[str, Any]], template_vars: dict[str, Any] | None = None
    ) -> list[Message]:
        observations = super().format_observation_messages(message, outputs, template_vars)
        # A user who rejects the actions leaves fewer outputs than actions.
        for action, observation, _ in zip(message.get("extra", {}).get("actions", []), observations, outputs):  # noqa: B905
            if "recall" in action:
                self._answer(action["recall"], observation)
        return observations

    def _answer(self, command: str, observation: Message) -> None:
        # The agent's own template would elide the middle of a long answer.
        answer = self.adapter.answer(command)
        text = f"<returncode>{int(answer.failed)}</returncode>\n<output>\n{answer.text}</output>"
        observation["output" if "output" in observation else "content"] = text
        observation["extra"] |= {"raw_output": answer.text, "returncode": int(answer.failed)}


class CompressedResponseModel(CompressedModel, LitellmResponseModel):
    """In place of `litellm_response`."""


class CompressedTextModel(CompressedModel, LitellmTextbasedModel):
    """In place of `litellm_textbased`."""
