"""A rolling update waits while Consul cannot be told of its new pods.

It plays last, since its kubelet would also run the pods whose statuses other scenes write.
"""

from lab import Json, manifests

from .stage import NODES, Stage

TITLE = "A rolling update cannot outrun Consul"
GATE = "meshlet.io/registered"
REPLICAS = 4
DESCRIBE = "kubectl -n depot describe pod {} | sed -n '/^Readiness Gates/,+2p;/^Events/,$p'"


def condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod["status"].get("conditions", []) if each["type"] == kind), {})


def play(stage: Stage) -> None:
    def found() -> set[str]:
        return {row["Service"]["Address"]
                for row in stage.consul.get("/v1/health/service/till", passing=1)}

    def rolled_out(version: str) -> bool:
        pods = depot.list("Pod")
        addresses = {pod["status"]["podIP"] for pod in pods}
        return len(pods) == REPLICAS and found() == addresses and all(
            pod["spec"]["containers"][0]["image"] == version and
            condition(pod, "Ready").get("status") == "True" for pod in pods)

    def held() -> list[Json]:
        return [pod for pod in depot.list("Pod", fieldSelector="spec.nodeName=node-b")
                if condition(pod, "ContainersReady").get("status") == "True" and
                condition(pod, GATE).get("status") != "True"]

    depot = stage.lab.namespace("depot")
    stage.lab.kubelet(NODES)
    stage.lab.cluster.start_controllers("deployment", "replicaset")
    depot.service("till", sync=True)
    template = manifests.pod("", "", app="till", spec={"readinessGates": [{"conditionType": GATE}]})
    depot.create({"kind": "Deployment", "metadata": {"name": "till"}, "spec": {
        "replicas": REPLICAS, "selector": {"matchLabels": {"app": "till"}},
        "strategy": {"rollingUpdate": {"maxUnavailable": 0}},
        "template": {key: template[key] for key in ("metadata", "spec")}}})
    stage.say(f"A Deployment's pods list the readiness gate {GATE}. Each is Ready only once "
              "Consul's clients can find it.")
    stage.until(lambda: rolled_out("app"), "all four are in the catalog, and Ready")

    agent = stage.agents["node-b"]
    stage.say("The Consul agent on node-b stops, and a rolling update begins.")
    agent.consul.kill()
    stage.show("kubectl -n depot set image deployment/till app=app:2")
    stage.until(lambda: depot.events(held()[0]["metadata"]["name"]), "a new pod on node-b is held")
    name = held()[0]["metadata"]["name"]
    stage.show("kubectl -n depot get pods")
    stage.show(DESCRIBE.format(name))

    stage.say("The old pods stay. They would also stay if meshlet itself were away, since then "
              "nobody opens the gate.")
    agent.stop()
    agent.consul.start()
    stage.show("kubectl -n depot rollout status deployment/till --timeout=2s", expect=1)

    stage.say("meshlet starts again.")
    agent.start()
    stage.until(lambda: rolled_out("app:2"), "the update has finished")
    stage.show("kubectl -n depot get pods")
