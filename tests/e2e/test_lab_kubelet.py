"""The stand-in kubelet, under the real Deployment and ReplicaSet controllers."""

import socket

from lab import manifests, wait_equal, wait_for
from lab.kubelet import named, running_image

GATE = "example.com/gate"


def answer(pod):
    try:
        with socket.create_connection((pod["status"]["podIP"], 8080), timeout=30) as connection:
            return connection.makefile().readline().strip()
    except ConnectionRefusedError:
        return None


def test_pods_are_bound_gated_served_failed_and_ended(lab, ns):
    def true_of(name):
        return {each["type"] for each in ns.get("Pod", name)["status"]["conditions"]
                if each["status"] == "True"} & {"ContainersReady", "Ready", GATE}

    def open_gate(name):
        lab.kubectl("-n", ns, "patch", "pod", name, "--subresource=status", "-p",
                    f'{{"status": {{"conditions": [{{"type": "{GATE}", "status": "True"}}]}}}}')

    kubelet = lab.kubelet([lab.node(), lab.node()])
    lab.cluster.start_controllers("deployment", "replicaset")
    template = manifests.pod("", "", spec={"readinessGates": [{"conditionType": GATE}]})
    with kubelet.hold(running_image("app")):
        ns.create({"kind": "Deployment", "metadata": {"name": "web"}, "spec": {
            "replicas": 2, "selector": {"matchLabels": {"app": "web"}},
            "template": {key: template[key] for key in ("metadata", "spec")}}})
        wait_equal(lambda: {pod["spec"]["nodeName"] for pod in ns.list("Pod")}, set(kubelet.nodes))
        assert not kubelet.serving()

    wait_for(lambda: all(pod["status"]["phase"] == "Running" for pod in ns.list("Pod")))
    pod, other = ns.list("Pod")
    name = pod["metadata"]["name"]
    assert (answer(pod), answer(other)) == (name, other["metadata"]["name"])
    assert true_of(name) == {"ContainersReady"}
    open_gate(name)
    wait_equal(lambda: ns.get("Deployment", "web")["status"]["readyReplicas"], 1)

    with kubelet.fail(named(name)):
        assert (answer(pod), true_of(name)) == (None, {GATE})
    with kubelet.hang(named(name)):
        assert (answer(pod), true_of(name)) == (None, {"ContainersReady", "Ready", GATE})
    assert answer(pod) == name

    ns.patch("Deployment", "web", {"spec": {"replicas": 0}})
    wait_equal(lambda: ns.list("Pod"), [])
    assert answer(pod) is None and not kubelet.serving()
