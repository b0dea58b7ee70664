"""The chart's admission policies, in force on a real API server."""

import pytest

from lab import HttpError, wait_for
from lab.manifests import condition, pod
from release import render, rights

GATE = "meshlet.io/registered"
STRATEGIC = {"Content-Type": "application/strategic-merge-patch+json"}
MUTATION = ["--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true"]


@pytest.fixture
def mutating(cluster):
    """An API server that serves MutatingAdmissionPolicy."""
    usual = cluster.apiserver.argv
    cluster.apiserver.argv = [*usual, *MUTATION]
    cluster.apiserver.restart()
    yield
    cluster.apiserver.argv = usual
    cluster.apiserver.restart()


def refusal(call, *arguments):
    try:
        call(*arguments)
    except HttpError as error:
        assert error.status == 403, error
        return error.body
    return ""


def test_the_right_is_granted_only_confined_or_when_asked():
    def granted(values=None, version="1.30.0"):
        kinds = {each["kind"] for each in render(values, f"--kube-version={version}")}
        return ("pods/status" in rights(values, "agent", f"--kube-version={version}"),
                "ValidatingAdmissionPolicyBinding" in kinds)

    anyway = {"readinessGate": {"unconfined": True}}
    assert granted() == granted(version="v1.31.2-eks-7f9249a") == granted(anyway) == (True, True)
    assert granted(version="1.29.9") == granted({"rbac": {"confine": False}}) == (False, False)
    assert granted(anyway, "1.29.9") == (True, False)
    assert granted({"readinessGate": {"enabled": False}}) == (False, True)
    assert granted({"rbac": {"create": False}}) == (False, False)
    assert "pods/status" not in rights(None, "cluster")
    assert "pods/status" not in rights(None, "agent", "--show-only=templates/rbac.yaml")


def test_a_node_may_set_one_condition_of_its_own_pods(lab, release, ns, node):
    release.install()
    agent = lab.cluster.client(release.account("DaemonSet", "meshlet", node).token)
    unbound = lab.cluster.client(lab.cluster.token(release.ns.name, "meshlet"))
    gated = {"spec": {"readinessGates": [{"conditionType": GATE}]},
             "meta": {"finalizers": ["example.com/keep"], "annotations": {"a": "b"}}}
    ns.pod("here", node, **gated)
    ns.pod("pending", node, ip=None, **gated)
    ns.pod("there", lab.node(), **gated)
    ns.pod("nowhere", "", ip=None, **gated)

    def patch(name, body, client=agent):
        return refusal(client.client.call, "PATCH", ns.kube.path("Pod", name, ns.name) + "/status",
                       body, None, STRATEGIC)

    def gate(true=True, **status):
        return {"status": {"conditions": [condition(GATE, true)], **status}}

    wait_for(lambda: "the node that its token names" in patch("there", gate()), "the policy")
    for name, client in ("nowhere", agent), ("here", unbound), ("nowhere", unbound):
        assert "the node that its token names" in patch(name, gate(), client)

    assert patch("here", gate(False)) == patch("here", gate()) == patch("pending", gate()) == ""
    before = ns.get("Pod", "here")
    assert condition(GATE, True).items() <= {
        each["type"]: each for each in before["status"]["conditions"]}[GATE].items()
    for body in [
        gate(podIP="10.244.9.9", podIPs=None), gate(phase="Failed"),
        gate(message="added"), gate(podIP=None, podIPs=None),
        {"status": {"conditions": [condition("Ready", False)]}},
        {"status": {"conditions": [condition("example.com/other", True)]}},
        {"status": {"conditions": [{"type": "Ready", "$patch": "delete"}]}},
        {"status": {"conditions": None}},
        {"metadata": {"labels": {"app": "vault"}}}, {"metadata": {"labels": None}},
        {"metadata": {"annotations": {"a": "c"}}}, {"metadata": {"finalizers": None}},
    ]:
        assert "nothing of a pod but its condition" in patch("here", body), body
    assert ns.get("Pod", "here") == before
    ns.set_ready("there", False)  # Others are not held by it.


