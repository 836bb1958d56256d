"""One real fleet (Ray, two replicas of each kind, Redis) goes through `drill.py`. These tests read its report."""

import json
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

if not (find_spec("ray") and find_spec("psutil") and shutil.which("redis-server")):
    pytest.skip("needs the extra `fleet`, psutil and redis-server", allow_module_level=True)

from tests.fleet.harness import can_be_private, run_in_private

CONVERSATIONS = 3


@pytest.fixture(scope="module")
def report():
    if not can_be_private():
        pytest.skip("this system makes no network namespace, or lacks `ip`")
    arguments = ["-m", "tests.fleet.drill", "--conversations", CONVERSATIONS]
    done = run_in_private(arguments, capture_output=True, text=True, timeout=900, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_conversations_stay_with_their_kv_cache_whichever_proxy_they_reach(report):
    assert len(report["requests_by_proxy"]) == 2
    assert min(report["requests_by_proxy"]) > 0
    assert report["hits"] / report["readings"] > 0.9
    # Under random routing, both scoring replicas would read nearly everything.
    assert report["model_tokens"] <= 1.05 * report["phases"]["calm"]["model_tokens"]


@pytest.mark.parametrize("phase", ["calm", "scorer killed", "proxy killed", "store back"])
def test_while_the_store_is_up_the_fleet_sends_what_one_undisturbed_process_would(report, phase):
    counts = report["phases"][phase]
    assert counts["compressed"] == counts["requests"]
    assert counts["with_cuts"] > 0


def test_only_requests_in_flight_on_the_killed_proxy_fail(report):
    failures = {phase: counts["failures"] for phase, counts in report["phases"].items()}
    assert failures.pop("proxy killed") <= CONVERSATIONS
    assert set(failures.values()) == {0}


def test_while_the_store_is_down_every_replica_repeats_the_earlier_cuts_and_makes_none(report):
    counts = report["phases"]["store down"]
    assert counts["held"] == counts["with_cuts"] == counts["requests"]
    assert report["expand_while_down"] == 503


def test_under_overload_requests_go_on_with_their_earlier_cuts(report):
    counts = report["phases"]["overload"]
    assert report["refused"] > 0
    assert counts["held"] > 0
    assert counts["held"] + counts["compressed"] == counts["with_cuts"] == counts["requests"]


def test_every_marker_expands_afterwards(report):
    assert report["markers"] > 0
    assert report["dead_markers"] == 0


def test_replies_pass_through_ray_as_they_came(report):
    assert report["streams"] == {"whole": "data: 1\n\ndata: 2\n\n", "broken": "data: 1\n\nRemoteProtocolError"}
    assert (report["date_headers"], report["websocket"], report["without_token"]) == (1, 426, 401)


def test_ray_keeps_to_itself(report):
    assert report["listening_on"] == ["127.0.0.1"]
    assert not report["dashboard"]
    assert report["logs_with_secrets"] == []


def test_it_stops_cleanly(report):
    assert (report["exit_code"], report["left_running"]) == (0, [])
    assert not Path(report["ray_folder"]).exists()


def test_the_terminal_shows_why_a_request_was_not_compressed(report):
    assert "compression failed" in report["output"]
    assert "Traceback" not in report["output"]
