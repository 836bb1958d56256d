"""While the user has paused us, a running session gets no new cut and keeps its cache."""

from attncompress import pausing
from attncompress.cuts.render import GAP
from attncompress.integrations.adapter import Adapter
from tests.histories import build, log, run
from tests.proxy.harness import Agent, extends, logs, sources


def test_a_running_session_keeps_its_cuts_and_gets_new_ones_after_resume(proxy, mock):
    agent = Agent(mock)
    agent.work(proxy, [*logs(1, name="before"), *sources(40), "ok"])
    before = mock.requests[-1]
    pausing.pause()
    agent.work(proxy, logs(1, name="during"))
    agent.finish(proxy, "Now the docs.")
    agent.work(proxy, ["ok"])
    paused = mock.requests[-1]
    pausing.resume()
    agent.work(proxy, [*logs(1, name="after"), "ok"])
    assert extends(paused, before) and extends(mock.requests[-1], paused) and not mock.rejected
    cut = [result.partition("step")[0].split()[-1] for result in mock.requests[-1].results if GAP.search(result)]
    assert len(cut) == 2 and "during" not in str(cut)
    assert not proxy.totals(len(mock.requests))["failures"]


def test_the_adapters_are_paused_too():
    adapter = Adapter("tool", {})
    pausing.pause()
    assert not adapter.compress(build([run("make", log())])).cuts
    pausing.resume()
    assert adapter.compress(build([run("make", log(name="other"))])).cuts and not adapter.fallbacks