def test_a_node_may_answer_only_for_itself(lab, release, node):
    release.install()
    agent = lab.cluster.client(release.account("DaemonSet", "meshlet", node).token)
    other = lab.node()

    def configuration(name):
        return {"kind": "NodeConfiguration", "metadata": {"name": name}, "spec": {}}

    for name in node, other:
        lab.kube.create({"kind": "NodeSummary", "metadata": {"name": f"edge-{name}"}, "spec": {
            "nodeName": name, "profile": "edge"}})
    lab.kube.create(configuration(other))
    wait_for(lambda: "the node that its token names" in refusal(
        agent.patch_status, "NodeSummary", f"edge-{other}", {"applied": True}), "the policy")
    for call in [(agent.create, configuration("third")),
                 (agent.patch, "NodeConfiguration", other, {"spec": {"profiles": ["edge"]}}),
                 (agent.delete, "NodeConfiguration", other)]:
        assert "the node that its token names" in refusal(*call)
    assert "cannot patch" in refusal(agent.patch, "NodeSummary", f"edge-{node}", {"spec": {}})

    agent.patch_status("NodeSummary", f"edge-{node}", {"applied": True})
    agent.create(configuration(node))
    agent.delete("NodeConfiguration", node)


def test_each_agent_may_write_only_its_own_report(lab, release, node):
    release.install()
    agent = lab.cluster.client(release.account("DaemonSet", "meshlet", node).token)
    leader = lab.cluster.client(release.account("Deployment", "meshlet-cluster", node).token)
    own, = (each["metadata"]["name"] for each in release.ns.list(
        "Pod", labelSelector="app.kubernetes.io/component=cluster"))

    def report(name, role="node"):
        return {"kind": "NodeReport", "apiVersion": "meshlet.io/v1alpha1",
                "metadata": {"name": name, "labels": {"meshlet.io/role": role}}}

    other = {**lab.kube.create(report("other")), "status": {"healthy": True}}
    wait_for(lambda: "its own NodeReport" in refusal(
        agent.client.call, "PUT", lab.kube.path("NodeReport", "other"), other, {"dryRun": "All"}))
    for call in [(agent.create, report(own)), (leader.create, report(node)),
                 (leader.replace, other), (leader.delete, "NodeReport", "other")]:
        assert "its own NodeReport" in refusal(*call)

    agent.replace({**agent.create(report(node)), "status": {"healthy": True}})
    leader.create(report(own, "cluster"))
    assert "cannot delete" in refusal(agent.delete, "NodeReport", own)
    leader.delete("NodeReport", own)
    lab.kube.delete("NodeReport", node)


def test_new_pods_get_the_gate_in_labelled_namespaces(lab, mutating, release, ns, node):
    release.install()
    asked = lab.namespace(labels={"meshlet.io/readiness-gate": "enabled"})

    def gates(namespace, *own, **options):
        spec = {"readinessGates": [{"conditionType": each} for each in own]}
        made = lab.kube.client.call("POST", lab.kube.path("Pod", "", namespace.name),
                                    pod("web", node, spec=spec, **options), {"dryRun": "All"})
        return [each["conditionType"] for each in made["spec"].get("readinessGates", [])]

    wait_for(lambda: gates(asked) == [GATE], "the policy")
    assert gates(asked, "example.com/lb") == ["example.com/lb", GATE]
    assert gates(asked, GATE, "example.com/lb") == [GATE, "example.com/lb"]
    assert gates(ns) == gates(asked, labels={"app.kubernetes.io/name": "meshlet"}) == []

    # No gate is added that no agent would open.
    served = "--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy"
    for values, added in [(None, True), ({"purge": {"enabled": True}}, False),
                          ({"rbac": {"confine": False}}, False),
                          ({"readinessGate": {"enabled": False}}, False)]:
        assert added == any(each["kind"] == "MutatingAdmissionPolicy"
                            for each in render(values, served))
    release.install({"settings": {"sync": {"dry_run": True}}})
    wait_for(lambda: gates(asked) == [], "the policy to go")
