"""What users do to a Rollout of four pods, whose steps are 25, a pause, 75 and a pause."""

import time
from dataclasses import dataclass
from typing import Any, Callable, Sequence

from lab import Agent, Json, wait_for
from lab.argo import HASH_LABEL, header_step
from lab.kube import MERGE_PATCH

from . import forms, invariant, traffic
from .forms import CONSUL, FORMS, NAME, SPLITS, STEPS, Form
from .history import World
from .invariant import NO_PODS, WRONG_REVISION
from .run import ARGO_TIMEOUT, Run
from .subject import ANY, Case

Play = Callable[[Run], None]


@dataclass
class Scenario:
    play: Play
    applies: Callable[[Form], bool]
    splits: Sequence[str]
    # It kills a process that all runs share, so only its own runs go at the same time.
    alone: bool


SCENARIOS: dict[str, Scenario] = {}


def scenario(applies: Callable[[Form], bool] = lambda _: True, splits: Sequence[str] = SPLITS,
             alone: bool = False) -> Callable[[Play], Play]:
    def register(play: Play) -> Play:
        SCENARIOS[play.__name__] = Scenario(play, applies, splits, alone)
        return play
    return register


def cases() -> list[Case]:
    return [Case(name, form, split) for name, each in SCENARIOS.items() for form in FORMS.values()
            for split in each.splits if split in form.splits and each.applies(form)]


def _has_router(form: Form) -> bool:
    return form.has_router


def _istio_alone(form: Form) -> bool:
    return CONSUL not in form.meshes


def _uses_plugin(form: Form) -> bool:
    return form.uses_plugin


def _to_first_pause(run: Run, **options: Any) -> None:
    run.install(**options)
    run.update("v2")
    run.paused("v2", 1, 25)


def _to_second_pause(run: Run, **options: Any) -> None:
    _to_first_pause(run, **options)
    run.resume()
    run.paused("v2", 3, 75)


@scenario()
def whole(run: Run) -> None:
    _to_second_pause(run)
    run.resume()
    run.promoted("v2")


@scenario()
def no_pauses(run: Run) -> None:
    run.install(steps=[{"setWeight": weight} for weight in (25, 50, 75)])
    run.update("v2")
    run.promoted("v2")


@scenario()
def abort_and_retry(run: Run) -> None:
    def no_empty_subset(world: World) -> bool:
        """every subset selects pods"""
        return not run.form.sole_writer or all(
            traffic.pods(world, labels) for labels in traffic.subsets(world).values())

    _to_second_pause(run)
    run.abort()
    run.ready(v2=0)
    run.rest(0, also=no_empty_subset)
    run.abort(False)
    run.paused("v2", 1, 25)


@scenario()
def abort_with_invalid_spec(run: Run) -> None:
    _to_first_pause(run)
    run.edit(progressDeadlineSeconds=1, minReadySeconds=2)
    run.until("Argo to refuse the spec", lambda _: run.status["conditions"])
    run.abort()
    run.rest(ANY if run.form.mode == "observe" else 0)


@scenario()
def full_promotion(run: Run) -> None:
    _to_first_pause(run)
    with run.only(2, "v2"):
        run.promote_fully()
        run.ready(v2=2)
        run.rest(range(51))
    run.promoted("v2")


@scenario()
def new_revision(run: Run) -> None:
    _to_second_pause(run)
    run.update("v3")
    run.paused("v3", 1, 25)


@scenario()
def new_revision_with_stable_short(run: Run) -> None:
    _to_second_pause(run)
    with run.failing(1, "v1"), run.only(0, "v3"):
        run.ready(v1=3)
        run.rest(range(25, 76))
        run.update("v3")
        run.current("v3")
        run.rest(0 if run.form.mode == "drive" else ANY)
    run.paused("v3", 1, 25)


@scenario()
def undo(run: Run) -> None:
    _to_second_pause(run)
    run.update("v1")
    run.promoted("v1")


@scenario()
def rollback_window(run: Run) -> None:
    run.install(spec={"rollbackWindow": {"revisions": 3}})
    run.update("v2")
    run.current("v2")
    run.promote_fully()
    run.promoted("v2")
    with run.only(1, "v1"):
        run.update("v1")
        run.current("v1")
        run.ready(v1=1)
        run.rest(range(26), beside_argo=ANY)
    run.promoted("v1")


