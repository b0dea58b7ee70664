"""A canary in Consul, in which each of Argo's steps waits for meshlet."""

import contextlib

from argo.chain import routes
from lab import Kubelet

from .stage import NODES, Stage

TITLE = "A canary in Consul"
CRDS = ("argo", "meshlet")
ARGO = "packaging/scenes/play-argo checkout"


def show_chain(stage: Stage, wanted: dict[str, int]) -> None:
    def split() -> dict[str, int]:
        chain = stage.consul.get("/v1/discovery-chain/checkout")["Chain"]
        return {each["hash"] or "any": each["weight"] for each in routes(chain)["main"]}

    stage.until(lambda: split() == wanted, "Consul's discovery chain agrees")
    stage.table("Consul's own view (/v1/discovery-chain/checkout):",
                [["REVISION", "WEIGHT"], *([name, share] for name, share in split().items())])


def play(stage: Stage) -> None:
    with contextlib.closing(Kubelet(stage.kube, NODES)), contextlib.ExitStack() as stack:
        stack.callback(stage.lab.cluster.start_controllers("replicaset").kill)
        stage.say("The Rollout checkout uses the plugin meshlet/router, which writes what Argo "
                  "wants into a TrafficIntent and waits for the answer. A script plays both.")
        stage.consul.put("/v1/config", {"Kind": "service-defaults", "Name": "checkout",
                                        "Protocol": "http"})
        stack.callback(stage.consul.call, "DELETE", "/v1/config/service-defaults/checkout")
        stage.show("kubectl apply -f docs/examples/checkout.yaml")
        stage.show(f"{ARGO} deploy v1")

        stage.say("A new revision starts. Traffic is first pinned to the old one, and moves only "
                  "when Consul has a passing instance of the new.")
        stage.show(f"{ARGO} next v2")
        stage.show("kubectl get trafficintents")
        show_chain(stage, {"v1": 75, "v2": 25})

        stage.say("The canary is aborted. Its traffic goes before its pod does, and at rest "
                  "meshlet leaves nothing in Consul.")
        stage.show(f"{ARGO} abort")
        show_chain(stage, {"any": 100})
