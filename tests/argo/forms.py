"""The ways to set a Rollout up, and our manifests for them."""

import json
from dataclasses import dataclass
from typing import ClassVar, Sequence

from lab import Json, manifests

from .traffic import FOREIGN, STEERED

NAME = "web"
LABELS = {"app": NAME}
REPLICAS = 4
STEPS: list[Json] = [{"setWeight": 25}, {"pause": {}}, {"setWeight": 75}, {"pause": {}}]
MANAGED_STEPS = ("setHeaderRoute", "setMirrorRoute")
PATH = {"uri": {"prefix": "/shop"}}
SPLITS = ("service", "subset")
ISTIO, CONSUL = "istio", "consul"
PLUGIN = "meshlet/router"
SIDECAR_PORT = 20000


@dataclass(frozen=True)
class Form:
    """Argo's own Istio router, with meshlet beside it in some mode."""

    name: str
    mode: str
    sole_writer = False
    # Whether Argo accepts dynamicStableScale, pingPong and weighted experiments.
    has_router = True
    uses_plugin = False
    meshes: ClassVar[tuple[str, ...]] = (ISTIO,)
    splits: ClassVar[tuple[str, ...]] = SPLITS

    def connect(self, rollout: Json, router: Json, consul_name: str) -> None:
        """Tells the Rollout of its Istio objects, or its name in Consul."""
        rollout["metadata"]["annotations"] = {"meshlet.io/routing-mode": self.mode}
        rollout["spec"]["strategy"]["canary"]["trafficRouting"]["istio"] = router


class AnnotationForm(Form):
    sole_writer = True
    has_router = False

    def connect(self, rollout: Json, router: Json, consul_name: str) -> None:
        steps = rollout["spec"]["strategy"]["canary"]["steps"]
        moved = {str(index): step for index, step in enumerate(steps)
                 if step.keys() & MANAGED_STEPS}
        for index in moved:
            steps[int(index)] = {"pause": {"duration": 0}}
        rollout["metadata"]["annotations"] = {
            "meshlet.io/istio": json.dumps({**router, "steps": moved} if moved else router)}


class PluginForm(Form):
    sole_writer = True
    uses_plugin = True

    def connect(self, rollout: Json, router: Json, consul_name: str) -> None:
        config = {ISTIO: router, CONSUL: {"service": consul_name}}
        rollout["spec"]["strategy"]["canary"]["trafficRouting"]["plugins"] = {
            PLUGIN: {mesh: config[mesh] for mesh in self.meshes}}


class ConsulForm(PluginForm):
    meshes = (CONSUL,)
    splits = ("subset",)


class BothForm(PluginForm):
    meshes = (ISTIO, CONSUL)
    splits = ("service",)


# In `observe` Argo routes alone, which shows what its own router does.
FORMS = {form.name: form for form in (
    Form("observe", "observe"), Form("guard", "guard"), Form("drive", "drive"),
    AnnotationForm("annotation", "drive"), PluginForm("plugin", "drive"),
    ConsulForm("consul", "drive"), BothForm("both", "drive"))}


def template(image: str, consul_name: str = "") -> Json:
    """Spelt as Argo would, which saves it a write. An experiment's Service needs the port.

    With `consul_name`, as Consul's injector leaves a pod.
    """
    ports = [8080, SIDECAR_PORT] if consul_name else [8080]
    meta: Json = {"labels": LABELS}
    if consul_name:
        meta = manifests.pod("", "", mesh=True, annotations={
            "~/connect-service": consul_name, "~/connect-service-port": "8080"})["metadata"]
        del meta["name"]
    return {"metadata": meta, "spec": {"containers": [{
        "name": "app", "image": image, "resources": {},
        "ports": [{"containerPort": port, "protocol": "TCP"} for port in ports]}]}}


def service(name: str) -> Json:
    return manifests.service(name, selector=LABELS, ports=[{"name": "http", "port": 80}])


def sides(split: str, ping_pong: bool) -> list[Json]:
    """The stable destination, then the canary's."""
    if split == "subset":
        return [{"host": NAME, "subset": side} for side in ("stable", "canary")]
    return [{"host": f"{NAME}-{side}"}
            for side in (("pong", "ping") if ping_pong else ("stable", "canary"))]


def mesh(split: str, ping_pong: bool = False) -> list[Json]:
    """The Services and Istio objects, as they would be kept in Git."""
    stable, canary = sides(split, ping_pong)
    objects = [service(host) for host in dict.fromkeys([stable["host"], canary["host"]])]
    if split == "subset":
        objects.append({"kind": "DestinationRule", "metadata": {"name": NAME}, "spec": {
            "host": NAME, "subsets": [{"name": side["subset"], "labels": LABELS}
                                      for side in (stable, canary)]}})
    return [*objects, {"kind": "VirtualService", "metadata": {"name": NAME}, "spec": {
        "hosts": ["shop.example.test"], "http": [
            {"name": FOREIGN, "match": [{"uri": {"prefix": "/billing"}}],
             "route": [{"destination": {"host": "billing"}}]},
            {"name": STEERED, "match": [PATH], "route": [{"destination": stable, "weight": 100},
                                                         {"destination": canary, "weight": 0}]}]}}]


def rollout(form: Form, split: str, steps: Sequence[Json] = tuple(STEPS), ping_pong: bool = False,
            dynamic: bool = False, consul_name: str = "", spec: Json | None = None) -> Json:
    """Its pods run the image v1. `spec` is merged in last."""
    router: Json = {"virtualService": {"name": NAME, "routes": [STEERED]}}
    canary: Json = {"steps": list(steps), "trafficRouting": {}}
    if managed := [{"name": step[key]["name"]} for step in steps for key in MANAGED_STEPS
                   if key in step]:
        canary["trafficRouting"]["managedRoutes"] = managed
    if dynamic:
        canary["dynamicStableScale"] = True
    else:
        canary.update(scaleDownDelaySeconds=2, abortScaleDownDelaySeconds=2)
    stable_host, canary_host = (side["host"] for side in sides(split, ping_pong))
    if split == "subset":
        router["destinationRule"] = {"name": NAME, "stableSubsetName": "stable",
                                     "canarySubsetName": "canary"}
    elif ping_pong:
        canary["pingPong"] = {"pingService": canary_host, "pongService": stable_host}
    else:
        canary.update(stableService=stable_host, canaryService=canary_host)
    item = {"kind": "Rollout", "metadata": {"name": NAME}, "spec": {
        "replicas": REPLICAS, "selector": {"matchLabels": LABELS},
        "template": template("v1", consul_name), "strategy": {"canary": canary}}}
    form.connect(item, router, consul_name)
    return manifests.merge(item, {"spec": spec or {}})