@scenario()
def canary_fails(run: Run) -> None:
    _to_first_pause(run)
    with run.failing(1, "v2"):
        run.ready(v2=0)
        run.rest(0)
    run.ready(v2=1)
    run.rest(25)


@scenario()
def stable_fails(run: Run) -> None:
    """A fix goes out while no stable pod is ready."""
    run.install()
    if run.case.split == "service":  # Argo adopts it only while all of stable's pods are ready.
        run.until("Argo to point the stable Service", lambda world: HASH_LABEL in
                  world.objects["Service", f"{NAME}-stable"]["spec"]["selector"])
    with run.failing(4, "v1"):
        run.ready(v1=0)
        run.update("v2")
        run.ready(v2=1)
        run.rest(25, beside_argo=ANY, despite=NO_PODS)
        run.promote_fully()
        run.promoted("v2")


@scenario(lambda form: not form.has_router)
def second_fix(run: Run) -> None:
    """No stable pod is ready, and the first fix is replaced at 75."""
    def reaches_v3(world: World) -> bool:
        """v3 has traffic"""
        return any(each.hash == run.hash("v3")
                   for each in traffic.shares(traffic.routes(world)[traffic.STEERED]))

    _to_second_pause(run)
    with run.failing(4, "v1"):
        run.ready(v1=0)
        run.rest(range(75, 101), despite=NO_PODS)
        run.update("v3")
        run.ready(v3=1)
        run.rest(range(25, 101), despite=NO_PODS, also=reaches_v3)


@scenario()
def autoscaling(run: Run) -> None:
    _to_second_pause(run)
    with run.only(4, "v2"):
        run.edit(replicas=8)
        run.ready(v1=8, v2=4)
        run.rest(range(25, 76))
    run.ready(v2=6)
    run.rest(75)
    run.edit(replicas=2)
    run.ready(v1=2, v2=2)
    run.rest(75)


@scenario()
def restart(run: Run) -> None:
    _to_second_pause(run)
    # Only pods made before this whole second are restarted.
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1))
    run.edit(restartAt=when)
    run.until("the restart", lambda _: run.status["restartedAt"] == when)
    run.ready(v1=4, v2=3)
    run.rest(75)


@scenario()
def from_deployment(run: Run) -> None:
    run.ns.create({"kind": "Deployment", "metadata": {"name": NAME}, "spec": {
        "replicas": forms.REPLICAS, "selector": {"matchLabels": forms.LABELS},
        "template": run.template("v1")}})
    wait_for(lambda: traffic.pods(run.history.world)[0].ready == forms.REPLICAS, "the Deployment",
             ARGO_TIMEOUT)
    with run.only(2, "v1"):
        run.install(wait=False, spec={"template": None, "workloadRef": {
            "apiVersion": "apps/v1", "kind": "Deployment", "name": NAME}})
        run.ready(v1=2)
        run.rest(0)
    run.promoted("v1")
    run.ns.patch("Deployment", NAME, {"spec": {"replicas": 0}})
    run.until("the Deployment to go", lambda world: len(traffic.pods(world)) == 1)
    run.ns.patch("Deployment", NAME, {"spec": {"template": run.template("v2")}})
    run.paused("v2", 1, 25)


@scenario(lambda form: not form.uses_plugin)  # Argo refuses a mirror step with a plugin.
def managed_routes(run: Run) -> None:
    def present(world: World) -> bool:
        """the managed routes are there"""
        return {"qa", "shadow"} <= traffic.http_routes(world).keys()

    def narrowed(world: World) -> bool:
        """the managed routes are there, and as sole writer match only the steered path"""
        return present(world) and (not run.form.sole_writer or all(
            match.get("uri") == forms.PATH["uri"] for name in ("qa", "shadow")
            for match in traffic.http_routes(world)[name]["match"]))

    def gone(world: World) -> bool:
        """the managed routes are gone"""
        return not {"qa", "shadow"} & traffic.http_routes(world).keys()

    mirror = {"setMirrorRoute": {"name": "shadow", "percentage": 50,
                                 "match": [{"method": {"exact": "GET"}}]}}
    run.install(steps=[STEPS[0], header_step("qa"), mirror, *STEPS[1:]])
    run.update("v2")
    run.paused("v2", 3, 25, also=narrowed)
    run.wipe()
    run.rest(25, also=None if run.form.mode == "observe" else present)
    run.resume()
    run.paused("v2", 5, 75)
    run.resume()
    run.promoted("v2")
    run.rest(0, also=gone)


