"""Kill a scoring replica, a proxy replica and Redis under recorded runs. Linux only.

python -m benchmarks.fleet_faults RUNS [--conversations N] [--method paper|auto]
"""

import json
import subprocess
import sys

from tests.fleet.harness import run_in_private

COLUMNS = ("requests", "with_cuts", "edits", "compressed", "held", "different", "failures")

if __name__ == "__main__":
    done = run_in_private(["-m", "tests.fleet.drill", "--runs", *sys.argv[1:]], stdout=subprocess.PIPE, check=True)
    report = json.loads(done.stdout)
    print(f"{'':14}", *(f"{name:>10}" for name in COLUMNS))
    for phase, counts in report["phases"].items():
        print(f"{phase:14}", *(f"{counts.get(name, 0):10}" for name in COLUMNS))
    tokens = report["reused_tokens"] + report["model_tokens"]
    print(f"Before the faults, {report['hits']:.0f} of {report['readings']:.0f} readings found a cached prefix.")
    print(f"{report['reused_tokens']:.0f} of their {tokens:.0f} tokens came from it.")
    print(f"{report['markers'] - report['dead_markers']} of {report['markers']} markers expand.")
