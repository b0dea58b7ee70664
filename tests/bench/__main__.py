"""Runs the parts of the benchmark, each on a control plane of its own."""

import argparse
import datetime
import importlib
import json
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from lab import SOURCE, ControlPlane, Lab

from . import report
from .figures import Figure

PARTS = ("readiness", "gate", "full_node", "tenfold", "elsewhere", "rollouts", "fleet", "routes",
         "gateway", "backends", "imports", "profiles", "largest", "consul_k8s",
         "tenants", "doctor", "canary")

# Each part's latest figures, so that the manual can be rewritten after running only some.
RESULTS = SOURCE / "build-bench"


def run_part(name: str, quick: bool) -> list[Figure]:
    part = importlib.import_module(f"bench.{name}")
    print(f"\n== {name}: {part.__doc__}", flush=True)
    figures = []
    with (tempfile.TemporaryDirectory(prefix="meshlet-bench-") as folder,
          closing(ControlPlane(Path(folder) / "cluster")) as cluster):
        cluster.start()
        lab = Lab(Path(folder), lambda: cluster)
        try:
            for figure in part.measure(lab, quick):
                print(report.as_text(figure), flush=True)
                figures.append(figure)
        finally:
            lab.close(tidy=False)
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/bench/run")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(PARTS)}")
    parser.add_argument("--quick", action="store_true",
                        help="fewer samples and objects")
    parser.add_argument("--write-docs", action="store_true",
                        help="rewrite docs/performance.md from each part's latest full run")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")

    started = time.monotonic()
    print(f"Measuring on {report.machine()}. Keep the machine otherwise idle.")
    RESULTS.mkdir(exist_ok=True)
    missed = []
    for name in options.parts or PARTS:
        figures = run_part(name, options.quick)
        missed += [figure.name for figure in figures if figure.verdict == "missed"]
        if not options.quick:
            (RESULTS / f"{name}.json").write_text(json.dumps({
                "date": str(datetime.date.today()), "machine": report.machine(),
                "figures": [asdict(each) for each in figures]}))

    print(f"\nDone in {time.monotonic() - started:.0f} s. Missed: {'; '.join(missed) or 'none'}")
    if options.write_docs:
        if lacking := [name for name in PARTS if not (RESULTS / f"{name}.json").exists()]:
            parser.error(f"the manual needs a full run of: {', '.join(lacking)}")
        runs = [json.loads((RESULTS / f"{name}.json").read_text()) for name in PARTS]
        report.write_docs([Figure(**each) for run in runs for each in run["figures"]],
                          {(run["date"], run["machine"]) for run in runs}, SOURCE / "docs")
    return 0


if __name__ == "__main__":
    sys.exit(main())
