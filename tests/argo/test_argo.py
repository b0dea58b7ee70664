"""Every scenario, in every form, beside the real controller."""

import pytest

from . import istioctl
from .outcome import Outcome
from .scenarios import cases
from .stage import PLUGIN, Stage
from .subject import Case


@pytest.mark.parametrize("case", cases(), ids=str)
def test_invariant(outcomes: dict[Case, Outcome], case: Case) -> None:
    if case.form.uses_plugin and not PLUGIN:
        pytest.skip("MESHLET_TEST_ARGO_PLUGIN names no meshlet-router")
    outcome = outcomes[case]
    if outcome.failed:
        pytest.fail(outcome.report(), pytrace=False)


@pytest.mark.skipif(not istioctl.PROGRAM, reason="MESHLET_TEST_ISTIOCTL names no istioctl")
def test_istio_accepts_all_that_meshlet_wrote(stage: Stage, outcomes: dict[Case, Outcome]) -> None:
    events = (event for each in outcomes.values() for event in each.events)
    assert istioctl.validate(events, stage.lab.folder) > 0


@pytest.mark.usefixtures("outcomes")
def test_the_agents_kept_a_clean_record(stage: Stage) -> None:
    assert not stage.lab.stop_agents()
