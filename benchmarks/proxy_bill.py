"""Replay recorded runs through the proxy to the strict mock, as a Messages client with cache breakpoints.

It compares three figures for the input bill, each as a share of the uncompressed one: what the mock charged, what
`bench` predicts, and what `stats` estimates.

    python -m benchmarks.proxy_bill RUNS_FOLDER
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import httpx

from attncompress import Compressor
from attncompress.billing.prices import Usage, prices_for
from attncompress.lab.bench.corpus import load_runs
from attncompress.lab.bench.measure import measure
from attncompress.lab.bench.messages_client import as_anthropic, requests_with_breakpoints
from attncompress.logs.whole_sessions import WholeSession
from attncompress.proxy import ProxyConfig, proxy_settings, running
from attncompress.replay.run import Run
from tests.mock_provider import MockProvider

MODEL = "claude-sonnet-4-5"
SECONDS_A_TURN = 15


class Bills(NamedTuple):
    """In tokens at the full input price."""

    charged_raw: float
    charged: float
    predicted_raw: float
    predicted: float
    estimated_raw: float
    estimated: float

    def shares(self):
        return [sent / raw for raw, sent in zip(self[::2], self[1::2], strict=True)]


def charge(run, mock, url):
    """None if the mock refuses a request."""
    mock.reset()
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        for body in requests_with_breakpoints(as_anthropic(run)):
            tools = [{**body["tools"][0], "name": "attncompress_expand"}]
            if client.post("/v1/messages", content=json.dumps({**body, "model": MODEL, "tools": tools})).is_error:
                return None
            mock.advance(SECONDS_A_TURN)
    return mock.bill


def compare(log, mock):
    """None for a run that breaks the Messages API's rules as it was recorded."""
    run = Run.of(log)
    if (raw := charge(run, mock, mock.url)) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        settings = proxy_settings(store=Path(folder, "store.db"))
        with Compressor(**settings) as compressor, running(compressor, ProxyConfig(mock.url)) as proxy:
            charged = charge(run, mock, proxy.url)
    totals = proxy.ledger.totals()
    if charged is None or totals["failures"]:
        raise RuntimeError("the proxy failed on a run that the mock accepts")
    predicted = measure(WholeSession.of(log.as_model(MODEL)), compressor.settings)
    # `stats` counts the output too, which is the mock's "ok" and not the run's.
    output = prices_for(MODEL).cost(Usage(0, output=round(totals["output_tokens"])))
    estimated = totals["raw_bill"] - output, totals["sent_bill"] - output
    return Bills(raw, charged, predicted.raw.breakpoints, predicted.sent.breakpoints, *estimated)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    rows = []
    print("charged predicted estimated")
    with MockProvider(bound=False, record=False) as mock:
        for log in load_runs(parser.parse_args().runs, MODEL, lambda why: print(why, file=sys.stderr)):
            if bills := compare(log, mock):
                rows.append(bills)
                print("{:7.3f} {:9.3f} {:9.3f} ".format(*bills.shares()), Path(log.name).stem, flush=True)
            else:
                print("refused as recorded:", Path(log.name).stem, flush=True)
    total = Bills(*map(sum, zip(*rows, strict=True)))
    print("{:7.3f} {:9.3f} {:9.3f} ".format(*total.shares()), f"all {len(rows)} runs")


if __name__ == "__main__":
    main()
