"""One scenario in one namespace: what a user does, and waiting for the real Argo."""

import contextlib
import threading
import time
from typing import Any, Callable, Iterator

from lab import Agent, Json, wait_for
from lab.argo import HASH_LABEL
from lab.kube import MERGE_PATCH
from lab.kubelet import Rule, running_image

from . import forms, invariant
from .chain import ChainWatch
from .forms import CONSUL, ISTIO, NAME
from .stage import ArgoStage
from .subject import Case, Probe, Subject

# Seconds: how long Argo may take to get somewhere, and to stand still before it is reminded.
ARGO_TIMEOUT, NUDGE_AFTER = 180, 4


class Run(Subject):
    stage: ArgoStage

    def __init__(self, stage: ArgoStage, case: Case, barrier: threading.Barrier | None) -> None:
        super().__init__(stage, case)
        self._barrier = barrier
        self.consul_name = self.ns.name if CONSUL in self.form.meshes else ""
        self._chain = (ChainWatch(stage.consul, self.consul_name, self.ns.kube, self.history)
                       if self.consul_name else None)

    def close(self) -> None:
        if self._chain:
            self._chain.close()
            # Its last change must be judged with all that Kubernetes had done by then.
            versions = [int(each["metadata"]["resourceVersion"])
                        for kind in ("Rollout", "ReplicaSet") for each in self.ns.list(kind)]
            wait_for(lambda: self.history.has_seen(versions), "the watches to catch up")
        self.stage.recorder.forget(self.ns.name)

    # What a user does.

    def create(self, *items: Json) -> None:
        for item in items:
            self.wrote(self.ns.create(item))

    def edit(self, **spec: object) -> None:
        """Patches the Rollout, and waits until the history has that."""
        self.wrote(self.ns.patch("Rollout", NAME, {"spec": spec}))
        self.catch_up()

    def _order(self, **status: object) -> None:
        """As `kubectl argo rollouts` gives its orders."""
        self.wrote(self.ns.patch_status("Rollout", NAME, status))
        self.catch_up()

    def install(self, wait: bool = True, **options: Any) -> None:
        """Deploys v1; see forms.rollout() for the options."""
        mesh = forms.mesh(self.case.split, options.get("ping_pong", False))
        if self.consul_name and self.case.split == "service":
            mesh.append(forms.service(NAME))  # A pod stays in Consul only while a Service has it.
        self.create(*(each for each in mesh
                      if each["kind"] == "Service" or ISTIO in self.form.meshes))
        self.create(forms.rollout(self.form, self.case.split, consul_name=self.consul_name,
                                  **options))
        if wait:
            self.promoted("v1")

    def update(self, image: str) -> None:
        self.edit(template=self.template(image))

    def template(self, image: str) -> Json:
        return forms.template(image, self.consul_name)

    def resume(self) -> None:
        self._order(pauseConditions=None)

    def promote_fully(self) -> None:
        self._order(promoteFull=True)

    def abort(self, abort: bool = True) -> None:
        self._order(abort=abort)

    def end_experiment(self) -> None:
        name = self.status["canary"]["currentExperiment"]
        self.ns.kube.client.call(
            "PATCH", self.ns.kube.path("Experiment", name, self.ns.name, "argoproj.io/v1alpha1"),
            {"spec": {"duration": "1s"}}, headers=MERGE_PATCH)

    def wipe(self) -> None:
        """Puts the VirtualService back as it is in Git."""
        if ISTIO in self.form.meshes:
            self.overwrite("VirtualService", NAME,
                           {"spec": forms.mesh(self.case.split)[-1]["spec"]})

    # What happens to pods and processes.

    def _runs(self, pod: Json, image: str) -> bool:
        meta = pod["metadata"]
        return (running_image(image, self.ns)(pod) and HASH_LABEL in meta["labels"] and
                "deletionTimestamp" not in meta)

    def _some(self, image: str, count: int) -> Callable[[Json], bool]:
        """Chooses the first pods of an image that it is asked about."""
        chosen: set[str] = set()

        def chooses(pod: Json) -> bool:
            if len(chosen) < count and self._runs(pod, image):
                chosen.add(pod["metadata"]["uid"])
            return pod["metadata"]["uid"] in chosen
        return chooses

    def only(self, count: int, image: str) -> Rule:
        """Lets no more than this many pods of the image start, counting those that run."""
        admitted = self._some(image, count)
        return self.stage.kubelet.hold(lambda pod: self._runs(pod, image) and not admitted(pod))

    def failing(self, count: int, image: str) -> Rule:
        return self.stage.kubelet.fail(self._some(image, count))

    def together(self, action: Callable[[], object]) -> None:
        """Does something to a shared process, once, when all runs of the scenario are here."""
        assert self._barrier
        if self._barrier.wait(2 * ARGO_TIMEOUT) == 0:
            self.stage.keeper.submit(action).result()
        self._barrier.wait(2 * ARGO_TIMEOUT)

    @contextlib.contextmanager
    def argo_killed(self) -> Iterator[None]:
        self.together(self.stage.argo.kill)
        self.history.note(invariant.ARGO_DOWN)
        yield
        self.together(self.stage.argo.start)
        self.until("Argo to be back", lambda _: self._observed())
        self.history.note(invariant.ARGO_UP)

    @contextlib.contextmanager
    def plugin_args(self, *args: str) -> Iterator[None]:
        def restart(*args: str) -> None:
            self.stage.configure_plugin(*args)
            self.stage.argo.kill()
            self.stage.argo.start()

        self.together(lambda: restart(*args))
        try:
            yield
        finally:
            self.together(restart)

    @contextlib.contextmanager
    def agents_stopped(self) -> Iterator[None]:
        def for_all(action: Callable[[Agent], None]) -> None:
            self.together(lambda: [action(agent) for agent in self.stage.agents])

        for_all(Agent.stop)
        try:
            yield
        finally:
            for_all(Agent.start)

    # Waiting.

    @property
    def status(self) -> Json:
        return self.history.world.rollout["status"]

    def _observed(self) -> bool:
        rollout = self.history.world.rollout
        return rollout["status"]["observedGeneration"] == str(rollout["metadata"]["generation"])

    def _sets(self) -> dict[str, Json]:
        return {each["spec"]["image"]: each for each in self.history.world.all("ReplicaSet")
                if each["metadata"]["ownerReferences"][0]["kind"] == "Rollout"}

    def hash(self, image: str) -> str:
        return self._sets()[image]["metadata"]["labels"][HASH_LABEL]

    def until(self, what: str, probe: Probe) -> None:
        """Waits for Argo.

        Argo 1.9 can overwrite a change in its cache with its own older copy, and then misses it
        until the Rollout changes again; so a Rollout that stands still is touched.
        """
        touched_at = time.monotonic()

        def reached() -> object:
            nonlocal touched_at
            if time.monotonic() > max(touched_at, self.history.changed_at) + NUDGE_AFTER:
                touched_at = time.monotonic()
                self.ns.annotate("Rollout", NAME, {"example.test/touched": str(touched_at)})
            return probe(self.history.world)

        wait_for(reached, what, ARGO_TIMEOUT)

    def hears(self, text: str, times: int = 1) -> None:
        """Waits for Events in which Argo passes this on from the plugin."""
        self.until(f"an Event with '{text}'", lambda _: times <= sum(
            each.get("count", 1) for each in self.ns.events(NAME)
            if text in each["message"] and each["reason"] == "TrafficRoutingError"))

    def ready(self, **counts: int) -> None:
        """Waits until these images have just so many ready pods."""
        self.until(f"ready pods {counts}", lambda _: all(
            self._sets()[image]["status"]["availableReplicas"] == count
            for image, count in counts.items()))

    def current(self, image: str) -> None:
        self.until(f"Argo to turn to {image}", lambda _: self._observed() and
                   self.status["currentPodHash"] == self.hash(image))

    def paused(self, image: str, step: int, weight: int, **options: Any) -> None:
        self.current(image)
        self.until(f"the pause at step {step}", lambda _: self.status["controllerPause"] and
                   self.status["currentStepIndex"] == step)
        self.rest(weight, **options)

    def promoted(self, image: str) -> None:
        """Waits until the image is stable and alone, and has all the traffic."""
        self.current(image)
        self.until(f"{image} to be stable", lambda _: self.status["stableRS"] == self.hash(image))
        self.ready(**{**dict.fromkeys(self._sets(), 0),
                      image: self.history.world.rollout["spec"]["replicas"]})
        if not self.form.sole_writer:
            self.until("Argo's router", lambda world: not invariant.faults(world))
        self.rest(0)