@scenario(_has_router)
def dynamic_whole(run: Run) -> None:
    _to_second_pause(run, dynamic=True)
    run.resume()
    run.promoted("v2")


@scenario(_has_router)
def dynamic_abort(run: Run) -> None:
    _to_second_pause(run, dynamic=True)
    run.ready(v1=1)
    with run.only(2, "v1"):
        run.abort()
        run.ready(v1=2)
        run.rest(range(50, 76))
    run.ready(v1=4, v2=0)
    run.rest(0)


@scenario(_has_router)
def dynamic_undo(run: Run) -> None:
    _to_second_pause(run, dynamic=True)
    run.ready(v1=1)
    with run.only(2, "v1"):
        run.update("v1")
        run.ready(v1=2)
        run.rest(ANY, despite=WRONG_REVISION)
    run.promoted("v1")


@scenario(_has_router)
def dynamic_full_promotion(run: Run) -> None:
    _to_first_pause(run, dynamic=True)
    with run.only(2, "v2"):
        run.promote_fully()
        run.ready(v2=2)
        run.rest(range(25, 51))
    run.promoted("v2")


@scenario(lambda form: form.has_router and not form.uses_plugin, splits=["service"])
def ping_pong(run: Run) -> None:
    _to_first_pause(run, ping_pong=True)
    run.promote_fully()
    run.promoted("v2")
    run.update("v3")
    run.paused("v3", 1, 25)
    run.abort()
    run.ready(v3=0)
    run.rest(0)


@scenario(_istio_alone)
def experiment(run: Run) -> None:
    share = 10 if run.form.has_router else 0
    arms: list[Json] = [{"name": name, "specRef": side, **({"weight": share} if share else {})}
                        for name, side in (("a", "stable"), ("b", "canary"))]

    def arms_have(weight: int) -> Callable[[World], bool]:
        def probe(world: World) -> bool:
            """the arms have their weight"""
            return traffic.weight(world, traffic.ARM) == weight or traffic.has_hostless_arm(world)
        return probe

    _to_first_pause(run, steps=[*STEPS[:2], {"experiment": {"templates": arms}}, *STEPS[2:]])
    run.resume()
    run.until("the arms", lambda world: sum(
        each.owner == "Experiment" for each in traffic.pods(world)) == len(arms))
    run.rest(25, also=arms_have(len(arms) * share))
    run.end_experiment()
    run.paused("v2", 4, 75, also=arms_have(0))


@scenario(_uses_plugin)
def header_route(run: Run) -> None:
    def headers_reach(*subsets: str) -> Callable[[World], bool]:
        def probe(world: World) -> bool:
            """each mesh has the header route, or none has"""
            found = [each.role for name, route in traffic.routes(world).items()
                     if name != traffic.steered(name) for each in route]
            return found == [*subsets] * len(run.form.meshes)
        return probe

    run.install(steps=[STEPS[0], header_step("qa"), *STEPS[1:]])
    run.update("v2")
    run.paused("v2", 2, 25, also=headers_reach(traffic.CANARY))
    run.abort()
    run.rest(0, also=headers_reach())


@scenario(_uses_plugin)
def scale_from_zero(run: Run) -> None:
    """Without pods no agent leads, and Argo must not wait for one."""
    run.install()
    run.edit(replicas=0)
    run.ready(v1=0)
    run.update("v2")
    run.current("v2")
    run.edit(replicas=forms.REPLICAS)
    run.promote_fully()
    run.promoted("v2")


@scenario(_uses_plugin)
def bad_canary(run: Run) -> None:
    """The next step's pods never come, and Argo aborts by its deadline."""
    _to_first_pause(run)
    with run.only(1, "v2"):
        run.edit(progressDeadlineSeconds=3, progressDeadlineAbort=True)
        run.resume()
        run.until("Argo to abort", lambda _: run.status["abort"])
        run.ready(v2=0)
        run.rest(0)


