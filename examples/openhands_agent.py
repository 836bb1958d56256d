"""An OpenHands agent that reads files. Usage: python openhands_agent.py openai/gpt-5 "What does setup.py do?" """

import sys
from pathlib import Path

from openhands.sdk import LLM, Agent, Conversation
from openhands.sdk.tool import Action, Observation, Tool, ToolDefinition, ToolExecutor, register_tool

from attncompress.integrations.openhands import with_compression


class ReadAction(Action):
    path: str


class ReadObservation(Observation):
    pass


class Reader(ToolExecutor):
    def __call__(self, action, conversation=None):
        return ReadObservation.from_text(Path(action.path).read_text())


class ReadFileTool(ToolDefinition):
    @classmethod
    def create(cls, conv_state):
        return [cls(description="Read a text file.", action_type=ReadAction, executor=Reader())]


register_tool(ReadFileTool.name, ReadFileTool)


def main(model, task):
    agent = with_compression(Agent(llm=LLM(model=model), tools=[Tool(name=ReadFileTool.name)]))
    conversation = Conversation(agent, workspace=".")
    conversation.send_message(task)
    conversation.run()
    return conversation


if __name__ == "__main__":
    main(*sys.argv[1:])
