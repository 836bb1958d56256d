"""Run the mock as a process. It prints its URL, and serves until it is stopped."""

import argparse
import pkgutil

from tests.mock_provider import MockProvider

parser = argparse.ArgumentParser(prog="python -m tests.mock_provider", description=__doc__)
parser.add_argument("--port", type=int, default=0)
parser.add_argument("--script", type=pkgutil.resolve_name, help="module:function")
parser.add_argument("--no-record", dest="record", action="store_false", help="keep no requests, for load tests")
mock = MockProvider(**vars(parser.parse_args()))
print(mock.url, flush=True)
mock.run()
