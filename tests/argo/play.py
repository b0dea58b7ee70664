"""Plays many cases at once beside the real controller."""

import contextlib
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Sequence

from .outcome import Outcome, judge
from .run import Run
from .scenarios import SCENARIOS
from .stage import ArgoStage
from .subject import Case

AT_ONCE = 24


def _play_one(stage: ArgoStage, case: Case,
              barrier: threading.Barrier | None) -> tuple[Run, list[str]]:
    run = Run(stage, case, barrier)
    try:
        with contextlib.closing(run):
            SCENARIOS[case.scenario].play(run)
    except Exception:
        if barrier:
            barrier.abort()
        return run, [traceback.format_exc()]
    return run, []


def play(stage: ArgoStage, cases: Sequence[Case]) -> dict[Case, Outcome]:
    batches: dict[str, list[Case]] = {}
    for case in cases:
        batches.setdefault(case.scenario if SCENARIOS[case.scenario].alone else "", []).append(case)
    played = []
    for alone, batch in sorted(batches.items(), reverse=True):  # A restart is quickest early on.
        barrier = threading.Barrier(len(batch)) if alone else None
        with ThreadPoolExecutor(len(batch) if alone else AT_ONCE) as pool:
            played += list(pool.map(lambda case: _play_one(stage, case, barrier), batch))
        for process in stage.argo, *stage.agents:
            assert alone or process.running, f"{process.name} has died:\n{process.tail()}"
            process.start()

    writers = stage.writers()
    return {run.case: judge(run, writers.__getitem__, errors) for run, errors in played}
