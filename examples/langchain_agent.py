"""A LangChain agent that reads files. Usage: python langchain_agent.py openai:gpt-5 "What does setup.py do?" """

import sys
from pathlib import Path

from langchain.agents import create_agent

from attncompress.integrations.langchain import CompressionMiddleware


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


def main(model, task):
    agent = create_agent(model, [read_file], middleware=[CompressionMiddleware()])
    return agent.invoke({"messages": [task]})["messages"]


if __name__ == "__main__":
    print(main(*sys.argv[1:])[-1].text)
