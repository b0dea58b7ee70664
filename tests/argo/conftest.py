"""Plays all the chosen cases once, before the first test looks at its own."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, Iterator

import pytest

from lab import ControlPlane, Lab, crds
from lab.network import require_namespace

from . import traces
from .outcome import Outcome, summary
from .play import play
from .stage import CONTROLLER, PLUGIN, SPARE_CPU, ArgoStage
from .subject import Case

_summary: list[str] = []


@pytest.fixture(scope="session")
def stage() -> Iterator[ArgoStage]:
    if not CONTROLLER:
        pytest.skip("MESHLET_TEST_ARGO_ROLLOUTS names no rollouts-controller")
    require_namespace()
    folder = Path(tempfile.mkdtemp(prefix="meshlet-lab-"))
    with contextlib.ExitStack() as stack:
        if not os.environ.get("MESHLET_TEST_KEEP"):
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
        cluster = ControlPlane(folder / "cluster", [crds.GROUPS["istio"]])
        cluster.apiserver.env.update(SPARE_CPU)
        stack.enter_context(cluster)
        lab = Lab(folder, lambda: cluster)
        stack.callback(lab.close, tidy=False)
        yield ArgoStage(lab)


@pytest.fixture(scope="session")
def outcomes(request: pytest.FixtureRequest, stage: ArgoStage) -> dict[Case, Outcome]:
    specs = (getattr(item, "callspec", None) for item in request.session.items)
    with contextlib.closing(stage.recorder):
        found = play(stage, list(dict.fromkeys(
            spec.params["case"] for spec in specs if spec and "case" in spec.params and
            (PLUGIN or not spec.params["case"].form.uses_plugin))))
    _summary.extend(summary(found))
    if folder := os.environ.get("MESHLET_TEST_ARGO_REPORTS"):
        Path(folder).mkdir(parents=True, exist_ok=True)
        for case, outcome in found.items():
            Path(folder, f"{case}.txt").write_text(outcome.report())
    if os.environ.get("MESHLET_TEST_ARGO_RECORD"):
        for case in found.keys() & traces.RECORDED:
            traces.save(case, found[case].events)
    return found


def pytest_terminal_summary(terminalreporter: Any) -> None:
    for line in _summary:
        terminalreporter.write_line(line)
