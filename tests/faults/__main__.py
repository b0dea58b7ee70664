"""The command line."""

import argparse
import contextlib
import os
import re
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Iterator

from lab import ControlPlane, Lab

from .campaign import Campaign
from .kinds import KINDS
from .record import Record, say
from .rolling import OUTAGES, run_updates


def duration(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+)([smh]?)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a length of time such as 90s or 30m")
    return int(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


def parse_arguments() -> argparse.Namespace:
    names = [kind.name for kind in KINDS] + [outage.name for outage in OUTAGES]
    parser = argparse.ArgumentParser(prog="tests/faults/run")
    parser.add_argument("--seed", type=int, default=1, help="default: 1")
    parser.add_argument("--duration", type=duration, default="30m",
                        help="default: 30m; the first pass over the kinds is always finished")
    parser.add_argument("--slack", type=float, default=1, metavar="FACTOR",
                        help="multiplies the deadlines for convergence, for a busy machine")
    parser.add_argument("--only", action="append", choices=names, metavar="KIND",
                        help=f"may be repeated; any of: {', '.join(names)}")
    parser.add_argument("--part", choices=("churn", "rolling"),
                        help="default: both; with --duration 0 the rolling updates are brief too")
    return parser.parse_args()


@contextlib.contextmanager
def new_lab(folder: Path) -> Iterator[Lab]:
    with ControlPlane(folder / "cluster") as cluster:
        lab = Lab(folder, lambda: cluster)
        try:
            yield lab
        finally:
            lab.close(tidy=False)


def main() -> int:
    options = parse_arguments()
    kinds, outages = KINDS, list(OUTAGES)
    if options.only:
        kinds = [replace(kind, brief=True) for kind in KINDS if kind.name in options.only]
        outages = [outage for outage in OUTAGES if outage.name in options.only]
    folder = Path(tempfile.mkdtemp(prefix="meshlet-faults-"))
    say(f"Seed {options.seed}. The logs are in {folder}, and stay if anything fails.")
    started = time.monotonic()
    record = Record()
    summary = []
    if kinds and options.part != "rolling":
        with new_lab(folder / "churn") as lab:
            campaign = Campaign(lab, options.seed, kinds, options.slack)
            record = campaign.record
            summary += campaign.run(options.duration)
    if outages and options.part != "churn":
        with new_lab(folder / "rolling") as lab:
            summary += run_updates(lab, outages, not options.duration, record)

    violations = record.violations
    print(f"\nSeed {options.seed}, {time.monotonic() - started:.0f} s", *summary,
          f"Violations: {len(violations)}", *violations[:20], sep="\n")
    if not violations and not os.environ.get("MESHLET_TEST_KEEP"):
        shutil.rmtree(folder)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