@scenario(_uses_plugin)
def malformed_config(run: Run) -> None:
    def configure(value: str | None) -> None:
        run.edit(strategy={"canary": {"trafficRouting": {"plugins": {
            forms.PLUGIN: {run.form.meshes[0]: {"servise": value}}}}}})

    run.expected_warnings.append("servise")
    _to_first_pause(run)
    configure("web")
    run.resume()
    run.hears("servise")
    run.rest(25)
    configure(None)
    run.paused("v2", 3, 75)


@scenario(_uses_plugin)
def unsupported_weight(run: Run) -> None:
    """The plugin passes on what meshlet cannot carry out: a scale of weights, here."""
    def configure(most: int | None) -> None:
        run.edit(strategy={"canary": {"trafficRouting": {"maxTrafficWeight": most}}})

    run.expected_warnings.append("maxTrafficWeight")
    _to_first_pause(run)
    configure(1000)
    run.hears("maxTrafficWeight")
    run.rest(25)
    configure(None)
    run.resume()
    run.paused("v2", 3, 75)


@scenario(_uses_plugin, alone=True)
def agents_stopped(run: Run) -> None:
    """Argo takes no step, and removes no pod that has traffic."""
    _to_second_pause(run, dynamic=True)
    run.ready(v1=1)
    with run.agents_stopped():
        run.resume()
        # With dynamic scaling, the last stable pod would go as soon as Argo took 100 for applied.
        run.hears("no meshlet has applied", times=2)
        assert run.status["stableRS"] == run.hash("v1")
        assert set(traffic.canary_weights(run.history.world)) == {75}
        assert not invariant.faults(run.history.world)
    run.promoted("v2")


@scenario(_uses_plugin, alone=True)
def abort_without_agents(run: Run) -> None:
    with run.plugin_args("-patience=1s"):
        _to_first_pause(run)
        with run.agents_stopped():
            run.abort()
            run.hears("no meshlet has applied")
            run.ready(v1=4, v2=0)
    run.rest(0)


@scenario(_uses_plugin, alone=True)
def undo_without_agents(run: Run) -> None:
    """The canary keeps its pods past the patience, until a person aborts."""
    with run.plugin_args("-patience=1s"):
        _to_first_pause(run)
        with run.agents_stopped():
            run.update("v1")
            run.hears("no meshlet has applied", times=3)  # Each is a wait of 2 s.
            run.ready(v2=1)
            run.abort()
            run.ready(v1=4, v2=0)
    run.rest(0)


@scenario(_uses_plugin, alone=True)
def malformed_intent(run: Run) -> None:
    """The plugin writes none of its own accord, and repairs this one in Argo's next pass."""
    def answered(reason: str) -> None:
        run.until(f"the answer {reason}",
                  lambda _: api.call("GET", path)["status"]["conditions"][0]["reason"] == reason)

    api = run.ns.kube.client
    path = run.ns.kube.path("TrafficIntent", NAME, run.ns.name, "meshlet.io/v1alpha1")
    run.expected_warnings.append("weight is 250")
    _to_first_pause(run)
    with run.argo_killed():
        api.call("PATCH", path, {"spec": {"weight": 250}}, headers=MERGE_PATCH)
        answered("InvalidIntent")
        run.rest(25)
    answered("Applied")
    run.rest(25)


@scenario(alone=True)
def argo_killed(run: Run) -> None:
    acts = run.form.mode != "observe"
    _to_second_pause(run)
    with run.argo_killed():
        run.wipe()
        run.rest(75 if acts else 0)
        run.edit(replicas=5)
        run.abort()
        run.rest(0)
    run.ready(v1=5, v2=0)
    run.rest(0)


@scenario(alone=True)
def leader_killed(run: Run) -> None:
    """Each agent soon returns, since only it can register its node's new pods in Consul."""
    def led_by(agent: Agent) -> None:
        wait_for(lambda: run.stage.rows()[1][run.ns.name]["leader"] == agent.node or
                 run.form.mode == "observe", f"{agent.node} to lead")

    first, second = run.stage.agents
    _to_first_pause(run)
    run.together(second.stop)
    led_by(first)
    run.together(second.start)
    run.resume()
    run.together(first.kill)
    led_by(second)
    run.together(first.start)
    run.paused("v2", 3, 75)
    run.resume()
    run.promoted("v2")
