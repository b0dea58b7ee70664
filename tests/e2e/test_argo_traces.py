"""What Argo's real controller did in recorded runs, played again to the meshlet under test."""

import contextlib

import pytest

from argo import istioctl, traces
from argo.history import MESHLET
from argo.stage import Stage


def test_the_invariant_holds_at_every_event(lab):
    stage = Stage(lab, nodes=1, guard_delay="3s")
    with contextlib.closing(stage.recorder):
        outcomes = traces.replay(stage, traces.REPLAYED)
    if failed := [f"{case}:\n{each.report()}" for case, each in outcomes.items() if each.failed]:
        pytest.fail("\n".join(failed), pytrace=False)

    written = {case: [event for event in each.events if event.writer == MESHLET]
               for case, each in outcomes.items()}
    assert not [case for case, events in written.items() if case.form.sole_writer and not events]
    assert not [case for case, events in written.items() if case.form.mode == "guard" and events]
    if istioctl.PROGRAM:
        istioctl.validate(sum(written.values(), []), lab.folder)
