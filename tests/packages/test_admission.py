"""The chart's admission policies, in force on a real API server."""

from lab import HttpError, wait_for


def refusal(call, *arguments):
    try:
        call(*arguments)
    except HttpError as error:
        assert error.status == 403, error
        return error.body
    return ""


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
