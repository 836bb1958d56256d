"""Does the hold-out find a known harm? A scripted agent reads each cut output again, with a given chance.

It runs through the proxy to the mock provider, and also rereads old files now and then for reasons of its own.

    python -m benchmarks.holdout_rereads
"""

import argparse
import random
import tempfile
from pathlib import Path

from attncompress import Compressor
from attncompress.cuts.render import NOTICE
from attncompress.proxy import ProxyConfig, proxy_settings, running
from attncompress.stats.comparison import Comparison
from attncompress.stats.trial import trial_sessions
from tests.histories import new_task, run, source
from tests.mock_provider import MockProvider
from tests.proxy.harness import Proxy

SHARES = (0.0, 0.1, 0.3)
OWN_REREADS = 0.03
"""The chance, at each step, that it reads an old file again whether or not that was cut."""
FILES_PER_TASK = 12


class RereadingAgent:
    """One session. It sees what the provider was sent, as a model would."""

    def __init__(self, proxy, mock, name, share):
        self.cuts = set()
        """The positions of the outputs that it has seen cut."""
        self.rereads = 0
        """How many of them it has read again for that reason."""
        self._proxy = proxy
        self._mock = mock
        self._name = name
        self._share = share
        self._pick = random.Random(name)
        self._steps = []

    def work(self, files, functions):
        self._ask()
        for number in range(1, files + 1):
            self._take(run(f"cat src/m{number}.py", source(functions, f"m{number}")))
            if self._pick.random() < OWN_REREADS:
                self._take(self._pick.choice(self._reads))
            if number % FILES_PER_TASK == 0:
                self._take(new_task())

    @property
    def _reads(self):
        return [step for step in self._steps if step.uses]

    def _take(self, step):
        """Take a step, and then read again some of the outputs that have just been cut."""
        waiting = [step]
        while waiting:
            self._steps.append(waiting.pop())
            for position, text in enumerate(self._ask().results):
                if NOTICE.match(text) and position not in self.cuts:
                    self.cuts.add(position)
                    if self._pick.random() < self._share:
                        self.rereads += 1
                        waiting.append(self._reads[position])

    def _ask(self):
        headers = {"x-session-id": self._name}
        self._proxy.ask(self._steps, "anthropic", headers=headers, task=f"Study {self._name}.").raise_for_status()
        return self._mock.requests.pop()


def trial(proxy, mock, share, *, sessions, files, functions):
    """Play sessions through a proxy with a hold-out. Returns the true rereads per 100 cut outputs, and our row."""
    agents = [RereadingAgent(proxy, mock, f"session-{number}", share) for number in range(sessions)]
    for agent in agents:
        agent.work(files, functions)
    proxy.ledger.flush()
    comparison = Comparison(trial_sessions(proxy.compressor.store.tallies(None)))
    truth = 100 * sum(agent.rereads for agent in agents) / sum(len(agent.cuts) for agent in agents)
    return truth, comparison.rows[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=24)
    sessions = parser.parse_args().sessions
    print("Its chance, and per 100 cut outputs: the truth, then our cut arm, held-out arm, change and interval")
    for share in SHARES:
        with (
            tempfile.TemporaryDirectory() as folder,
            MockProvider() as mock,
            Compressor(**proxy_settings(store=Path(folder, "store.db"), holdout=0.5, fold="never")) as compressor,
            running(compressor, ProxyConfig(mock.url)) as server,
            Proxy(server.url, server.ledger, compressor) as proxy,
        ):
            truth, row = trial(proxy, mock, share, sessions=sessions, files=48, functions=25)
            print(f"{share:.0%}", f"{truth:.2f}", *row.cells(), sep=", ", flush=True)


if __name__ == "__main__":
    main()
