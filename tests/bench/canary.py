"""A step of Argo's real controller through the plugin, against one through its own Istio router."""

import time
from typing import Iterator

from argo.forms import FORMS, NAME
from argo.run import Run
from argo.stage import CONTROLLER, PLUGIN, ArgoStage
from argo.subject import Case
from lab import Json, Lab

from .figures import Figure, against, progress
from .probes import Watch

OURS = {"plugin": "Istio", "consul": "Consul"}


def _steps(stage: ArgoStage, form: str, count: int) -> list[float]:
    """From the end of one pause until Argo has passed the next setWeight step. No pod changes."""
    progress(f"{count} steps in the form {form}")
    steps: list[Json] = [{"setCanaryScale": {"replicas": 2}}]
    for index in range(count + 1):
        steps += [{"setWeight": 50 if index % 2 else 25}, {"pause": {}}]
    run = Run(stage, Case("steps", FORMS[form], "subset"), None)
    run.install(steps=steps)
    run.update("v2")
    run.paused("v2", 2, 25)

    samples = []
    for pause in range(4, len(steps), 2):
        watch = Watch(stage.lab.kube, "Rollout", run.ns.name)
        sent = time.perf_counter()
        run.ns.patch_status("Rollout", NAME, {"pauseConditions": None})
        while watch.event()["object"]["status"]["currentStepIndex"] != pause:
            pass
        samples.append(time.perf_counter() - sent)
        watch.close()
        run.paused("v2", pause, steps[pause - 1]["setWeight"])
    run.close()
    assert not any(event.item and event.item.get("missed") for event in run.history.events())
    return samples


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    if not (CONTROLLER and PLUGIN):
        progress("skipped: it needs MESHLET_TEST_ARGO_ROLLOUTS and MESHLET_TEST_ARGO_PLUGIN")
        return
    stage, count = ArgoStage(lab), 2 if quick else 15
    theirs = _steps(stage, "observe", count)
    for form, mesh in OURS.items():
        yield against(f"Argo step through the plugin, in {mesh}", _steps(stage, form, count),
                      "Argo's own Istio router", theirs, 2)
    stage.recorder.close()
