"""mini-swe-agent, asking before each command. Usage: python mini_agent.py openai/gpt-5 "Fix the failing test" """

import sys

from minisweagent.agents.interactive import InteractiveAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models import get_model


def main(model_name, task, **agent_options):
    config = get_config_from_spec("mini.yaml")
    model = get_model(model_name, {**config["model"], "model_class": "attncompress.integrations.mini.CompressedModel"})
    agent = InteractiveAgent(model, LocalEnvironment(**config["environment"]), **config["agent"] | agent_options)
    agent.run(task)
    return agent.messages


if __name__ == "__main__":
    main(*sys.argv[1:])
